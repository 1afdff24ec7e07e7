/* Finds and loads modules. They are never unloaded, since their types are static. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <gmodule.h>

#include "base/qc-error.h"
#include "base/qc-registry-private.h"

#define QC_MODULE_LOADER
#include "base/qc-module.h"

#define ENTRY "qc_module_register_v1"

/* Whether the module that is registering was built for 0.1.0, which stated no number. The
 * registry's lock guards it. */
static gboolean is_unnumbered;

gboolean
qc_module_check_backend(GError **error)
{
  if (is_unnumbered)
    return qc_fail(error, QC_ERROR_MISMATCH,
                   "its backend was built for qcore 0.1.0, whose plans differ; rebuild it");
  return TRUE;
}

static gboolean
load(const char *path, GError **error)
{
  GModule *module = g_module_open_full(path, G_MODULE_BIND_LOCAL, error);
  gboolean (*entry)(GError * *error);

  if (!module)
    return FALSE;
  g_module_make_resident(module);
  if (!g_module_symbol(module, ENTRY, (gpointer *)&entry))
    return qc_fail(error, QC_ERROR_MISMATCH,
                   "it lacks " ENTRY "(), so it is not a module for this version of qcore");

  const guint *abi = NULL;
  g_module_symbol(module, "qc_module_abi", (gpointer *)&abi);
  if (abi && *abi != QC_MODULE_ABI)
    return qc_fail(error, QC_ERROR_MISMATCH,
                   "it was built for module ABI %u, and this qcore has %d; rebuild it", *abi,
                   QC_MODULE_ABI);
  is_unnumbered = !abi;
  gboolean registered = entry(error);
  is_unnumbered = FALSE;
  return registered;
}

static void
load_folder(const char *folder, GHashTable *seen, GStrvBuilder *failures)
{
  g_autoptr(GDir) dir = g_dir_open(folder, 0, NULL);
  g_autoptr(GList) fresh = NULL;

  for (const char *name; dir && (name = g_dir_read_name(dir));) {
    if (g_str_has_suffix(name, "." G_MODULE_SUFFIX) && !g_hash_table_contains(seen, name)) {
      fresh = g_list_insert_sorted(fresh, g_strdup(name), (GCompareFunc)strcmp);
    }
  }
  for (const GList *name = fresh; name; name = name->next) {
    g_autofree char *path = g_build_filename(folder, name->data, NULL);
    g_autoptr(GError) error = NULL;
    g_hash_table_add(seen, name->data);
    if (!load(path, &error)) {
      g_autofree char *failure = g_strdup_printf("module %s did not load: %s", path,
                                                 error ? error->message : "it gave no reason");
      g_strv_builder_add(failures, failure);
    }
  }
}

GStrv
qc_load_modules(void)
{
  static const char in_this_library;
  const char *search_path = g_getenv("QCORE_PLUGIN_PATH");
  g_auto(GStrv) folders = g_strsplit(search_path ? search_path : "", G_SEARCHPATH_SEPARATOR_S, -1);
  g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
  g_autoptr(GStrvBuilder) failures = g_strv_builder_new();
  Dl_info library;

  for (char **folder = folders; *folder; folder++)
    load_folder(*folder, seen, failures);
  if (dladdr(&in_this_library, &library)) {
    g_autofree char *beside = g_path_get_dirname(library.dli_fname);
    g_autofree char *folder = g_build_filename(beside, QC_MODULE_FOLDER, NULL);
    load_folder(folder, seen, failures);
  }
  return g_strv_builder_end(failures);
}
