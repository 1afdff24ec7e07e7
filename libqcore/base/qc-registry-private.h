#pragma once

#include "base/qc-registry.h"

/* Calls qc_registry_add() for all that the library itself brings. */
void qc_register_builtins(void);

/* Loads those in QCORE_PLUGIN_PATH, then those beside the library; of files with one name, only
 * the first. Returns a message for each that failed. */
GStrv qc_load_modules(void);

/* Fails while a module is registering that is too old to add a backend. */
gboolean qc_module_check_backend(GError **error);

/* As qc_registry_list(), without loading modules. */
GStrv qc_registry_list_loaded(GType base);
