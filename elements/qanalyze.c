/**
 * SECTION:element-qanalyze
 * @title: qanalyze
 *
 * Runs a quantized model and its float reference on the same tensors. At the end of the stream it
 * measures each layer's own effect, while it posts `qcore-progress` with the `fraction` that is
 * done. Then it posts `qcore-analysis` with the `report`, a #QcReport.
 *
 * ## Example launch line
 * |[
 * gst-launch-1.0 qimagesrc location=photos ! qimagedec ! qpreprocess \
 *     ! qanalyze model=net.int8.onnx reference=net.onnx location=report.html
 * ]|
 */
#include "qc-elements.h"

#include "analyze/qc-analyzer.h"
#include "base/qc-file.h"
#include "common/qc-decoder-support.h"
#include "common/qc-model-support.h"
#include "common/qc-sink.h"

GST_DEBUG_CATEGORY_STATIC(qanalyze_debug);
#define GST_CAT_DEFAULT qanalyze_debug

#define MAX_EFFECT_SAMPLES 10000

G_DECLARE_FINAL_TYPE(QcAnalyze, qc_analyze, QC, ANALYZE, QcSink)

struct _QcAnalyze {
  QcSink parent;
  QcModelProperties source, reference_source;
  QcBackendProperties device;
  QcDecoderProperties meaning;
  char *location_property, *dump_dir_property;
  guint effect_samples;

  char *location, *dump_dir; /* as they were at the start */
  QcModel *model, *reference;
  QcAnalyzer *analyzer;
};

G_DEFINE_FINAL_TYPE(QcAnalyze, qc_analyze, QC_TYPE_SINK)
GST_ELEMENT_REGISTER_DEFINE(qanalyze, "qanalyze", GST_RANK_NONE, qc_analyze_get_type())

static gboolean
protect_model(const QcAnalyze *self, QcModel *model, GError **error)
{
  for (const char *const *path = qc_model_get_files(model); self->location && *path; path++)
    if (qc_file_is_same(self->location, *path))
      return qc_fail(error, QC_ERROR_MISMATCH, "%s: is also an input; choose another output",
                     self->location);
  return TRUE;
}

static QcModel *
load_model(QcAnalyze *self, QcModelProperties source, const char *path_property, GError **error)
{
  source.input_shape = self->source.input_shape;
  source.outputs = self->source.outputs;

  g_autoptr(QcModel) model = qc_element_load_model(self, &source, path_property, error);
  if (!model || !protect_model(self, model, error))
    return NULL;
  return qc_element_store_decoder(self, &self->meaning, model, error);
}

static void
post_progress(QcAnalyze *self, double fraction)
{
  qc_element_post(self, "qcore-progress", "fraction", G_TYPE_DOUBLE, fraction, NULL);
}

static gboolean
open_analyzer(QcAnalyze *self, GError **error)
{
  g_autofree char *backend = qc_element_dup_string(self, &self->device.backend);

  self->analyzer = qc_analyzer_new(self->reference, self->model, backend, self->device.threads,
                                   self->effect_samples, error);
  if (self->analyzer)
    g_signal_connect_swapped(self->analyzer, "progress", G_CALLBACK(post_progress), self);
  return self->analyzer != NULL;
}

/* The folder itself is made only at the end. */
static gboolean
check_dump_dir(const char *folder, GError **error)
{
  g_autofree char *existing = g_canonicalize_filename(folder, NULL);

  while (!g_file_test(existing, G_FILE_TEST_EXISTS)) {
    g_autofree char *missing = existing;
    existing = g_path_get_dirname(missing);
  }
  g_autofree char *file = g_build_filename(existing, "scales.json", NULL);
  if (!*folder || !qc_file_check_writable(file, NULL))
    return qc_fail(error, QC_ERROR_INVALID_DATA,
                   "dump-dir '%s' is not a folder that can be written", folder);
  return TRUE;
}

static gboolean
start(QcSink *sink, GError **error)
{
  QcAnalyze *self = QC_ANALYZE(sink);

  self->location = qc_element_dup_string(self, &self->location_property);
  self->dump_dir = qc_element_dup_string(self, &self->dump_dir_property);
  if ((self->location && !qc_report_check_path(self->location, error)) ||
      (self->dump_dir && !check_dump_dir(self->dump_dir, error)))
    return FALSE;
  self->reference = load_model(self, self->reference_source, "reference", error);
  if (!self->reference)
    return FALSE;

  g_autoptr(QcModel) model = load_model(self, self->source, "model", error);
  if (!model)
    return FALSE;
  /* A model from another tool stores no preprocessing; its reference may. */
  QcModel *leader = qc_model_get_preprocess(model) ? model : self->reference;
  qc_element_take_object(self, &self->model,
                         qc_model_with_preprocess(model, qc_model_get_preprocess(leader)));
  if (!open_analyzer(self, error))
    return FALSE;
  qc_element_post(self, "qcore-device", "device", G_TYPE_STRING,
                  qc_analyzer_get_device(self->analyzer), NULL);
  return TRUE;
}

