/* The commands that need no pipeline: inspect and bench. */
#include "qc-commands.h"

#include "base/qc-error.h"
#include "model/qc-model-summary.h"
#include "model/qc-session.h"
#include "qc-console.h"

static const char *
text_of(JsonObject *object, const char *name)
{
  JsonNode *node = json_object_get_member(object, name);

  return node && json_node_get_value_type(node) == G_TYPE_STRING ? json_node_get_string(node) : "";
}

/* The elements of an array with `separator` between them. A size that is not fixed is "?". */
static char *
join(JsonObject *object, const char *name, const char *separator)
{
  JsonNode *node = json_object_get_member(object, name);
  if (!node || !JSON_NODE_HOLDS_ARRAY(node))
    return g_strdup(text_of(object, name));

  JsonArray *array = json_node_get_array(node);
  GString *text = g_string_new(NULL);
  for (guint i = 0; i < json_array_get_length(array); i++) {
    JsonNode *element = json_array_get_element(array, i);

    g_string_append(text, i > 0 ? separator : "");
    if (json_node_get_value_type(element) == G_TYPE_STRING)
      g_string_append(text, json_node_get_string(element));
    else if (JSON_NODE_HOLDS_VALUE(element) && json_node_get_int(element) >= 0)
      g_string_append_printf(text, "%" G_GINT64_FORMAT, json_node_get_int(element));
    else
      g_string_append_c(text, '?');
  }
  return g_string_free(text, FALSE);
}

static char *
describe_scale(JsonObject *tensor)
{
  if (json_object_has_member(tensor, "scale"))
    return g_strdup_printf("scale %.6g, zero point %d",
                           json_object_get_double_member(tensor, "scale"),
                           (int)json_object_get_int_member_with_default(tensor, "zero_point", 0));
  if (json_object_has_member(tensor, "scales"))
    return g_strdup_printf("%d scales", (int)json_object_get_int_member(tensor, "scales"));
  return g_strdup("");
}

static void
add_tensor(JsonArray *array, guint index, JsonNode *node, gpointer table)
{
  JsonObject *tensor = json_node_get_object(node);
  g_autofree char *shape = join(tensor, "shape", "x"), *scale = describe_scale(tensor);

  qc_table_add(
      table, text_of(tensor, "name"), text_of(tensor, "dtype"), shape, text_of(tensor, "layout"),
      json_object_get_boolean_member_with_default(tensor, "constant", FALSE) ? "constant" : "",
      scale);
}

static void
add_node(JsonArray *array, guint index, JsonNode *element, gpointer table)
{
  JsonObject *node = json_node_get_object(element);
  g_autofree char *outputs = join(node, "outputs", ", ");
  g_autofree char *arrow = g_strconcat("-> ", outputs, NULL);

  qc_table_add(table, text_of(node, "name"), text_of(node, "op"), text_of(node, "precision"),
               text_of(node, "kernel"), arrow);
}

static void
add_step(JsonArray *array, guint index, JsonNode *node, gpointer table)
{
  JsonObject *step = json_node_get_object(node);
  double ms = json_object_get_double_member(step, "ms");
  double macs = json_object_get_double_member(step, "macs");
  g_autofree char *time = g_strdup_printf("%8.3f ms", ms);
  g_autofree char *rate =
      macs > 0 && ms > 0 ? g_strdup_printf("%6.1f GMAC/s", macs / ms / 1e6) : g_strdup("");

  qc_table_add(table, text_of(step, "name"), text_of(step, "kind"), text_of(step, "precision"),
               text_of(step, "runs_on"), text_of(step, "kernel"), time, rate);
}

static void
add_cpu_step(JsonArray *array, guint index, JsonNode *node, gpointer table)
{
  JsonObject *step = json_node_get_object(node);

  qc_table_add(table, text_of(step, "name"), text_of(step, "op"), text_of(step, "kind"));
}

static char *
describe_operands(JsonObject *step, const char *name, const char *prefix)
{
  JsonArray *operands = json_object_get_array_member(step, name);
  GString *text = g_string_new(prefix);

  for (guint i = 0; i < json_array_get_length(operands); i++) {
    JsonObject *operand = json_array_get_object_element(operands, i);
    g_autofree char *shape = join(operand, "shape", "x");
    g_string_append_printf(text, "%s%s %s #%d", i > 0 ? ", " : "", text_of(operand, "dtype"), shape,
                           (int)json_object_get_int_member(operand, "buffer"));
  }
  return g_string_free(text, FALSE);
}

static void
add_plan_step(JsonArray *array, guint index, JsonNode *node, gpointer table)
{
  JsonObject *step = json_node_get_object(node);
  g_autofree char *inputs = describe_operands(step, "inputs", "");
  g_autofree char *outputs = describe_operands(step, "outputs", "-> ");

  qc_table_add(table, text_of(step, "kind"), text_of(step, "node"), inputs, outputs);
}

static void
add_rule(JsonArray *array, guint index, JsonNode *node, gpointer table)
{
  JsonObject *rule = json_node_get_object(node);

  qc_table_add(table, text_of(rule, "name"), text_of(rule, "subject"), text_of(rule, "summary"));
}

