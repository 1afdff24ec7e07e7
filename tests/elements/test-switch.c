/* The model pad of qinfer and qexec, and how qquantize feeds it. */
#include "rig.h"

typedef struct {
  GstElement *element;
  GstHarness *models, *frames;
  gboolean video;
} Runner;

/* `text` is the element's name and properties. */
static void
start_runner(Runner *self, const char *text, const char *model)
{
  self->element = rig_new_element(text);
  self->video = g_str_has_prefix(text, "qinfer");
  g_object_set(self->element, "model", model, "threads", 1, NULL);
  self->models = gst_harness_new_with_element(self->element, "model", NULL);
  self->frames = gst_harness_new_with_element(self->element, "sink", "src");
  gst_harness_set_src_caps_str(self->models, QC_GST_MODEL_CAPS);

  g_autoptr(QcTensor) sample = rig_new_tensor(0);
  gst_harness_set_src_caps(self->frames, self->video ? gst_caps_from_string(FRAME_CAPS)
                                                     : qc_gst_caps_new_tensors(&sample, 1));
}

static void
start_with_model(Runner *self, gconstpointer text)
{
  start_runner(self, text, DEMO_MODEL);
}

static void
start_without_model(Runner *self, gconstpointer text)
{
  start_runner(self, text, NULL);
}

static void
stop_runner(Runner *self, gconstpointer unused)
{
  gst_harness_teardown(self->frames);
  gst_harness_teardown(self->models);
  gst_object_unref(self->element);
}

static GstFlowReturn
push_frame(Runner *self, guint number)
{
  g_autoptr(QcTensor) sample = rig_new_tensor(number);
  GstBuffer *buffer = self->video ? rig_new_frame(number) : qc_gst_buffer_new_tensors(&sample, 1);

  GST_BUFFER_PTS(buffer) = number * FRAME_TIME;
  GST_BUFFER_DURATION(buffer) = FRAME_TIME;
  return gst_harness_push(self->frames, buffer);
}

/* Takes `model`. */
static void
push_model(Runner *self, QcModel *model)
{
  g_assert_cmpint(gst_harness_push(self->models, qc_gst_buffer_new_model(model)), ==, GST_FLOW_OK);
  g_object_unref(model);
}

/* Returns a number that depends on the model and the picture. */
static double
pull_result(Runner *self, guint expected_generation)
{
  g_autoptr(GstBuffer) result = gst_harness_pull(self->frames);
  guint generation;
  double confidence;
  float score;

  g_assert_true(qc_gst_buffer_get_generation(result, &generation));
  g_assert_cmpuint(generation, ==, expected_generation);
  if (!self->video) {
    gst_buffer_extract(result, 0, &score, sizeof score);
    return score;
  }

  GstVideoRegionOfInterestMeta *region = (GstVideoRegionOfInterestMeta *)gst_buffer_get_meta(
      result, GST_VIDEO_REGION_OF_INTEREST_META_API_TYPE);
  g_assert_true(gst_structure_get_double(region->params->data, "confidence", &confidence));
  return confidence;
}

static double
run_frame(Runner *self, guint expected_generation)
{
  g_assert_cmpint(push_frame(self, 2), ==, GST_FLOW_OK);
  return pull_result(self, expected_generation);
}

static void
test_a_switch_between_two_frames(Runner *self, gconstpointer unused)
{
  double in_float = run_frame(self, 0);

  push_model(self, rig_new_quantized(8));
  double in_int8 = run_frame(self, 1);
  g_assert_cmpfloat(in_int8, !=, in_float);
  g_assert_cmpfloat_with_epsilon(in_int8, in_float, 0.5);

  g_autoptr(GstStructure) got = rig_pop_message(self->element, "qcore-switched");
  g_autoptr(GstStructure) expected =
      gst_structure_from_string("qcore-switched, generation=(uint)1, timestamp=(guint64)80000000, "
                                "samples=(guint64)8, quantized=true",
                                NULL);
  g_assert_true(gst_structure_is_equal(got, expected));

  g_object_set(self->element, "model", DEMO_MODEL, NULL);
  g_assert_cmpfloat(run_frame(self, 2), ==, in_float);
}

