/* Stopping a pipeline while an element is at its longest work. */
#include "rig.h"

#define SAMPLES "videotestsrc pattern=snow num-buffers=40 ! " FRAME_CAPS " ! qpreprocess ! "

static GstPadProbeReturn
announce_end(GstPad *pad, GstPadProbeInfo *info, gpointer queue)
{
  gboolean last = (info->type & GST_PAD_PROBE_TYPE_BUFFER)
                      ? qc_gst_buffer_get_model(GST_PAD_PROBE_INFO_BUFFER(info)) != NULL
                      : GST_EVENT_TYPE(GST_PAD_PROBE_INFO_EVENT(info)) == GST_EVENT_EOS;

  if (last)
    g_async_queue_push(queue, pad);
  return GST_PAD_PROBE_OK;
}

/* Stops at several moments after the element "slow" has got the last of its input. */
static void
stop_at_the_end(GstElement *pipeline)
{
  g_autoptr(GstElement) slow = gst_bin_get_by_name(GST_BIN(pipeline), "slow");
  g_autoptr(GstPad) pad = gst_element_get_static_pad(slow, "sink");

  for (int delay = 0; delay <= 30; delay += 10) {
    GAsyncQueue *ended = g_async_queue_new();
    gulong probe =
        gst_pad_add_probe(pad, GST_PAD_PROBE_TYPE_BUFFER | GST_PAD_PROBE_TYPE_EVENT_DOWNSTREAM,
                          announce_end, ended, (GDestroyNotify)g_async_queue_unref);

    gst_element_set_state(pipeline, GST_STATE_PLAYING);
    g_assert_nonnull(g_async_queue_timeout_pop(ended, GST_TIME_AS_USECONDS(PATIENCE)));
    g_usleep(delay * G_TIME_SPAN_MILLISECOND);
    g_assert_cmpint(gst_element_set_state(pipeline, GST_STATE_READY), ==, GST_STATE_CHANGE_SUCCESS);
    g_assert_null(gst_bus_pop_filtered(GST_ELEMENT_BUS(pipeline), GST_MESSAGE_ERROR));
    gst_element_set_state(pipeline, GST_STATE_NULL);
    gst_pad_remove_probe(pad, probe);
  }
}

static void
test_analysis(void)
{
  g_autoptr(GstElement) pipeline =
      gst_object_ref_sink(gst_parse_launch(SAMPLES "qanalyze name=slow effect-samples=40", NULL));
  g_autoptr(QcModel) quantized = rig_new_quantized(8);

  gst_child_proxy_set(GST_CHILD_PROXY(pipeline), "slow::reference", DEMO_MODEL,
                      "slow::model-object", quantized, NULL);
  stop_at_the_end(pipeline);
}

static void
test_high_effort(void)
{
  g_autoptr(GstElement) pipeline = gst_object_ref_sink(gst_parse_launch(
      SAMPLES "qobserve name=observer ! qquantize name=slow effort=high ! fakesink", NULL));

  gst_child_proxy_set(GST_CHILD_PROXY(pipeline), "observer::model", DEMO_MODEL, NULL);
  stop_at_the_end(pipeline);
}

int
main(int argc, char **argv)
{
  rig_init(&argc, &argv);
  g_test_add_func("/stop/analysis", test_analysis);
  g_test_add_func("/stop/high-effort", test_high_effort);
  return rig_run();
}
