#include "qc-commands.h"

#include <math.h>

#include "evaluate/qc-evaluator.h"
#include "qc-job.h"

static const struct {
  const char *measure, *title;
  const char *meaning; /* of those that are taken against the reference */
} lines[] = {
    {.measure = "top1", .title = "Top-1"},
    {.measure = "top5", .title = "Top-5"},
    {.measure = "map", .title = "mAP"},
    {.measure = "map50", .title = "mAP50"},
    {.measure = "miou", .title = "mIoU"},
    {"flips", "Flips", "another top class than the reference"},
    {"agreement", "Agreement", "taking the reference's results as the truth"},
    {"cosine", "Cosine", "with the reference's outputs, for the worst one"},
    {"sqnr", "SQNR", "against the reference's outputs, for the worst one"},
};

static void
print_json(const QcJob *job, JsonObject *summary)
{
  g_autoptr(JsonBuilder) json = qc_json_new_object();
  gboolean classifies = json_object_has_member(summary, "flips");

  qc_job_describe(job, json);
  /* Without labels, a classifier's are null rather than absent. */
  if (classifies) {
    qc_json_set_text(json, "top1", NULL);
    qc_json_set_text(json, "top5", NULL);
    qc_json_set_text(json, "reference_top1", NULL);
    qc_json_set_text(json, "reference_top5", NULL);
  }
  qc_json_add_members(json, summary);
  qc_json_print(json);
}

static void
print_measure(QcEvaluator *evaluator, guint line)
{
  const char *measure = lines[line].measure;
  g_autofree char *of_reference = g_strconcat("reference_", measure, NULL);
  double value = qc_evaluator_get_value(evaluator, measure);
  double reference = qc_evaluator_get_value(evaluator, of_reference);
  g_autofree char *text = qc_format_measure(measure, value);
  g_autofree char *reference_text = qc_format_measure(measure, reference);

  if (isnan(value))
    return;
  if (g_str_equal(measure, "flips"))
    qc_print_field(lines[line].title, "%s (%.0f with %s)", text,
                   value * (double)qc_evaluator_get_n_samples(evaluator) / 100,
                   lines[line].meaning);
  else if (lines[line].meaning)
    qc_print_field(lines[line].title, "%s (%s)", text, lines[line].meaning);
  else if (!isnan(reference))
    qc_print_field(lines[line].title, "%s (reference %s)", text, reference_text);
  else
    qc_print_field(lines[line].title, "%s", text);
}

static void
print_classes(QcEvaluator *evaluator, JsonArray *classes)
{
  g_auto(GStrv) measures = qc_evaluator_list_measures(evaluator);
  g_autoptr(QcTable) table = qc_table_new();
  g_autoptr(GStrvBuilder) row = g_strv_builder_new();

  g_strv_builder_add_many(row, "class", "label", "count", NULL);
  g_strv_builder_addv(row, (const char **)measures);
  g_auto(GStrv) titles = g_strv_builder_end(row);
  qc_table_add_row(table, (const char *const *)titles);
  for (guint i = 0; i < json_array_get_length(classes); i++) {
    JsonObject *entry = json_array_get_object_element(classes, i);
    const char *label = json_object_get_string_member(entry, "label");
    g_autoptr(GPtrArray) cells = g_ptr_array_new_null_terminated(0, g_free, TRUE);

    g_ptr_array_add(
        cells, g_strdup_printf("%" G_GINT64_FORMAT, json_object_get_int_member(entry, "class")));
    g_ptr_array_add(cells, g_strdup(label ? label : ""));
    g_ptr_array_add(
        cells, g_strdup_printf("%" G_GINT64_FORMAT, json_object_get_int_member(entry, "count")));
    for (char **measure = measures; *measure; measure++) {
      double value = json_object_get_double_member_with_default(entry, *measure, NAN);
      g_ptr_array_add(cells, isnan(value) ? g_strdup("-") : qc_format_measure(*measure, value));
    }
    qc_table_add_row(table, (const char *const *)cells->pdata);
  }
  qc_print("%s", "");
  qc_table_print(table);
}

static void
print_text(const QcJob *job, QcEvaluator *evaluator, JsonObject *summary)
{
  guint64 labelled = qc_evaluator_get_n_labelled(evaluator);

  qc_print("Evaluated %s on %s in %.1f s", job->options->model, job->device, job->seconds);
  qc_job_print_samples(job, job->samples);
  if (labelled < job->samples)
    qc_print_field("Labelled", "%" G_GUINT64_FORMAT, labelled);
  qc_job_print_preprocess(job);
  qc_print_field("Decoder", "%s", json_object_get_string_member(summary, "decoder"));
  for (guint i = 0; i < G_N_ELEMENTS(lines); i++)
    print_measure(evaluator, i);
  if (qc_options_get_flag(job->options, "per-class"))
    print_classes(evaluator, json_object_get_array_member(summary, "classes"));
}

gboolean
qc_command_eval(const QcOptions *options, QcModel *model, GError **error)
{
  g_autoptr(QcJob) job = qc_job_new_for_data(options, NULL, error);

  if (!job)
    return FALSE;
  if (!job->reads_images && !qc_options_get(options, "reference"))
    return qc_fail(error, QC_ERROR_INVALID_DATA,
                   "%s: has no labels; give labelled images, or --reference",
                   (char *)options->data->pdata[0]);
  qc_job_add_with_model(job, "qeval", "model", model);
  if (!qc_job_run(job, error))
    return FALSE;

  QcEvaluator *evaluator = QC_EVALUATOR(job->outcome);
  g_autoptr(JsonObject) summary = qc_json_parse(qc_evaluator_describe(evaluator), error);
  if (!summary)
    return FALSE;
  if (qc_options_get_flag(options, "json"))
    print_json(job, summary);
  else
    print_text(job, evaluator, summary);
  return TRUE;
}
