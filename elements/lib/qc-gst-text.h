#pragma once

#include "base/qc-api.h"

G_BEGIN_DECLS

QC_API char *qc_gst_paths_join(const char *const *paths);
QC_API char **qc_gst_paths_split(const char *text);
QC_API char *qc_gst_printable(const char *text);

G_END_DECLS
