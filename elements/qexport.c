#include "qc-elements.h"

#include "base/qc-file.h"
#include "common/qc-model-support.h"
#include "model/qc-exporter.h"

struct _QcExport {
  QcSink parent;
  char *location, *config_location;
  QcExporter *exporter;
  gboolean written;
};

G_DEFINE_FINAL_TYPE(QcExport, qc_export, QC_TYPE_SINK)

static gboolean
set_options(QcExport *self, QcExporter *exporter, GError **error)
{
  g_autoptr(GstStructure) options = NULL;

  g_object_get(self, "options", &options, NULL);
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

static gboolean
start(QcSink *sink, GError **error)
{
  QcExport *self = QC_EXPORT(sink);
  g_autofree char *format = NULL;

  self->written = FALSE;
  self->location = qc_element_require(self, "location", error);
  self->config_location = qc_element_require(self, "config-location", NULL);
  if (!self->location ||
      (self->config_location && !qc_file_check_writable(self->config_location, error)))
    return FALSE;

  g_object_get(self, "format", &format, NULL);
  /* A format that only the ending names is one file, and a bad path is then the first to report. */
  if (!format && !qc_file_check_writable(self->location, error))
    return FALSE;
  g_autoptr(QcExporter) exporter = qc_exporter_find(format, self->location, error);
  if (!exporter || !set_options(self, exporter, error) ||
      (!qc_exporter_takes_folder(exporter) && !qc_file_check_writable(self->location, error)))
    return FALSE;
  g_signal_connect_object(exporter, "warning", G_CALLBACK(post_warning), self, G_CONNECT_SWAPPED);
  qc_element_publish(self, &self->exporter, g_steal_pointer(&exporter));
  return TRUE;
}

static void
stop(QcSink *sink)
{
  QcExport *self = QC_EXPORT(sink);

  g_clear_pointer(&self->location, g_free);
  g_clear_pointer(&self->config_location, g_free);
  qc_element_publish(self, &self->exporter, NULL);
}

static gboolean
write_model(QcSink *sink, GstBuffer *buffer, GstCaps *caps, GError **error)
{
  QcExport *self = QC_EXPORT(sink);
  QcModel *model = qc_buffer_require_model(buffer, error);

  if (!model ||
      !qc_exporter_write(self->exporter, model, self->location, self->config_location, error))
    return FALSE;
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

  return self->written || qc_fail(error, QC_ERROR_INVALID_DATA,
                                  "%s: was not written: no model arrived", self->location);
}

static void
answer(QcSink *sink, GstQuery *query)
{
  g_autoptr(QcExporter) exporter = qc_element_acquire(sink, &QC_EXPORT(sink)->exporter);
  g_autofree char *location = qc_element_require(sink, "location", NULL);
  g_autofree char *config_location = qc_element_require(sink, "config-location", NULL);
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
  qc_element_class_describe(klass, "Model exporter", "Sink/File",
                            "Writes a model, its scales or its statistics to a file");
  qc_element_class_add_pad(klass, GST_PAD_SINK, QC_GST_MODEL_CAPS);
  qc_element_class_add_string(klass, "location", "Location", "The file to write");
  qc_element_class_add_string(klass, "format", "Format",
                              "One that `qcore list` shows; by default, by the file's ending");
  qc_element_class_add_string(klass, "config-location", "Config location",
                              "Where a format of two files writes its scales");
  qc_element_class_add_property(
      klass, g_param_spec_boxed("options", "Options",
                                "The format's own options, as in options,param=net.param",
                                GST_TYPE_STRUCTURE, QC_PARAM_FLAGS));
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
