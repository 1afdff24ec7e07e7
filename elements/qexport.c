#include "qc-elements.h"

#include "base/qc-file.h"
#include "common/qc-model-support.h"
#include "model/qc-exporter.h"

struct _QcExport {
  QcSink parent;
  char *location;
  QcExporter *exporter;
  gboolean written;
};

G_DEFINE_FINAL_TYPE(QcExport, qc_export, QC_TYPE_SINK)

static gboolean
start(QcSink *sink, GError **error)
{
  QcExport *self = QC_EXPORT(sink);
  g_autofree char *format = NULL;

  self->written = FALSE;
  self->location = qc_element_require(self, "location", error);
  if (!self->location || !qc_file_check_writable(self->location, error))
    return FALSE;
  g_object_get(self, "format", &format, NULL);
  qc_element_publish(self, &self->exporter, qc_exporter_find(format, self->location, error));
  return self->exporter != NULL;
}

static void
stop(QcSink *sink)
{
  QcExport *self = QC_EXPORT(sink);

  g_clear_pointer(&self->location, g_free);
  qc_element_publish(self, &self->exporter, NULL);
}

static gboolean
write_model(QcSink *sink, GstBuffer *buffer, GstCaps *caps, GError **error)
{
  QcExport *self = QC_EXPORT(sink);
  QcModel *model = qc_buffer_require_model(buffer, error);

  if (!model || !qc_exporter_write(self->exporter, model, self->location, NULL, error))
    return FALSE;
  self->written = TRUE;
  qc_sink_post_written(sink, self->location, model);
  return TRUE;
}

static gboolean
finish(QcSink *sink, GError **error)
{
  QcExport *self = QC_EXPORT(sink);

  return self->written || qc_fail(error, QC_ERROR_INVALID_DATA,
                                  "%s: was not written: no model arrived", self->location);
}

static void
answer(QcSink *sink, GstQuery *query)
{
  g_autoptr(QcExporter) exporter = qc_element_acquire(sink, &QC_EXPORT(sink)->exporter);
  g_autofree char *location = qc_element_require(sink, "location", NULL);

  if (exporter && qc_gst_query_parse_needs(query))
    qc_gst_query_add_needs(query, qc_exporter_get_needs(exporter));
  if (location && qc_gst_query_is_inputs(query))
    qc_gst_query_declare_output(query, location);
}

static void
qc_export_class_init(QcExportClass *klass)
{
  qc_element_class_describe(klass, "Model exporter", "Sink/File",
                            "Writes a model, or its statistics, to a file");
  qc_element_class_add_pad(klass, GST_PAD_SINK, QC_GST_MODEL_CAPS);
  qc_element_class_add_string(klass, "location", "Location", "The file to write");
  qc_element_class_add_string(klass, "format", "Format",
                              "onnx or qcal; by default, the one that the file's ending names");
  QC_SINK_CLASS(klass)->start = start;
  QC_SINK_CLASS(klass)->stop = stop;
  QC_SINK_CLASS(klass)->write = write_model;
  QC_SINK_CLASS(klass)->finish = finish;
  QC_SINK_CLASS(klass)->answer = answer;
}

static void
qc_export_init(QcExport *self)
{
}
