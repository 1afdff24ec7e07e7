/* What a loadable module defines. */
#pragma once

#include "base/qc-api.h"

G_BEGIN_DECLS

/* Goes up whenever a structure in the module headers changes so that modules must be rebuilt. */
#define QC_MODULE_ABI 2

/* A module that includes this header carries the number, and the loader refuses another one. */
QC_API extern const guint qc_module_abi;
#ifndef QC_MODULE_LOADER
__attribute__((weak)) const guint qc_module_abi = QC_MODULE_ABI;
#endif

/* Called once, when a name is not found or a list is asked for. It should do no more than call
 * qc_registry_add(). */
QC_API gboolean qc_module_register_v1(GError **error);

G_END_DECLS