static void
print_section(JsonObject *object, const char *title, const char *name, JsonArrayForeach add_row)
{
  g_autoptr(QcTable) table = qc_table_new();

  json_array_foreach_element(json_object_get_array_member(object, name), add_row, table);
  qc_print("%s", "");
  qc_print("%s", title);
  qc_table_print(table);
}

static void
print_plan(JsonObject *plan)
{
  g_autofree char *size = g_format_size(json_object_get_int_member(plan, "arena_bytes"));
  g_autofree char *title = g_strdup_printf("Plan, with %s of activations; #N is a buffer", size);

  print_section(plan, title, "steps", add_plan_step);
}

static QcSession *
open_session(const QcOptions *options, QcModel *model, GError **error)
{
  double threads, batch_size = 1;

  if (!qc_options_get_number(options, "threads", &threads, error))
    return NULL;
  if (qc_options_get(options, "batch-size") &&
      !qc_options_get_number(options, "batch-size", &batch_size, error))
    return NULL;

  QcSession *session = qc_session_new(model, qc_options_get(options, "backend"), threads, error);
  if (session)
    qc_session_set_batch_size(session, batch_size);
  return session;
}

/* No device is opened unless one is asked about. Where steps would run is known without it. */
static char *
describe(const QcOptions *options, QcModel *model, GError **error)
{
  const char *backend = qc_options_get(options, "backend");

  if (!backend)
    return qc_model_describe(model, error);

  g_autoptr(GError) cause = NULL;
  g_autoptr(QcSession) session = open_session(options, model, &cause);
  if (session)
    return qc_session_describe(session, error);

  char *description = g_error_matches(cause, QC_ERROR, QC_ERROR_INVALID_OPTION)
                          ? NULL
                          : qc_model_describe_without_device(model, backend, cause->message);
  if (!description)
    g_propagate_error(error, g_steal_pointer(&cause));
  return description;
}

gboolean
qc_command_inspect(const QcOptions *options, QcModel *model, GError **error)
{
  g_autoptr(JsonObject) description = qc_json_parse(describe(options, model, error), error);

  if (!description)
    return FALSE;
  if (qc_options_get_flag(options, "json")) {
    qc_json_print_object(description);
    return TRUE;
  }

  const char *preprocess = text_of(description, "preprocess");
  qc_print("%s", options->model);
  qc_print_field("Opset", "%d", (int)json_object_get_int_member(description, "opset"));
  qc_print_layers(description);
  qc_print_field("Preprocessing", "%s", *preprocess ? preprocess : "none stored");
  if (qc_model_get_n_samples(model) > 0)
    qc_print_field("Calibration", "%" G_GUINT64_FORMAT " samples", qc_model_get_n_samples(model));
  if (json_object_has_member(description, "unsupported"))
    qc_print_field("Cannot run", "%s", text_of(description, "unsupported"));
  if (json_object_has_member(description, "device"))
    qc_print_field("Device", "%s", text_of(description, "device"));
  if (json_object_has_member(description, "cpu_steps"))
    print_section(description, "Steps on the CPU", "cpu_steps", add_cpu_step);
  print_section(description, "Inputs", "inputs", add_tensor);
  print_section(description, "Outputs", "outputs", add_tensor);
  print_section(description, "Nodes", "nodes", add_node);
  print_section(description, "Tensors", "tensors", add_tensor);
  if (json_object_has_member(description, "plan"))
    print_plan(json_object_get_object_member(description, "plan"));
  if (json_array_get_length(json_object_get_array_member(description, "rules")) > 0)
    print_section(description, "Rules that fired", "rules", add_rule);
  return TRUE;
}

gboolean
qc_command_bench(const QcOptions *options, QcModel *model, GError **error)
{
  gboolean profile = qc_options_get_flag(options, "profile");
  double runs;

  qc_options_get_number(options, "runs", &runs, NULL);
  g_autoptr(QcSession) session = open_session(options, model, error);
  g_autoptr(JsonObject) result =
      session ? qc_json_parse(qc_session_benchmark(session, runs, profile, error), error) : NULL;
  if (!result)
    return FALSE;
  if (qc_options_get_flag(options, "json")) {
    qc_json_print_object(result);
    return TRUE;
  }

  double median = json_object_get_double_member(result, "median_ms");
  double macs = json_object_get_double_member(result, "macs");
  qc_print("%s", options->model);
  qc_print_field("Device", "%s", text_of(result, "device"));
  qc_print_field("Threads", "%d", (int)json_object_get_int_member(result, "threads"));
  if (qc_options_get(options, "batch-size"))
    qc_print_field("Batch", "%d samples", (int)json_object_get_int_member(result, "batch_size"));
  qc_print_field("Latency", "%.3f ms, the median of %.0f runs (least %.3f, 90%% under %.3f)",
                 median, runs, json_object_get_double_member(result, "min_ms"),
                 json_object_get_double_member(result, "p90_ms"));
  if (macs > 0 && median > 0)
    qc_print_field("Work", "%.1f MMAC, at %.1f GMAC/s", macs / 1e6, macs / median / 1e6);
  if (profile)
    print_section(result, "Steps", "steps", add_step);
  return TRUE;
}