static void
test_a_model_that_does_not_fit(Runner *self, gconstpointer unused)
{
  g_autoptr(QcModel) model = qc_model_load(DEMO_MODEL, NULL);

  push_model(self, qc_model_with_input_shape(model, "1x1x28x28", NULL));
  double before = run_frame(self, 1);

  push_model(self, qc_model_with_input_shape(model, "2x1x28x28", NULL));
  rig_assert_problem(self->element, GST_MESSAGE_WARNING, "its input 'image' is float32 2x1x28x28");
  g_object_set(self->element, "model", "absent.onnx", NULL);
  rig_assert_problem(self->element, GST_MESSAGE_WARNING, "absent.onnx");

  g_autofree char *path = NULL;
  g_object_get(self->element, "model", &path, NULL);
  g_assert_cmpstr(path, ==, DEMO_MODEL);
  g_assert_cmpfloat(run_frame(self, 1), ==, before);
}

static gboolean
has_received(GstHarness *harness, GstEvent *(*pull)(GstHarness *), GstEventType type)
{
  gboolean found = FALSE;

  for (GstEvent *event; (event = pull(harness)); gst_event_unref(event))
    found |= GST_EVENT_TYPE(event) == type;
  return found;
}

static void
test_the_model_pad_stands_apart(Runner *self, gconstpointer unused)
{
  gst_harness_push_event(self->models, gst_event_new_eos());
  run_frame(self, 0);
  g_assert_false(has_received(self->frames, gst_harness_try_pull_event, GST_EVENT_EOS));

  gst_harness_push_upstream_event(self->frames,
                                  gst_event_new_seek(1, GST_FORMAT_TIME, GST_SEEK_FLAG_FLUSH,
                                                     GST_SEEK_TYPE_SET, 0, GST_SEEK_TYPE_NONE, 0));
  g_assert_true(has_received(self->frames, gst_harness_try_pull_upstream_event, GST_EVENT_SEEK));
  g_assert_false(has_received(self->models, gst_harness_try_pull_upstream_event, GST_EVENT_SEEK));

  gst_harness_set_upstream_latency(self->frames, GST_MSECOND);
  gst_harness_set_upstream_latency(self->models, 3600 * GST_SECOND);
  /* qinfer adds the time that it takes, if that is noticeable. */
  GstClockTime latency = gst_harness_query_latency(self->frames);
  g_assert_cmpuint(latency, >=, GST_MSECOND);
  g_assert_cmpuint(latency, <, self->video ? 3600 * GST_SECOND : GST_MSECOND + 1);
}

static void
test_a_batch_is_finished_first(Runner *self, gconstpointer unused)
{
  push_frame(self, 0);
  g_assert_cmpuint(gst_harness_query_latency(self->frames), ==, 3 * FRAME_TIME);
  push_model(self, rig_new_quantized(8));
  for (guint i = 1; i <= 4; i++)
    push_frame(self, i);
  for (guint i = 0; i <= 4; i++)
    pull_result(self, i > 0);
}

static gpointer
push_one(gpointer runner)
{
  return GINT_TO_POINTER(push_frame(runner, 0));
}

/* The pause makes it likely that the frame is waiting; the tests hold either way. */
static GThread *
start_waiting(Runner *self)
{
  GThread *thread = g_thread_new("frames", push_one, self);

  g_usleep(20 * G_TIME_SPAN_MILLISECOND);
  return thread;
}

static void
test_frames_wait_for_the_first(Runner *self, gconstpointer unused)
{
  GThread *thread = start_waiting(self);

  push_model(self, rig_new_quantized(8));
  g_assert_cmpint(GPOINTER_TO_INT(g_thread_join(thread)), ==, GST_FLOW_OK);
  pull_result(self, 1);
}

static void
test_a_flush_ends_the_wait(Runner *self, gconstpointer unused)
{
  GThread *thread = start_waiting(self);

  gst_harness_push_event(self->frames, gst_event_new_flush_start());
  g_assert_cmpint(GPOINTER_TO_INT(g_thread_join(thread)), ==, GST_FLOW_FLUSHING);
}

static void
test_stopping_ends_the_wait(Runner *self, gconstpointer unused)
{
  GThread *thread = start_waiting(self);

  gst_element_set_state(self->element, GST_STATE_READY);
  g_assert_cmpint(GPOINTER_TO_INT(g_thread_join(thread)), ==, GST_FLOW_FLUSHING);
  gst_element_set_state(self->element, GST_STATE_PLAYING);
}

