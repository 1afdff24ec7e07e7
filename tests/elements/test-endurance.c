/* A long stream and many restarts leave neither memory nor descriptors behind. */
#include "rig.h"

#include <malloc.h>

#define FRAMES 100000
#define CYCLES 1000
/* One block of malloc() for each frame or cycle would be more. */
#define BYTES_PER_FRAME 8
#define BYTES_PER_CYCLE 24
#define READINGS 100

#define PIPELINE                                                                          \
  "videotestsrc pattern=ball num-buffers=%d ! video/x-raw,format=NV12,width=32,height=32" \
  " ! tee name=t t. ! queue ! qinfer name=net threads=2 ! fakesink async=false"           \
  " t. ! queue ! qpreprocess frames=2000 ! qobserve name=observer threads=1 interval=100" \
  " ! qquantize method=minmax ! net.model"

static gssize
count_bytes(void)
{
  struct mallinfo2 heap = mallinfo2();

  return (gssize)(heap.uordblks + heap.hblkhd);
}

/* The least of several readings, since the dynamic loader briefly opens files while backend=auto
 * looks for a GPU for each new model. */
static guint
count_descriptors(void)
{
  guint least = G_MAXUINT;

  for (int i = 0; i < READINGS; i++) {
    g_autoptr(GDir) folder = g_dir_open("/proc/self/fd", 0, NULL);
    guint count = 0;
    while (g_dir_read_name(folder))
      count++;
    least = MIN(least, count);
    g_usleep(2 * G_TIME_SPAN_MILLISECOND);
  }
  return least;
}

static GstElement *
new_pipeline(int frames)
{
  g_autofree char *text = g_strdup_printf(PIPELINE, frames);
  GstElement *pipeline = gst_object_ref_sink(gst_parse_launch(text, NULL));

  gst_child_proxy_set(GST_CHILD_PROXY(pipeline), "net::model", DEMO_MODEL, "observer::model",
                      DEMO_MODEL, NULL);
  return pipeline;
}

static void
await_results(GstElement *pipeline, int count)
{
  while (count > 0) {
    g_autoptr(GstMessage) message = gst_bus_timed_pop(GST_ELEMENT_BUS(pipeline), PATIENCE);
    g_assert_nonnull(message);
    g_assert_cmpint(GST_MESSAGE_TYPE(message) & (GST_MESSAGE_ERROR | GST_MESSAGE_EOS), ==, 0);
    count -= gst_message_has_name(message, "qcore-results");
  }
}

static int
compare_sizes(gconstpointer a, gconstpointer b)
{
  return (*(gssize *)a > *(gssize *)b) - (*(gssize *)a < *(gssize *)b);
}

/* A low quantile over the next frames, since a switch briefly holds two models. */
static gssize
watch_bytes(GstElement *pipeline, int frames)
{
  gssize readings[READINGS];

  for (int i = 0; i < READINGS; i++) {
    await_results(pipeline, frames / READINGS);
    readings[i] = count_bytes();
  }
  qsort(readings, READINGS, sizeof *readings, compare_sizes);
  return readings[READINGS / 4];
}

static void
test_a_long_stream(void)
{
  g_autoptr(GstElement) pipeline = new_pipeline(FRAMES);
  int fifth = FRAMES / 5;

  gst_element_set_state(pipeline, GST_STATE_PLAYING);
  await_results(pipeline, fifth);
  guint descriptors = count_descriptors();
  gssize early = watch_bytes(pipeline, fifth);
  await_results(pipeline, 2 * fifth);
  gssize growth = watch_bytes(pipeline, fifth) - early;

  g_test_message("%+zd bytes", growth);
  g_assert_cmpint(growth, <, (gssize)3 * fifth * BYTES_PER_FRAME);
  g_assert_cmpuint(count_descriptors(), ==, descriptors);
  gst_element_set_state(pipeline, GST_STATE_NULL);
}

static void
restart(GstElement *pipeline, int cycles)
{
  for (int cycle = 0; cycle < cycles; cycle++) {
    gst_element_set_state(pipeline, GST_STATE_PLAYING);
    await_results(pipeline, 2);
    gst_element_set_state(pipeline, GST_STATE_NULL);
  }
}

static void
test_restarts(void)
{
  g_autoptr(GstElement) pipeline = new_pipeline(2);

  restart(pipeline, 50);
  guint descriptors = count_descriptors();
  gssize before = count_bytes();
  restart(pipeline, CYCLES);
  gssize growth = count_bytes() - before;

  g_test_message("%+zd bytes", growth);
  g_assert_cmpint(growth, <, (gssize)CYCLES * BYTES_PER_CYCLE);
  g_assert_cmpuint(count_descriptors(), ==, descriptors);
}

#define SHARING "model-instance-id=net batch-size=4 batch-timeout=1 post-messages=false"
#define VISITORS 3
#define FRAMES_IN_A_VISIT 200

static GstPadProbeReturn
count_frame(GstPad *pad, GstPadProbeInfo *info, gpointer count)
{
  g_atomic_int_inc((int *)count);
  return GST_PAD_PROBE_OK;
}

