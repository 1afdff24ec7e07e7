/* The names that options take, those of modules included. */
#include "qc-commands.h"

#include "qc-console.h"
#include "qcore.h"
#include "runtime/qc-backend.h"

static void
set_names(JsonObject *report, const char *member, GStrv names)
{
  JsonArray *array = json_array_new();

  for (char **name = names; *name; name++) {
    g_autofree char *valid = g_utf8_make_valid(*name, -1);
    json_array_add_string_element(array, valid);
  }
  json_object_set_array_member(report, member, array);
}

gboolean
qc_command_list(const QcOptions *options, QcModel *model, GError **error)
{
  const struct {
    const char *title, *member;
    GType base;
  } kinds[] = {
      {"Platforms", "platforms", QC_TYPE_PLATFORM}, {"Methods", "methods", QC_TYPE_OBSERVER},
      {"Formats", "formats", QC_TYPE_EXPORTER},     {"Importers", "importers", QC_TYPE_IMPORTER},
      {"Backends", "backends", QC_TYPE_BACKEND},
  };
  gboolean as_json = qc_options_get_flag(options, "json");
  g_autoptr(JsonObject) report = json_object_new();
  g_auto(GStrv) failures = qc_registry_list_failures();

  for (gsize i = 0; i < G_N_ELEMENTS(kinds); i++) {
    g_auto(GStrv) names = qc_registry_list(kinds[i].base);
    g_autofree char *line = g_strjoinv(", ", names);
    set_names(report, kinds[i].member, names);
    if (!as_json)
      qc_print("%-10s %s", kinds[i].title, line);
  }
  for (char **failure = failures; *failure; failure++)
    qc_print_problem("warning", *failure);
  set_names(report, "warnings", failures);
  if (as_json)
    qc_json_print(report);
  return TRUE;
}
