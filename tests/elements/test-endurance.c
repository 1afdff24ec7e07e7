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

static guint
count_descriptors(void)
{
  g_autoptr(GDir) folder = g_dir_open("/proc/self/fd", 0, NULL);
  guint count = 0;

  while (g_dir_read_name(folder))
    count++;
  return count;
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

int
main(int argc, char **argv)
{
  rig_init(&argc, &argv);
  g_test_add_func("/endurance/long-stream", test_a_long_stream);
  g_test_add_func("/endurance/restarts", test_restarts);
  return rig_run();
}
