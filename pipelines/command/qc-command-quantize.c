/* The commands that end in qexport: quantize, calibrate and convert. */
#include "model/qc-model-summary.h"
#include "qc-commands.h"

#include <glib/gstdio.h>
#include <unistd.h>

#include "evaluate/qc-check.h"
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

/* A file that is smaller than its output may keep its weights in other files. */
static gint64
model_size(QcModel *model, gint64 output_size)
{
  gint64 size = file_size(qc_model_get_name(model));
  g_autoptr(JsonObject) description =
      size < output_size ? qc_json_parse(qc_model_summarize(model), NULL) : NULL;

  return description ? MAX(size, json_object_get_int_member(description, "weight_bytes")) : size;
}

typedef struct {
  QcModel *original;
  QcModel *observed;       /* with statistics; NULL for `convert` */
  JsonObject *description; /* of a quantized model, or NULL */
  gboolean wrote_model;    /* and not scales or statistics alone */
  gint64 size_before, size_after;
} Summary;

/* Prints them, or adds them to `json` if there is one. */
static void
show_input_ranges(QcModel *observed, JsonBuilder *json)
{
  QcStatistics *statistics = qc_model_get_statistics(observed);

  for (guint i = 0; statistics && i < qc_model_get_n_inputs(observed); i++) {
    const char *name = qc_tensor_info_get_name(qc_model_get_input(observed, i));
    float min, max;

    if (!qc_statistics_get_range(statistics, name, &min, &max))
      continue;
    if (!json) {
      qc_print_field("Input range", "%.4g to %.4g in '%s'", min, max, name);
      continue;
    }
    json_builder_begin_object(json);
    qc_json_set_text(json, "name", name);
    qc_json_set_number(json, "min", min);
    qc_json_set_number(json, "max", max);
    json_builder_end_object(json);
  }
}

static void
add_check(JsonBuilder *json, QcCheck *check)
{
  QcGrade verdict = qc_check_get_verdict(check);

  qc_json_begin_object(json, "check");
  qc_json_set_int(json, "samples", qc_check_get_n_samples(check));
  qc_json_set_text(json, "measure", qc_check_get_measure(check));
  qc_json_set_number(json, "value", qc_check_get_value(check));
  qc_json_set_text(json, "verdict", verdict == QC_GRADE_NONE ? NULL : qc_grade_name(verdict));
  qc_json_set_text(json, "remark", qc_check_get_remark(check));
  json_builder_end_object(json);
}

/* Where the summary may go unread, a poor verdict goes to standard error too. */
static void
print_check(QcCheck *check)
{
  QcGrade verdict = qc_check_get_verdict(check);
  const char *remark = qc_check_get_remark(check);

  if (verdict == QC_GRADE_NONE) {
    qc_print_field("Check", "%s", remark);
    return;
  }

  g_autofree char *value =
      qc_format_measure(qc_check_get_measure(check), qc_check_get_value(check));
  qc_print_field("Check", "%s: %s %s against the float model, on %u sample%s",
                 qc_grade_name(verdict), qc_check_get_measure(check), value,
                 qc_check_get_n_samples(check), qc_check_get_n_samples(check) == 1 ? "" : "s");
  if (verdict == QC_GRADE_POOR) {
    g_autofree char *warning = g_strconcat("the check's verdict is poor: ", remark, NULL);
    qc_print_field("Warning", "%s", warning);
    if (!isatty(STDOUT_FILENO))
      qc_print_problem("warning", warning);
  } else if (remark) {
    qc_print_field("", "%s", remark);
  }
}

static void
print_json(const QcJob *job, const Summary *summary)
{
  static const char *const described[] = {"platform", "layers"};
  g_autoptr(JsonBuilder) json = qc_json_new_object();

  qc_job_describe(job, json);
  qc_json_set_int(json, "size_before", summary->size_before);
  qc_json_set_int(json, "size_after", summary->size_after);
  if (summary->observed) {
    qc_json_begin_array(json, "input_ranges");
    show_input_ranges(summary->observed, json);
    json_builder_end_array(json);
  }
  for (guint i = 0; summary->description && i < G_N_ELEMENTS(described); i++)
    json_builder_add_value(json_builder_set_member_name(json, described[i]),
                           json_object_dup_member(summary->description, described[i]));
  if (job->outcome)
    add_check(json, QC_CHECK(job->outcome));
  qc_json_print(json);
}

static void
print_text(const QcJob *job, const Summary *summary)
{
  const char *config = qc_options_get(job->options, "config-location");
  g_autofree char *before = g_format_size(summary->size_before);
  g_autofree char *after = g_format_size(summary->size_after);

  qc_print("Wrote %s%s%s in %.1f s", qc_options_get(job->options, "output"), config ? " and " : "",
           config ? config : "", job->seconds);
  if (job->samples > 0 && summary->observed)
    qc_job_print_samples(job, job->samples);
  qc_job_print_preprocess(job);
  if (summary->observed)
    show_input_ranges(summary->observed, NULL);
  if (job->samples > 0 && summary->description) {
    qc_print_field("Platform", "%s",
                   json_object_get_string_member(summary->description, "platform"));
    if (summary->wrote_model)
      qc_print_layers(summary->description);
  }
  if (summary->wrote_model && summary->size_before > 0)
    qc_print_field("Size", "%s before, %s after (%.0f%%)", before, after,
                   100.0 * summary->size_after / summary->size_before);
  else if (summary->wrote_model)
    qc_print_field("Size", "%s", after);
  for (const char *const *warning = qc_model_get_warnings(job->written_model); warning && *warning;
       warning++)
    qc_print_field("Warning", "%s", *warning);
  if (job->outcome)
    print_check(QC_CHECK(job->outcome));
}

static void
print_summary(QcJob *job, Summary *summary)
{
  const QcPreprocess *stored = qc_model_get_preprocess(job->written_model);

  /* Saved statistics and .npy files bring their preprocessing without a qpreprocess. */
  if (!job->preprocess && stored)
    job->preprocess = qc_preprocess_to_string(stored);
  job->samples = qc_model_get_n_samples(job->written_model);
  summary->size_after = file_size(qc_options_get(job->options, "output"));
  summary->size_before = model_size(summary->original, summary->size_after);
  if (qc_options_get_flag(job->options, "json"))
    print_json(job, summary);
  else
    print_text(job, summary);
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

  /* The model is written, and that stands even if it cannot be described. */
  g_autoptr(JsonObject) description = qc_json_parse(qc_model_summarize(job->written_model), NULL);
  Summary summary = {.original = model, .observed = observed, .description = description};
  summary.wrote_model = exporter && g_strcmp0(qc_exporter_get_extension(exporter), ".onnx") == 0;
  print_summary(job, &summary);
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
  print_summary(job, &(Summary){.original = model, .observed = job->written_model});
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
  print_summary(job, &(Summary){.original = model, .wrote_model = TRUE});
  return TRUE;
}
