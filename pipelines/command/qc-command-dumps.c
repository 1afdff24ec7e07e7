#include "qc-commands.h"

#include "analyze/qc-dumps.h"
#include "qc-console.h"

/* The lines of MNN's analyzeQuantErrors.py. */
static void
print_tensor(JsonObject *tensor)
{
  static const struct {
    const char *title, *key;
    int decimals;
    const char *unit;
  } lines[] = {
      {"max rate", "max_rate", 6, "%"},
      {"min rate", "min_rate", 6, "%"},
      {"norm of normal", "float_norm", 6, ""},
      {"norm of quant", "quantized_norm", 6, ""},
      {"cos distance", "cosine_distance", 8, ""},
      {"normalized distance", "normalized_distance", 8, ""},
      {"distance", "distance", 8, ""},
  };

  qc_print("%s", json_object_get_string_member(tensor, "name"));
  for (guint i = 0; i < G_N_ELEMENTS(lines); i++)
    qc_print("%s: %.*f%s", lines[i].title, lines[i].decimals,
             json_object_get_double_member(tensor, lines[i].key), lines[i].unit);
  qc_print("%s", "");
}

gboolean
qc_command_analyze_dumps(const QcOptions *options, QcModel *model, GError **error)
{
  static const char *const names[] = {"scale-file", "normal-output", "quant-output"};
  const char *paths[G_N_ELEMENTS(names)];

  for (guint i = 0; i < G_N_ELEMENTS(names); i++) {
    paths[i] = qc_options_get(options, names[i]);
    if (!paths[i] || !*paths[i])
      return qc_misuse(error, "-%c (--%s) is missing; see 'qcore analyze-dumps --help'",
                       names[i][0], names[i]);
  }

  g_autoptr(JsonObject) result =
      qc_json_parse(qc_analyze_dumps(paths[0], paths[1], paths[2], error), error);
  if (!result)
    return FALSE;

  JsonArray *tensors = json_object_get_array_member(result, "tensors");
  JsonArray *warnings = json_object_get_array_member(result, "warnings");
  for (guint i = 0; i < json_array_get_length(warnings); i++)
    qc_print_problem("warning", json_array_get_string_element(warnings, i));
  if (qc_options_get_flag(options, "json"))
    qc_json_print_object(result);
  else
    for (guint i = 0; i < json_array_get_length(tensors); i++)
      print_tensor(json_array_get_object_element(tensors, i));
  return TRUE;
}
