/* Whole pipelines that calibrate on their own frames while they run. */
#include "rig.h"

#define OBSERVER                                                  \
  "t. ! queue leaky=downstream max-size-buffers=1 ! qpreprocess " \
  "! qobserve name=observer threads=2 interval=4 window=16 ! qquantize ! net.model"
#define SOURCE \
  "videotestsrc pattern=ball ! video/x-raw,format=NV12,width=64,height=48,framerate=25/1"
#define SINK "appsink name=sink sync=false max-buffers=2"

static const char *const pipelines[] = {
    SOURCE " ! tee name=t t. ! queue ! qinfer name=net threads=2 ! " SINK " " OBSERVER,
    SOURCE " ! tee name=t t. ! queue ! qpreprocess ! qexec name=net threads=2 ! " SINK " " OBSERVER,
};

typedef struct {
  GstElement *pipeline, *sink, *observer;
  GstClockTime next_time;
  guint generation;
} Live;

static void
start_live(Live *self, gconstpointer text)
{
  *self = (Live){gst_object_ref_sink(gst_parse_launch(text, NULL)), NULL, NULL, 0, 0};
  self->sink = gst_bin_get_by_name(GST_BIN(self->pipeline), "sink");
  self->observer = gst_bin_get_by_name(GST_BIN(self->pipeline), "observer");
  gst_child_proxy_set(GST_CHILD_PROXY(self->pipeline), "net::model", DEMO_MODEL, "observer::model",
                      DEMO_MODEL, NULL);
}

static void
stop_live(Live *self, gconstpointer unused)
{
  g_assert_null(gst_bus_pop_filtered(GST_ELEMENT_BUS(self->pipeline), GST_MESSAGE_ERROR));
  gst_element_set_state(self->pipeline, GST_STATE_NULL);
  gst_object_unref(self->sink);
  gst_object_unref(self->observer);
  gst_object_unref(self->pipeline);
}

/* The next frame in time must come next, with a result from no older a model. */
static void
take_frame(Live *self)
{
  g_autoptr(GstSample) sample = NULL;
  guint generation;

  g_signal_emit_by_name(self->sink, "try-pull-sample", PATIENCE, &sample);
  g_assert_nonnull(sample);
  g_assert_cmpuint(GST_BUFFER_PTS(gst_sample_get_buffer(sample)), ==, self->next_time);
  g_assert_true(qc_gst_buffer_get_generation(gst_sample_get_buffer(sample), &generation));
  g_assert_cmpuint(generation, >=, self->generation);
  self->next_time += FRAME_TIME;
  self->generation = generation;
  /* Leaves the processor to the observer, as a camera would. */
  g_usleep(2 * G_TIME_SPAN_MILLISECOND);
}

static void
take_switches(Live *self, guint count)
{
  for (guint goal = self->generation + count; self->generation < goal;)
    take_frame(self);
}

static void
test_two_at_once(Live *self, gconstpointer text)
{
  Live other;

  start_live(&other, text);
  gst_element_set_state(self->pipeline, GST_STATE_PLAYING);
  gst_element_set_state(other.pipeline, GST_STATE_PLAYING);
  while (self->generation < 5 || other.generation < 5) {
    take_frame(self);
    take_frame(&other);
  }
  stop_live(&other, NULL);
}

static void
test_restarts(Live *self, gconstpointer unused)
{
  for (int cycle = 0; cycle < 4; cycle++) {
    self->next_time = self->generation = 0;
    gst_element_set_state(self->pipeline, GST_STATE_PLAYING);
    take_frame(self);
    take_switches(self, cycle % 2);
    gst_element_set_state(self->pipeline, GST_STATE_READY);
    /* Only then does an appsink forget its buffers. */
    gst_element_set_state(self->sink, GST_STATE_NULL);
  }
}

static void
test_flushing_seeks(Live *self, gconstpointer unused)
{
  static const int seconds[] = {60, 2, 30};

  gst_element_set_state(self->pipeline, GST_STATE_PLAYING);
  for (guint i = 0; i < G_N_ELEMENTS(seconds); i++) {
    take_switches(self, 1);
    self->next_time = seconds[i] * GST_SECOND;
    g_assert_true(gst_element_seek_simple(self->pipeline, GST_FORMAT_TIME, GST_SEEK_FLAG_FLUSH,
                                          self->next_time));
  }
  take_switches(self, 2);
}

