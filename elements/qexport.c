/**
 * SECTION:element-qexport
 * @title: qexport
 *
 * Writes each model that arrives, in any registered format, over the one before. For each file it
 * posts `qcore-written`, with `location` and `model`.
 *
 * ## Example launch line
 * |[
 * gst-launch-1.0 qmodelsrc location=net.onnx ! qquantize weights-only=int8 ! qexport
 * location=q.onnx
 * ]|
 */
#include "qc-elements.h"

#include "base/qc-file.h"
#include "common/qc-model-support.h"
#include "common/qc-sink.h"
#include "model/qc-exporter.h"

GST_DEBUG_CATEGORY_STATIC(qexport_debug);
#define GST_CAT_DEFAULT qexport_debug

G_DECLARE_FINAL_TYPE(QcExport, qc_export, QC, EXPORT, QcSink)

struct _QcExport {
  QcSink parent;
  struct {
    char *location, *config_location, *format;
    GstStructure *options;
  } properties;

  char *location, *config_location; /* as they were at the start */
  QcExporter *exporter;
  gboolean written;
};

G_DEFINE_FINAL_TYPE(QcExport, qc_export, QC_TYPE_SINK)
GST_ELEMENT_REGISTER_DEFINE(qexport, "qexport", GST_RANK_NONE, qc_export_get_type())

static gboolean
set_options(QcExport *self, QcExporter *exporter, GError **error)
{
  const GstStructure *options = self->properties.options;

  for (int i = 0; options && i < gst_structure_n_fields(options); i++) {
    const char *key = gst_structure_nth_field_name(options, i);
    const GValue *value = gst_structure_get_value(options, key);
    g_autofree char *text =
        G_VALUE_HOLDS_STRING(value) ? g_value_dup_string(value) : gst_value_serialize(value);
    if (!qc_exporter_set_option(exporter, key, text ? text : "", error))
      return FALSE;
  }
  return TRUE;
}

static void
post_warning(QcExport *self, const char *message)
{
  qc_element_post_warning(self, "%s: %s",
                          self->config_location ? self->config_location : self->location, message);
}

/* An empty path counts as none. */
static char *
dup_path(QcExport *self, char *const *property)
{
  g_autofree char *path = qc_element_dup_string(self, property);

  return path && *path ? g_steal_pointer(&path) : NULL;
}

static gboolean
start(QcSink *sink, GError **error)
{
  QcExport *self = QC_EXPORT(sink);
  const char *format = self->properties.format;

  self->written = FALSE;
  self->location = dup_path(self, &self->properties.location);
  self->config_location = dup_path(self, &self->properties.config_location);
  if (!qc_element_require(self, "location", self->location, error) ||
      (self->config_location && !qc_file_check_writable(self->config_location, error)))
    return FALSE;

  /* A format that only the ending names is one file, and a bad path is then the first to report. */
  if (!format && !qc_file_check_writable(self->location, error))
    return FALSE;
  g_autoptr(QcExporter) exporter = qc_exporter_find(format, self->location, error);
  if (!exporter || !set_options(self, exporter, error) ||
      (!qc_exporter_takes_folder(exporter) && !qc_file_check_writable(self->location, error)))
    return FALSE;
  g_signal_connect_object(exporter, "warning", G_CALLBACK(post_warning), self, G_CONNECT_SWAPPED);
  qc_element_take_object(self, &self->exporter, g_steal_pointer(&exporter));
  return TRUE;
}

static void
stop(QcSink *sink)
{
  QcExport *self = QC_EXPORT(sink);

  g_clear_pointer(&self->location, g_free);
  g_clear_pointer(&self->config_location, g_free);
  qc_element_take_object(self, &self->exporter, NULL);
}

static gboolean
write_model(QcSink *sink, GstBuffer *buffer, GError **error)
{
  QcExport *self = QC_EXPORT(sink);
  QcModel *model = qc_buffer_require_model(buffer, error);

  if (!model ||
      !qc_exporter_write(self->exporter, model, self->location, self->config_location, error))
    return FALSE;
  GST_DEBUG_OBJECT(self, "wrote %s as %s", self->location, G_OBJECT_TYPE_NAME(self->exporter));
  self->written = TRUE;
  qc_sink_post_written(sink, self->location, model);
  if (self->config_location)
    qc_sink_post_written(sink, self->config_location, model);
  return TRUE;
}

static gboolean
finish(QcSink *sink, GError **error)
{
  QcExport *self = QC_EXPORT(sink);

  if (!self->written)
    return qc_fail(error, QC_ERROR_INVALID_DATA, "%s: was not written: no model arrived",
                   self->location);
  return TRUE;
}

static void
answer(QcSink *sink, GstQuery *query)
{
  QcExport *self = QC_EXPORT(sink);
  g_autoptr(QcExporter) exporter = qc_element_dup_object(self, &self->exporter);
  g_autofree char *location = dup_path(self, &self->properties.location);
  g_autofree char *config_location = dup_path(self, &self->properties.config_location);
  QcModel *model = qc_gst_query_parse_needs(query);
  g_autoptr(GError) error = NULL;

  if (exporter && location && model) {
    if (qc_exporter_check(exporter, model, location, config_location, &error))
      qc_gst_query_add_needs(query, qc_exporter_get_needs(exporter));
    else
      qc_gst_query_refuse_model(query, error);
  }
  if (location && qc_gst_query_is_inputs(query))
    qc_gst_query_declare_output(query, location);
  if (config_location && qc_gst_query_is_inputs(query))
    qc_gst_query_declare_output(query, config_location);
}

static void
qc_export_class_init(QcExportClass *klass)
{
  GST_DEBUG_CATEGORY_INIT(qexport_debug, "qexport", 0, "qexport");
  qc_element_class_describe(klass, "Model exporter", "Sink/File",
                            "Writes a model, its scales or its statistics to a file");
  qc_element_class_add_pad(klass, GST_PAD_SINK, QC_GST_MODEL_CAPS);
  qc_element_class_add_string(klass, offsetof(QcExport, properties.location), "location",
                              "Location", "The file to write");
  qc_element_class_add_string(klass, offsetof(QcExport, properties.format), "format", "Format",
                              "One that `qcore list` shows; by default, by the file's ending");
  qc_element_class_add_string(klass, offsetof(QcExport, properties.config_location),
                              "config-location", "Config location",
                              "Where a format of two files writes its scales");
  qc_element_class_add_field(
      klass, offsetof(QcExport, properties.options),
      g_param_spec_boxed("options", "Options",
                         "The format's own options, as in options,param=net.param",
                         GST_TYPE_STRUCTURE, QC_PARAM_READY));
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
