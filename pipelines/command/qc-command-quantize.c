/* The commands that end in qexport: quantize, calibrate and convert. */
#include "qc-commands.h"

#include <glib/gstdio.h>

#include "model/qc-exporter.h"
#include "qc-job.h"

/* Starts a job whose tail gives the model with its statistics. */
static QcJob *
new_observing_job(const QcOptions *options, QcModel *model, GError **error)
{
  gboolean saved = options->data->len == 0;
  QcJob *job = saved ? qc_job_new(options, FALSE) : qc_job_new_for_data(options, NULL, error);

  if (job)
    qc_job_add_with_model(job, saved ? "qmodelsrc" : "qobserve", saved ? "location" : "model",
                          model);
  return job;
}

static GstPadProbeReturn
keep_model(GstPad *pad, GstPadProbeInfo *info, gpointer kept)
{
  g_set_object((QcModel **)kept, qc_gst_buffer_get_model(GST_PAD_PROBE_INFO_BUFFER(info)));
  return GST_PAD_PROBE_OK;
}

static gint64
file_size(const char *path)
{
  GStatBuf status;

  return g_stat(path, &status) == 0 ? status.st_size : 0;
}

static void
add_constant_size(JsonArray *tensors, guint index, JsonNode *node, gpointer total)
{
  JsonObject *tensor = json_node_get_object(node);

  if (!json_object_get_boolean_member_with_default(tensor, "constant", FALSE))
    return;
  JsonArray *shape = json_object_get_array_member(tensor, "shape");
  gint64 size = qc_dtype_size(qc_dtype_from_name(json_object_get_string_member(tensor, "dtype")));
  for (guint axis = 0; axis < json_array_get_length(shape); axis++)
    size *= json_array_get_int_element(shape, axis);
  *(gint64 *)total += size;
}

/* A file that is smaller than its output may keep its weights in other files. */
static gint64
model_size(QcModel *model, gint64 output_size)
{
  gint64 size = file_size(qc_model_get_name(model)), constants = 0;
  g_autoptr(JsonObject) description =
      size < output_size ? qc_json_parse(qc_model_describe(model, NULL), NULL) : NULL;

  if (description)
    json_array_foreach_element(json_object_get_array_member(description, "tensors"),
                               add_constant_size, &constants);
  return MAX(size, constants);
}

/* Saved statistics and .npy files bring their preprocessing without a qpreprocess. */
static JsonObject *
start_report(QcJob *job, QcModel *original)
{
  gint64 size = file_size(qc_options_get(job->options, "output"));
  const QcPreprocess *stored = qc_model_get_preprocess(job->written_model);

  if (!job->preprocess && stored)
    job->preprocess = qc_preprocess_to_string(stored);
  job->samples = qc_model_get_n_samples(job->written_model);

  JsonObject *report = qc_job_new_report(job);
  json_object_set_int_member(report, "size_before", model_size(original, size));
  json_object_set_int_member(report, "size_after", size);
  return report;
}

static void
add_input_ranges(JsonObject *report, QcModel *observed)
{
  QcStatistics *statistics = qc_model_get_statistics(observed);
  JsonArray *ranges = json_array_new();

  for (guint i = 0; statistics && i < qc_model_get_n_inputs(observed); i++) {
    const char *name = qc_tensor_info_get_name(qc_model_get_input(observed, i));
    float min, max;

    if (qc_statistics_get_range(statistics, name, &min, &max)) {
      JsonObject *range = json_object_new();
      qc_json_set_text(range, "name", name);
      qc_json_set_number(range, "min", min);
      qc_json_set_number(range, "max", max);
      json_array_add_object_element(ranges, range);
    }
  }
  json_object_set_array_member(report, "input_ranges", ranges);
}

static void
print_input_range(JsonArray *ranges, guint index, JsonNode *node, gpointer unused)
{
  JsonObject *range = json_node_get_object(node);

  qc_print_field("Input range", "%.4g to %.4g in '%s'", json_object_get_double_member(range, "min"),
                 json_object_get_double_member(range, "max"),
                 json_object_get_string_member(range, "name"));
}

static void
print_sizes(JsonObject *report)
{
  gint64 before = json_object_get_int_member(report, "size_before");
  gint64 after = json_object_get_int_member(report, "size_after");
  g_autofree char *from = g_format_size(before), *to = g_format_size(after);

  if (before > 0)
    qc_print_field("Size", "%s before, %s after (%.0f%%)", from, to, 100.0 * after / before);
  else
    qc_print_field("Size", "%s", to);
}