static void
test_no_model_ever_comes(Runner *self, gconstpointer unused)
{
  GThread *thread = start_waiting(self);

  gst_harness_push_event(self->models, gst_event_new_eos());
  g_thread_join(thread);
  rig_assert_problem(self->element, GST_MESSAGE_ERROR, "no model arrived");
}

static GstPadProbeReturn
announce_block(GstPad *pad, GstPadProbeInfo *info, gpointer queue)
{
  g_async_queue_push(queue, pad);
  return GST_PAD_PROBE_OK;
}

static void
push_snapshot(GstHarness *harness, guint count, gboolean last)
{
  g_autoptr(QcModel) observed = rig_new_observed(count);
  GstBuffer *buffer = qc_gst_buffer_new_model(observed);

  GST_BUFFER_FLAG_SET(buffer, last ? 0 : GST_BUFFER_FLAG_DROPPABLE);
  g_assert_cmpint(gst_harness_push(harness, buffer), ==, GST_FLOW_OK);
}

static guint64
pull_count(GstHarness *harness)
{
  g_autoptr(GstBuffer) buffer = gst_harness_pull(harness);

  g_assert_true(qc_model_is_quantized(qc_gst_buffer_get_model(buffer)));
  return qc_model_get_n_samples(qc_gst_buffer_get_model(buffer));
}

static void
test_stale_snapshots_are_dropped(void)
{
  g_autoptr(GstHarness) harness = gst_harness_new("qquantize");
  g_autoptr(GstPad) pad = gst_element_get_static_pad(harness->element, "src");
  g_autoptr(GAsyncQueue) blocked = g_async_queue_new();

  gst_harness_set_src_caps_str(harness, QC_GST_MODEL_CAPS);
  gulong probe = gst_pad_add_probe(pad, GST_PAD_PROBE_TYPE_BLOCK | GST_PAD_PROBE_TYPE_BUFFER,
                                   announce_block, blocked, NULL);
  push_snapshot(harness, 1, FALSE);
  g_async_queue_pop(blocked);
  for (guint count = 2; count <= 4; count++)
    push_snapshot(harness, count, FALSE);
  gst_pad_remove_probe(pad, probe);
  g_assert_cmpuint(pull_count(harness), ==, 1);
  g_assert_cmpuint(pull_count(harness), ==, 4);

  push_snapshot(harness, 5, FALSE);
  push_snapshot(harness, 6, TRUE);
  gst_harness_push_event(harness, gst_event_new_eos());
  if (gst_harness_buffers_in_queue(harness) == 2)
    g_assert_cmpuint(pull_count(harness), ==, 5);
  g_assert_cmpuint(pull_count(harness), ==, 6);
}

int
main(int argc, char **argv)
{
  static const char *const elements[] = {"qinfer", "qexec"};
  static const struct {
    const char *name;
    void (*start)(Runner *, gconstpointer), (*test)(Runner *, gconstpointer);
  } cases[] = {
      {"switch", start_with_model, test_a_switch_between_two_frames},
      {"misfit", start_with_model, test_a_model_that_does_not_fit},
      {"pad-apart", start_with_model, test_the_model_pad_stands_apart},
      {"wait", start_without_model, test_frames_wait_for_the_first},
      {"wait-flush", start_without_model, test_a_flush_ends_the_wait},
      {"wait-stop", start_without_model, test_stopping_ends_the_wait},
      {"wait-in-vain", start_without_model, test_no_model_ever_comes},
  };

  rig_init(&argc, &argv);
  for (guint e = 0; e < G_N_ELEMENTS(elements); e++)
    for (guint i = 0; i < G_N_ELEMENTS(cases); i++) {
      g_autofree char *path = g_strdup_printf("/%s/%s", elements[e], cases[i].name);
      g_test_add(path, Runner, elements[e], cases[i].start, cases[i].test, stop_runner);
    }
  g_test_add("/qexec/batch", Runner, "qexec batch-size=4", start_with_model,
             test_a_batch_is_finished_first, stop_runner);
  g_test_add_func("/qquantize/stale-snapshots", test_stale_snapshots_are_dropped);
  return rig_run();
}
