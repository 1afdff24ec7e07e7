#pragma once

#include "base/qc-api.h"

G_BEGIN_DECLS

QC_API gboolean qc_registry_add(const char *name, GType type, GError **error);
QC_API GObject *qc_registry_create(GType base, const char *name, GError **error);
QC_API GStrv qc_registry_list(GType base);
QC_API GStrv qc_registry_list_failures(void);

G_END_DECLS
