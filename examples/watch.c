/* Classifies a video, and recalibrates on it as it plays. Prints each change of class or of model,
 * and drift. It needs only GStreamer: cc watch.c $(pkg-config --cflags --libs gstreamer-1.0)
 *
 * Usage: watch MODEL URI PRESET */
#include <gst/gst.h>

#define PIPELINE                                                                      \
  "uridecodebin name=source ! videoconvert ! tee name=video "                         \
  "video. ! queue ! qinfer name=net threads=1 ! fakesink sync=true "                  \
  "video. ! queue leaky=downstream max-size-buffers=1 ! qpreprocess name=preprocess " \
  "! qobserve name=observer threads=1 interval=30 window=300 ! qquantize ! net.model"

static void
print_results(const GstStructure *fields, int *last_class)
{
  const GValue *results = gst_structure_get_value(fields, "results");
  if (gst_value_array_get_size(results) == 0)
    return;

  const GstStructure *best = gst_value_get_structure(gst_value_array_get_value(results, 0));
  int class_id = g_value_get_int(gst_structure_get_value(best, "label_id"));
  if (class_id != *last_class)
    g_print("class %s\n", gst_structure_get_string(best, "label"));
  *last_class = class_id;
}

static void
print_news(const GstStructure *fields, int *last_class)
{
  if (gst_structure_has_name(fields, "qcore-results"))
    print_results(fields, last_class);
  else if (gst_structure_has_name(fields, "qcore-switched"))
    g_print("model %u\n", g_value_get_uint(gst_structure_get_value(fields, "generation")));
  else if (gst_structure_has_name(fields, "qcore-drift"))
    g_print("drift in %s\n", gst_structure_get_string(fields, "tensor"));
}

/* Returns the error that ended the stream, or NULL. */
static GError *
follow(GstElement *pipeline)
{
  g_autoptr(GstBus) bus = gst_element_get_bus(pipeline);
  GError *error = NULL;
  int last_class = -1;

  while (!error) {
    g_autoptr(GstMessage) message = gst_bus_timed_pop(bus, GST_CLOCK_TIME_NONE);

    if (GST_MESSAGE_TYPE(message) == GST_MESSAGE_EOS)
      break;
    if (GST_MESSAGE_TYPE(message) == GST_MESSAGE_ERROR)
      gst_message_parse_error(message, &error, NULL);
    else if (GST_MESSAGE_TYPE(message) == GST_MESSAGE_ELEMENT)
      print_news(gst_message_get_structure(message), &last_class);
  }
  return error;
}

int
main(int argc, char **argv)
{
  g_autoptr(GError) error = NULL;

  gst_init(&argc, &argv);
  if (argc != 4) {
    g_printerr("Usage: %s MODEL URI PRESET\n", argv[0]);
    return 2;
  }

  g_autoptr(GstElement) pipeline =
      gst_parse_launch_full(PIPELINE, NULL, GST_PARSE_FLAG_FATAL_ERRORS, &error);
  if (pipeline) {
    gst_child_proxy_set(GST_CHILD_PROXY(pipeline), "net::model", argv[1], "observer::model",
                        argv[1], "source::uri", argv[2], "net::preset", argv[3],
                        "preprocess::preset", argv[3], NULL);
    gst_element_set_state(pipeline, GST_STATE_PLAYING);
    error = follow(pipeline);
    gst_element_set_state(pipeline, GST_STATE_NULL);
  }
  if (error)
    g_printerr("%s\n", error->message);
  return error != NULL;
}