static void
set_size(GstElement *visitor, int side)
{
  g_autoptr(GstCaps) caps =
      gst_caps_new_simple("video/x-raw", "format", G_TYPE_STRING, side % 2 ? "NV12" : "YUY2",
                          "width", G_TYPE_INT, side, "height", G_TYPE_INT, 16, NULL);

  gst_child_proxy_set(GST_CHILD_PROXY(visitor), "size::caps", caps, NULL);
}

static GstElement *
add_visitor(GstElement *pipeline, int side, int *frames)
{
  GstElement *visitor = gst_parse_bin_from_description(
      "videotestsrc pattern=snow ! capsfilter name=size ! qinfer name=net " SHARING
      " ! fakesink async=false",
      FALSE, NULL);
  g_autoptr(GstElement) net = gst_bin_get_by_name(GST_BIN(visitor), "net");
  g_autoptr(GstPad) results = gst_element_get_static_pad(net, "src");

  g_object_set(net, "model", DEMO_MODEL, NULL);
  gst_pad_add_probe(results, GST_PAD_PROBE_TYPE_BUFFER, count_frame, frames, NULL);
  set_size(visitor, side);
  gst_bin_add(GST_BIN(pipeline), visitor);
  g_assert_true(gst_element_sync_state_with_parent(visitor));
  return visitor;
}

/* The same frame must always get the same result, whatever shares its batch. */
static void
push_resident_frames(GstHarness *resident, const GstStructure *expected, int *frames)
{
  for (int i = 0; i < FRAMES_IN_A_VISIT / 2; i++) {
    g_autoptr(GstBuffer) frame = gst_harness_push_and_pull(resident, rig_new_frame(3));
    const GstVideoRegionOfInterestMeta *region =
        (gpointer)gst_buffer_get_meta(frame, GST_VIDEO_REGION_OF_INTEREST_META_API_TYPE);

    g_assert_true(gst_structure_is_equal(region->params->data, expected));
    g_atomic_int_inc(frames);
  }
}

/* Streams join the resident's instance; one changes its size, one seeks and one its model. */
static void
host_visitors(GstElement *pipeline, GstHarness *resident, const GstStructure *expected,
              QcModel *other_model, int *frames)
{
  GstElement *visitors[VISITORS];

  for (int i = 0; i < VISITORS; i++)
    visitors[i] = add_visitor(pipeline, 20 + i, frames);
  push_resident_frames(resident, expected, frames);
  set_size(visitors[0], g_test_rand_int_range(8, 48));
  g_assert_true(gst_element_seek_simple(visitors[1], GST_FORMAT_TIME, GST_SEEK_FLAG_FLUSH, 0));
  gst_child_proxy_set(GST_CHILD_PROXY(visitors[2]), "net::model-object", other_model, NULL);
  push_resident_frames(resident, expected, frames);
  for (int i = 0; i < VISITORS; i++) {
    gst_element_set_state(visitors[i], GST_STATE_NULL);
    gst_bin_remove(GST_BIN(pipeline), visitors[i]);
  }
  for (GstMessage *message; (message = gst_bus_pop(GST_ELEMENT_BUS(pipeline)));) {
    g_assert_cmpint(GST_MESSAGE_TYPE(message) & (GST_MESSAGE_ERROR | GST_MESSAGE_WARNING), ==, 0);
    gst_message_unref(message);
  }
}

static void
test_streams_come_and_go(void)
{
  g_autoptr(QcModel) other_model = rig_new_quantized(20);
  g_autoptr(GstElement) pipeline = gst_object_ref_sink(gst_pipeline_new(NULL));
  g_autoptr(GstElement) net = rig_new_element("qinfer threads=1 " SHARING);
  int frames = 0;

  g_object_set(net, "model", DEMO_MODEL, NULL);
  g_autoptr(GstHarness) resident = gst_harness_new_with_element(net, "sink", "src");
  gst_harness_set_src_caps_str(resident, FRAME_CAPS);
  g_autoptr(GstBuffer) alone = gst_harness_push_and_pull(resident, rig_new_frame(3));
  const GstVideoRegionOfInterestMeta *region =
      (gpointer)gst_buffer_get_meta(alone, GST_VIDEO_REGION_OF_INTEREST_META_API_TYPE);

  gst_element_set_state(pipeline, GST_STATE_PLAYING);
  while (frames < FRAMES / 5)
    host_visitors(pipeline, resident, region->params->data, other_model, &frames);
  guint descriptors = count_descriptors();
  gssize early = count_bytes();
  while (frames < FRAMES)
    host_visitors(pipeline, resident, region->params->data, other_model, &frames);
  gssize growth = count_bytes() - early;

  g_test_message("%+zd bytes", growth);
  g_assert_cmpint(growth, <, (gssize)FRAMES * BYTES_PER_FRAME / 4);
  g_assert_cmpuint(count_descriptors(), ==, descriptors);
  gst_element_set_state(pipeline, GST_STATE_NULL);
}

int
main(int argc, char **argv)
{
  rig_init(&argc, &argv);
  g_test_add_func("/endurance/long-stream", test_a_long_stream);
  g_test_add_func("/endurance/restarts", test_restarts);
  g_test_add_func("/endurance/streams-come-and-go", test_streams_come_and_go);
  return rig_run();
}