static void
print_report(const QcJob *job, JsonObject *report, gboolean wrote_model)
{
  if (qc_options_get_flag(job->options, "json")) {
    qc_json_print(report);
    return;
  }

  const char *config = qc_options_get(job->options, "config-location");
  qc_print("Wrote %s%s%s in %.1f s", qc_options_get(job->options, "output"), config ? " and " : "",
           config ? config : "", job->seconds);
  if (job->samples > 0 && json_object_has_member(report, "input_ranges"))
    qc_job_print_samples(job, job->samples);
  qc_job_print_preprocess(job);
  if (json_object_has_member(report, "input_ranges"))
    json_array_foreach_element(json_object_get_array_member(report, "input_ranges"),
                               print_input_range, NULL);
  if (job->samples > 0 && json_object_has_member(report, "platform"))
    qc_print_field("Platform", "%s", json_object_get_string_member(report, "platform"));
  if (job->samples > 0 && wrote_model && json_object_has_member(report, "layers")) {
    JsonObject *layers = json_object_get_object_member(report, "layers");
    qc_print_field("Layers", "%d in int8, %d in float",
                   (int)json_object_get_int_member(layers, "int8"),
                   (int)json_object_get_int_member(layers, "float"));
  }
  if (wrote_model)
    print_sizes(report);
  for (const char *const *warning = qc_model_get_warnings(job->written_model); warning && *warning;
       warning++)
    qc_print_field("Warning", "%s", *warning);
}

gboolean
qc_command_quantize(const QcOptions *options, QcModel *model, GError **error)
{
  g_autoptr(QcModel) observed = NULL;
  g_autoptr(QcJob) job = new_observing_job(options, model, error);
  if (!job)
    return FALSE;

  /* If there is none, qexport says why. */
  g_autoptr(QcExporter) exporter =
      qc_exporter_find(qc_options_get(options, "format"), qc_options_get(options, "output"), NULL);
  const char *implied = exporter ? qc_exporter_get_platform(exporter) : NULL;
  GstElement *quantizer = qc_job_add(job, "qquantize", implied ? "platform" : NULL, implied);
  g_autoptr(GstPad) pad = quantizer ? gst_element_get_static_pad(quantizer, "sink") : NULL;
  if (pad)
    gst_pad_add_probe(pad, GST_PAD_PROBE_TYPE_BUFFER, keep_model, &observed, NULL);
  if (!qc_options_get_flag(options, "json"))
    job->summarised = quantizer;
  qc_job_add(job, "qexport", "location", qc_options_get(options, "output"));
  if (!qc_job_run(job, error))
    return FALSE;

  g_autoptr(JsonObject) report = start_report(job, model);
  /* The model is written, and that stands even if it cannot be described. */
  g_autoptr(JsonObject) description =
      qc_json_parse(qc_model_describe(job->written_model, NULL), NULL);
  add_input_ranges(report, observed);
  if (description) {
    json_object_set_member(report, "platform", json_object_dup_member(description, "platform"));
    json_object_set_member(report, "layers", json_object_dup_member(description, "layers"));
  }
  print_report(job, report,
               exporter && g_strcmp0(qc_exporter_get_extension(exporter), ".onnx") == 0);
  return TRUE;
}

gboolean
qc_command_calibrate(const QcOptions *options, QcModel *model, GError **error)
{
  g_autoptr(QcJob) job = new_observing_job(options, model, error);
  if (!job)
    return FALSE;

  qc_job_add(job, "qexport", "location", qc_options_get(options, "output"), "format", "qcal");
  if (!qc_job_run(job, error))
    return FALSE;

  g_autoptr(JsonObject) report = start_report(job, model);
  add_input_ranges(report, job->written_model);
  print_report(job, report, FALSE);
  return TRUE;
}

gboolean
qc_command_convert(const QcOptions *options, QcModel *model, GError **error)
{
  g_autoptr(QcJob) job = qc_job_new(options, FALSE);

  qc_job_add_with_model(job, "qmodelsrc", "location", model);
  qc_job_add(job, "qexport", "location", qc_options_get(options, "output"));
  if (!qc_job_run(job, error))
    return FALSE;

  g_autoptr(JsonObject) report = start_report(job, model);
  print_report(job, report, TRUE);
  return TRUE;
}
