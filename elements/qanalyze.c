#include "qc-elements.h"

#include "analyze/qc-analyzer.h"
#include "base/qc-file.h"
#include "common/qc-model-support.h"

#define MAX_EFFECT_SAMPLES 10000

struct _QcAnalyze {
  QcSink parent;
  QcModel *model, *reference;
  QcAnalyzer *analyzer;
  char *location, *dump_dir;
};

G_DEFINE_FINAL_TYPE(QcAnalyze, qc_analyze, QC_TYPE_SINK)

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
load_model(QcAnalyze *self, const char *path_property, const char *object_property, GError **error)
{
  g_autoptr(QcModel) model = NULL;
  g_autofree char *shape = NULL;

  g_object_get(self, object_property, &model, "input-shape", &shape, NULL);
  if (!model) {
    g_autofree char *path = qc_element_require(self, path_property, error);
    model = path ? qc_model_load(path, error) : NULL;
  }
  if (!model || !protect_model(self, model, error))
    return NULL;
  return shape ? qc_model_with_input_shape(model, shape, error) : g_steal_pointer(&model);
}

static gboolean
open_analyzer(QcAnalyze *self, GError **error)
{
  g_autofree char *backend = NULL;
  guint threads, samples;

  g_object_get(self, "backend", &backend, "threads", &threads, "effect-samples", &samples, NULL);
  self->analyzer = qc_analyzer_new(self->reference, self->model, backend, threads, samples, error);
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
  return (*folder && qc_file_check_writable(file, NULL)) ||
         qc_fail(error, QC_ERROR_INVALID_DATA, "dump-dir '%s' is not a folder that can be written",
                 folder);
}

static gboolean
start(QcSink *sink, GError **error)
{
  QcAnalyze *self = QC_ANALYZE(sink);

  g_object_get(self, "location", &self->location, "dump-dir", &self->dump_dir, NULL);
  if ((self->location && !qc_report_check_path(self->location, error)) ||
      (self->dump_dir && !check_dump_dir(self->dump_dir, error)) ||
      !(self->reference = load_model(self, "reference", "reference-object", error)))
    return FALSE;

  g_autoptr(QcModel) model = load_model(self, "model", "model-object", error);
  if (!model)
    return FALSE;
  /* A model from another tool stores no preprocessing; its reference may. */
  QcModel *leader = qc_model_get_preprocess(model) ? model : self->reference;
  qc_element_publish(self, &self->model,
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
  qc_element_publish(self, &self->model, NULL);
  g_clear_pointer(&self->location, g_free);
  g_clear_pointer(&self->dump_dir, g_free);
}

static gboolean
add_sample(QcSink *sink, GstBuffer *buffer, GstCaps *caps, GError **error)
{
  QcAnalyze *self = QC_ANALYZE(sink);

  /* After a seek, the analysis starts afresh. */
  if (!self->analyzer && !open_analyzer(self, error))
    return FALSE;

  g_autoptr(GPtrArray) inputs = qc_buffer_get_inputs(buffer, caps, self->reference, error);
  return (inputs &&
          qc_analyzer_push(self->analyzer, (QcTensor **)inputs->pdata, inputs->len, error)) ||
         qc_blame_sample(buffer, error);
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

  g_autoptr(QcReport) report =
      qc_analyzer_finish(self->analyzer, self->dump_dir, g_cancellable_get_current(), error);
  g_clear_object(&self->analyzer);
  return report && deliver(self, report, error);
}

static void
answer(QcSink *sink, GstQuery *query)
{
  g_autoptr(QcModel) model = qc_element_acquire(sink, &QC_ANALYZE(sink)->model);
  g_autofree char *location = qc_element_require(sink, "location", NULL);

  if (model && qc_gst_query_is_consumers(query))
    qc_gst_query_add_consumer(query, model);
  else if (location && qc_gst_query_is_inputs(query))
    qc_gst_query_declare_output(query, location);
}

static void
qc_analyze_class_init(QcAnalyzeClass *klass)
{
  qc_element_class_describe(klass, "Error analyzer", "Sink/Analyzer",
                            "Runs a float and a quantized model side by side, and reports which "
                            "layers lose the accuracy");
  qc_element_class_add_pad(klass, GST_PAD_SINK, QC_GST_TENSORS_CAPS);
  qc_element_class_add_model(klass, "model", "The quantized model");
  qc_element_class_add_string(klass, "reference", "Reference file", "The float model");
  qc_element_class_add_property(
      klass, g_param_spec_object("reference-object", "Reference object",
                                 "A float model that is already loaded, used in place of the file",
                                 QC_TYPE_MODEL, QC_PARAM_FLAGS));
  qc_element_class_add_string(klass, "location", "Location", "The report: an .html or .json file");
  qc_element_class_add_string(klass, "dump-dir", "Dump folder",
                              "A folder for the first sample's tensors and their scales, as text");
  qc_element_class_add_property(
      klass, g_param_spec_uint("effect-samples", "Effect samples",
                               "How many samples each layer's own effect is measured on", 1,
                               MAX_EFFECT_SAMPLES, QC_DEFAULT_EFFECT_SAMPLES, QC_PARAM_FLAGS));
  qc_element_class_add_backend(klass);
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
