#include "qc-commands.h"

#include "analyze/qc-report.h"
#include "qc-job.h"

/* The cells of one row. */
typedef GPtrArray Row;

static void
add_text(Row *row, JsonObject *object, const char *key)
{
  g_ptr_array_add(row, g_strdup(json_object_get_string_member(object, key)));
}

/* `object` may be NULL. */
static void
add_number(Row *row, JsonObject *object, const char *key, int width, int decimals)
{
  JsonNode *node = object ? json_object_get_member(object, key) : NULL;

  g_ptr_array_add(row, node && JSON_NODE_HOLDS_VALUE(node)
                           ? g_strdup_printf("%*.*f", width, decimals, json_node_get_double(node))
                           : g_strdup_printf("%*s", width, "-"));
}

static void
fill_layer(Row *row, JsonObject *layer)
{
  JsonObject *effect = json_object_get_object_member(layer, "effect");

  add_text(row, layer, "name");
  add_number(row, layer, "max_rate", 6, 2);
  add_number(row, layer, "min_rate", 6, 2);
  add_number(row, layer, "float_norm", 9, 2);
  add_number(row, layer, "quantized_norm", 9, 2);
  add_number(row, layer, "cosine_distance", 8, 6);
  add_number(row, layer, "normalized_distance", 6, 4);
  add_number(row, layer, "distance", 8, 2);
  add_number(row, layer, "sqnr_db", 5, 1);
  add_number(row, layer, "local_sqnr_db", 5, 1);
  add_number(row, effect, "weights_sqnr_db", 7, 1);
  add_number(row, effect, "activations_sqnr_db", 6, 1);
  add_number(row, effect, "share", 7, 1);
  if (effect && json_object_get_boolean_member_with_default(effect, "estimated", FALSE)) {
    char *share = row->pdata[row->len - 1];
    share[strspn(share, " ") - 1] = '~';
  }
}

static void
fill_output(Row *row, JsonObject *output)
{
  JsonObject *worst = json_object_has_member(output, "worst_channel")
                          ? json_object_get_object_member(output, "worst_channel")
                          : NULL;

  add_text(row, output, "name");
  add_number(row, output, "sqnr_db", 5, 1);
  add_number(row, output, "cosine_distance", 8, 6);
  add_number(row, output, "largest_error", 13, 4);
  add_number(row, worst, "index", 13, 0);
  add_number(row, worst, "sqnr_db", 8, 1);
  add_number(row, output, "channel_sqnr_db", 10, 1);
}

static void
print_table(JsonArray *items, void (*fill)(Row *, JsonObject *), const char *const *titles)
{
  g_autoptr(QcTable) table = qc_table_new();

  qc_table_add_row(table, titles);
  for (guint i = 0; i < json_array_get_length(items); i++) {
    g_autoptr(GPtrArray) row = g_ptr_array_new_null_terminated(0, g_free, TRUE);
    fill(row, json_array_get_object_element(items, i));
    qc_table_add_row(table, (const char *const *)row->pdata);
  }
  qc_table_print(table);
  qc_print("%s", "");
}

static void
print_culprit(JsonObject *layer, guint rank)
{
  JsonArray *options = json_object_get_array_member(layer, "options");
  JsonArray *gains = json_object_get_array_member(layer, "gains_db");

  qc_print("  %u. %s (%.0f%%): %s", rank, json_object_get_string_member(layer, "name"),
           json_object_get_double_member(layer, "share"),
           json_object_get_string_member(layer, "title"));
  qc_print("     %s", json_object_get_string_member(layer, "explanation"));
  for (guint i = 0; i < json_array_get_length(options); i++)
    qc_print("     %s %s (%+.1f dB)", i == 0 ? "Try" : " or",
             json_array_get_string_element(options, i), json_array_get_double_element(gains, i));
}

/* The verdict comes last, where it stays in sight. */
static void
print_text(const QcJob *job, JsonObject *report)
{
  JsonArray *worst = json_object_get_array_member(report, "worst");
  JsonArray *notes = json_object_get_array_member(report, "notes");

  qc_print("Analyzed %s on %s in %.1f s", json_object_get_string_member(report, "model"),
           job->device, job->seconds);
  qc_job_print_samples(job, json_object_get_int_member(report, "samples"));
  qc_job_print_preprocess(job);
  qc_print_field("SQNR", "in dB: accumulated, and of the layer alone on float inputs");
  qc_print_field(
      "Own effect",
      "the outputs' SQNR with only its weights or activations quantized, on %" G_GINT64_FORMAT
      " samples; ~ marks estimates",
      json_object_get_int_member(json_object_get_object_member(report, "effects"), "samples"));
  for (guint i = 0; i < job->written->len; i++)
    qc_print_field(i == 0 ? "Written" : "", "%s", (char *)job->written->pdata[i]);
  qc_print("%s", "");
  print_table(json_object_get_array_member(report, "layers"), fill_layer,
              (const char *[]){"Layer", " Max %", " Min %", "     Norm", "Quantized", "  Cosine",
                               "Normed", "Distance", " SQNR", "Alone", "Weights", "Activ.",
                               "Share %", NULL});
  print_table(json_object_get_array_member(report, "output_errors"), fill_output,
              (const char *[]){"Output", " SQNR", "  Cosine", "Largest error", "Worst channel",
                               "Its SQNR", "By channel", NULL});
  qc_print("%s. %s", json_object_get_string_member(report, "headline"),
           json_object_get_string_member(report, "summary"));
  for (guint i = 0; i < json_array_get_length(worst); i++)
    print_culprit(json_array_get_object_element(worst, i), i + 1);
  for (guint i = 0; i < json_array_get_length(notes); i++)
    qc_print("%s", json_array_get_string_element(notes, i));
}

static void
print_json(const QcJob *job, JsonObject *report)
{
  g_autoptr(JsonBuilder) json = qc_json_new_object();

  qc_job_describe(job, json);
  qc_json_add_members(json, report);
  qc_json_print(json);
}

static QcReport *
run_analysis(QcJob *job, QcModel *reference, QcModel *model, GError **error)
{
  const char *output = qc_options_get(job->options, "output");
  GstElement *sink = qc_job_add(job, "qanalyze", "reference", qc_model_get_name(reference), "model",
                                qc_model_get_name(model), output ? "location" : NULL, output);

  if (sink)
    g_object_set(sink, "reference-object", reference, "model-object", model, NULL);
  return qc_job_run(job, error) ? QC_REPORT(job->outcome) : NULL;
}

gboolean
qc_command_analyze(const QcOptions *options, QcModel *reference, GError **error)
{
  if (options->data->len < 2)
    return qc_misuse(error, "an argument is missing; usage: qcore analyze FLOAT QUANTIZED DATA");

  g_autoptr(GPtrArray) data = g_ptr_array_copy(options->data, NULL, NULL);
  g_autoptr(QcModel) model = qc_model_load(g_ptr_array_remove_index(data, 0), error);
  QcOptions rest = *options;
  rest.data = data;
  g_autoptr(QcJob) job = model ? qc_job_new_for_data(&rest, NULL, error) : NULL;
  QcReport *report = job ? run_analysis(job, reference, model, error) : NULL;
  g_autoptr(JsonObject) findings = report ? qc_json_parse(qc_report_to_json(report), error) : NULL;

  if (!findings)
    return FALSE;
  if (qc_options_get_flag(options, "json"))
    print_json(job, findings);
  else
    print_text(job, findings);
  return TRUE;
}
