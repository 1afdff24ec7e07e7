/* What a loadable module defines. */
#pragma once

#include "base/qc-api.h"

G_BEGIN_DECLS

/* Called once, when a name is not found or a list is asked for. It should do no more than call
 * qc_registry_add(). The number changes whenever modules must be rebuilt. */
QC_API gboolean qc_module_register_v1(GError **error);

G_END_DECLS
