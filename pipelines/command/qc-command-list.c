/* The names that options take, those of modules included. */
#include "qc-commands.h"

#include "qc-console.h"
#include "qcore.h"
#include "runtime/qc-backend.h"

static void
set_names(JsonBuilder *json, const char *member, GStrv names)
{
  qc_json_begin_array(json, member);
  for (char **name = names; *name; name++)
    qc_json_add_text(json, *name);
  json_builder_end_array(json);
}

gboolean
qc_command_list(const QcOptions *options, QcModel *model, GError **error)
{
  const struct {
    const char *title, *member;
    GType base;
  } kinds[] = {
      {"Platforms", "platforms", QC_TYPE_PLATFORM},
      {"Methods", "methods", QC_TYPE_OBSERVER},
      {"Formats", "formats", QC_TYPE_EXPORTER},
      {"Importers", "importers", QC_TYPE_IMPORTER},
      {"Backends", "backends", QC_TYPE_BACKEND},
      {"Decoders", "decoders", QC_TYPE_TENSOR_DECODER},
  };
  gboolean as_json = qc_options_get_flag(options, "json");
  g_autoptr(JsonBuilder) report = qc_json_new_object();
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