static GstPadProbeReturn
hold(GstPad *pad, GstPadProbeInfo *info, gpointer unused)
{
  return GST_PAD_PROBE_OK;
}

static void
test_a_stuck_observer_stalls_nothing(Live *self, gconstpointer unused)
{
  g_autoptr(GstPad) pad = gst_element_get_static_pad(self->observer, "sink");
  gulong probe = gst_pad_add_probe(pad, GST_PAD_PROBE_TYPE_BLOCK | GST_PAD_PROBE_TYPE_BUFFER, hold,
                                   NULL, NULL);

  gst_element_set_state(self->pipeline, GST_STATE_PLAYING);
  for (int i = 0; i < 100; i++)
    take_frame(self);
  g_assert_cmpuint(self->generation, ==, 0);
  gst_pad_remove_probe(pad, probe);
  take_switches(self, 1);
}

static GstElement *
start_camera(guint number)
{
  g_autofree char *text = g_strdup_printf(
      "videotestsrc pattern=%u ! video/x-raw,format=NV12,width=%u,height=48 "
      "! qinfer name=net model-instance-id=shared batch-size=3 post-messages=false ! " SINK,
      number % 20, 32 + 2 * (number % 9));
  GstElement *pipeline = gst_object_ref_sink(gst_parse_launch(text, NULL));

  gst_child_proxy_set(GST_CHILD_PROXY(pipeline), "net::model", DEMO_MODEL, NULL);
  gst_element_set_state(pipeline, GST_STATE_PLAYING);
  return pipeline;
}

static void
stop_camera(GstElement *pipeline)
{
  g_assert_null(gst_bus_pop_filtered(GST_ELEMENT_BUS(pipeline), GST_MESSAGE_ERROR));
  gst_element_set_state(pipeline, GST_STATE_NULL);
  gst_object_unref(pipeline);
}

/* Each round replaces one camera of an instance, seeks in one, and switches the model of one. */
static void
test_cameras_come_and_go(void)
{
  GstElement *cameras[4];
  const guint count = G_N_ELEMENTS(cameras);

  for (guint i = 0; i < count; i++)
    cameras[i] = start_camera(i);
  for (guint round = 0; round < (g_test_thorough() ? 5000u : 8u); round++) {
    for (guint i = 0; i < 5 * count; i++) {
      g_autoptr(GstElement) sink = gst_bin_get_by_name(GST_BIN(cameras[i % count]), "sink");
      g_autoptr(GstSample) sample = NULL;

      g_signal_emit_by_name(sink, "try-pull-sample", PATIENCE, &sample);
      g_assert_nonnull(gst_buffer_get_meta(gst_sample_get_buffer(sample),
                                           GST_VIDEO_REGION_OF_INTEREST_META_API_TYPE));
    }
    stop_camera(cameras[round % count]);
    cameras[round % count] = start_camera(round);
    gst_child_proxy_set(GST_CHILD_PROXY(cameras[(round + 1) % count]), "net::model", DEMO_MODEL,
                        NULL);
    g_assert_true(gst_element_seek_simple(cameras[(round + 2) % count], GST_FORMAT_TIME,
                                          GST_SEEK_FLAG_FLUSH, round * GST_SECOND));
  }
  for (guint i = 0; i < count; i++)
    stop_camera(cameras[i]);
}

int
main(int argc, char **argv)
{
  static const struct {
    const char *name;
    void (*test)(Live *, gconstpointer);
  } cases[] = {
      {"two-at-once", test_two_at_once},
      {"restarts", test_restarts},
      {"seeks", test_flushing_seeks},
      {"stuck-observer", test_a_stuck_observer_stalls_nothing},
  };

  rig_init(&argc, &argv);
  for (guint p = 0; p < G_N_ELEMENTS(pipelines); p++)
    for (guint i = 0; i < G_N_ELEMENTS(cases); i++) {
      g_autofree char *path = g_strdup_printf("/%s/%s", p ? "qexec" : "qinfer", cases[i].name);
      g_test_add(path, Live, pipelines[p], start_live, cases[i].test, stop_live);
    }
  g_test_add_func("/qinfer/cameras-come-and-go", test_cameras_come_and_go);
  return rig_run();
}
