#include "rig.h"

#include "model/qc-calibrator.h"
#include "model/qc-quantizer.h"

static GSList *buses;

GstElement *
rig_new_element(const char *text)
{
  g_autoptr(GError) error = NULL;
  GstElement *element = gst_parse_launch(text, &error);

  g_assert_no_error(error);
  buses = g_slist_prepend(buses, gst_bus_new());
  gst_element_set_bus(element, buses->data);
  return gst_object_ref_sink(element);
}

GstStructure *
rig_pop_message(GstElement *element, const char *name)
{
  for (;;) {
    g_autoptr(GstMessage) message = gst_bus_pop(GST_ELEMENT_BUS(element));

    if (!message)
      return NULL;
    if (gst_message_has_name(message, name))
      return gst_structure_copy(gst_message_get_structure(message));
  }
}

void
rig_assert_problem(GstElement *element, GstMessageType type, const char *words)
{
  g_autoptr(GstMessage) message =
      gst_bus_pop_filtered(GST_ELEMENT_BUS(element), GST_MESSAGE_ERROR | GST_MESSAGE_WARNING);

  g_assert_nonnull(message);
  g_assert_cmpint(GST_MESSAGE_TYPE(message), ==, type);

  const GError *problem =
      g_value_get_boxed(gst_structure_get_value(gst_message_get_structure(message), "gerror"));
  if (!strstr(problem->message, words))
    g_error("'%s' lacks '%s'", problem->message, words);
}

guint8
rig_pixel(guint number, int x, int y)
{
  return (x * (number % 7 + 1) + y * (number % 5 + 2)) * 5 % 256;
}

GstBuffer *
rig_new_frame(guint number)
{
  guint8 pixels[SIDE * SIDE];

  for (int i = 0; i < SIDE * SIDE; i++)
    pixels[i] = rig_pixel(number, i % SIDE, i / SIDE);

  GstBuffer *frame = gst_buffer_new_memdup(pixels, sizeof pixels);
  GST_BUFFER_PTS(frame) = number * FRAME_TIME;
  GST_BUFFER_DURATION(frame) = FRAME_TIME;
  return frame;
}

QcTensor *
rig_new_tensor(guint number)
{
  float values[SIDE * SIDE];

  for (int i = 0; i < SIDE * SIDE; i++)
    values[i] = (float)(rig_pixel(number, i % SIDE, i / SIDE) - 128) / 128;

  g_autoptr(GBytes) bytes = g_bytes_new(values, sizeof values);
  return qc_tensor_new(QC_DTYPE_FLOAT32, (gint64[]){1, 1, SIDE, SIDE}, 4, bytes, NULL);
}

QcModel *
rig_new_observed(guint count)
{
  g_autoptr(QcModel) model = qc_model_load(DEMO_MODEL, NULL);
  g_autoptr(QcCalibrator) calibrator = qc_calibrator_new(model, "cpu", 1, QC_NEEDS_USUAL, NULL);

  for (guint i = 0; i < count; i++) {
    g_autoptr(QcTensor) sample = rig_new_tensor(i);
    g_assert_true(qc_calibrator_push(calibrator, &sample, 1, NULL, NULL));
  }
  return qc_calibrator_snapshot(calibrator, NULL, NULL);
}

QcModel *
rig_new_quantized(guint count)
{
  g_autoptr(QcModel) observed = rig_new_observed(count);
  g_autoptr(QcQuantizer) quantizer = qc_quantizer_new();

  return qc_quantizer_run(quantizer, observed, NULL);
}

void
rig_init(int *argc, char ***argv)
{
  /* First, since a warning from another's plugin, while the registry is built, is no failure. */
  gst_init(NULL, NULL);
  g_test_init(argc, argv, NULL);
}

int
rig_run(void)
{
  int status = g_test_run();

  /* An unread message holds its element, which holds the bus. */
  for (GSList *bus = buses; bus; bus = bus->next)
    gst_bus_set_flushing(bus->data, TRUE);
  g_clear_slist(&buses, gst_object_unref);
  /* The leaks tracer reports here, with a warning that is fatal in a test. */
  gst_deinit();
  return status;
}
