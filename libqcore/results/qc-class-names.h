#pragma once

#include "base/qc-api.h"

G_BEGIN_DECLS

QC_API char **qc_class_names_load(const char *path, GError **error);
QC_API char **qc_class_names_load_for(const char *path, guint n_classes, GError **error);

G_END_DECLS