static void
stop(QcSink *sink)
{
  QcAnalyze *self = QC_ANALYZE(sink);

  g_clear_object(&self->analyzer);
  g_clear_object(&self->reference);
  qc_element_take_object(self, &self->model, NULL);
  g_clear_pointer(&self->location, g_free);
  g_clear_pointer(&self->dump_dir, g_free);
}

static gboolean
add_sample(QcSink *sink, GstBuffer *buffer, GError **error)
{
  QcAnalyze *self = QC_ANALYZE(sink);

  /* After a seek, the analysis starts afresh. */
  if (!self->analyzer && !open_analyzer(self, error))
    return FALSE;

  g_autoptr(GPtrArray) inputs =
      qc_pad_read_inputs(GST_BASE_SINK_PAD(self), buffer, self->reference, error);
  g_autofree char *name = qc_gst_buffer_name_sample(buffer);
  if (inputs &&
      qc_analyzer_push_named(self->analyzer, (QcTensor **)inputs->pdata, inputs->len, name, error))
    return TRUE;
  /* A sample that a flush interrupted has been counted in part. */
  g_clear_object(&self->analyzer);
  qc_error_name_sample(error, buffer);
  return FALSE;
}

static gboolean
deliver(QcAnalyze *self, QcReport *report, GError **error)
{
  if (self->location && !qc_report_write(report, self->location, error))
    return FALSE;
  qc_element_post(self, "qcore-analysis", "report", QC_TYPE_REPORT, report, NULL);
  if (self->location)
    qc_sink_post_written(QC_SINK(self), self->location, NULL);
  if (self->dump_dir)
    qc_sink_post_written(QC_SINK(self), self->dump_dir, NULL);
  return TRUE;
}

static gboolean
finish(QcSink *sink, GError **error)
{
  QcAnalyze *self = QC_ANALYZE(sink);

  if (!self->analyzer)
    return TRUE;
  GST_DEBUG_OBJECT(self, "measuring the layers' own effects");

  g_autoptr(QcReport) report =
      qc_analyzer_finish(self->analyzer, self->dump_dir, g_cancellable_get_current(), error);
  g_clear_object(&self->analyzer);
  return report && deliver(self, report, error);
}

static void
answer(QcSink *sink, GstQuery *query)
{
  g_autoptr(QcModel) model = qc_element_dup_object(sink, &QC_ANALYZE(sink)->model);
  g_autofree char *location = qc_element_dup_string(sink, &QC_ANALYZE(sink)->location_property);

  if (model && qc_gst_query_is_consumers(query))
    qc_gst_query_add_consumer(query, model);
  else if (location && qc_gst_query_is_inputs(query))
    qc_gst_query_declare_output(query, location);
}

static void
qc_analyze_class_init(QcAnalyzeClass *klass)
{
  GST_DEBUG_CATEGORY_INIT(qanalyze_debug, "qanalyze", 0, "qanalyze");
  qc_element_class_describe(klass, "Error analyzer", "Sink/Analyzer",
                            "Runs a float and a quantized model side by side, and reports which "
                            "layers lose the accuracy");
  qc_element_class_add_pad(klass, GST_PAD_SINK, QC_GST_TENSORS_CAPS);
  qc_element_class_add_model(klass, offsetof(QcAnalyze, source), "model", "The quantized model",
                             QC_PARAM_READY);
  qc_element_class_add_string(klass, offsetof(QcAnalyze, reference_source.path), "reference",
                              "Reference file", "The float model");
  qc_element_class_add_field(
      klass, offsetof(QcAnalyze, reference_source.object),
      g_param_spec_object("reference-object", "Reference object",
                          "A float model that is already loaded, used in place of the file",
                          QC_TYPE_MODEL, QC_PARAM_READY));
  qc_element_class_add_string(klass, offsetof(QcAnalyze, location_property), "location", "Location",
                              "The report: an .html or .json file");
  qc_element_class_add_string(klass, offsetof(QcAnalyze, dump_dir_property), "dump-dir",
                              "Dump folder",
                              "A folder for the first sample's tensors and their scales, as text");
  qc_element_class_add_field(
      klass, offsetof(QcAnalyze, effect_samples),
      g_param_spec_uint("effect-samples", "Effect samples",
                        "How many samples each layer's own effect is measured on", 1,
                        MAX_EFFECT_SAMPLES, QC_DEFAULT_EFFECT_SAMPLES, QC_PARAM_READY));
  qc_element_class_add_decoder(klass, offsetof(QcAnalyze, meaning));
  qc_element_class_add_backend(klass, offsetof(QcAnalyze, device));
  QC_SINK_CLASS(klass)->start = start;
  QC_SINK_CLASS(klass)->stop = stop;
  QC_SINK_CLASS(klass)->write = add_sample;
  QC_SINK_CLASS(klass)->finish = finish;
  QC_SINK_CLASS(klass)->answer = answer;
}

static void
qc_analyze_init(QcAnalyze *self)
{
}
