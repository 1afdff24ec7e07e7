#pragma once

#include "base/qc-api.h"

G_BEGIN_DECLS

QC_API char *qc_analyze_dumps(const char *scale_file, const char *normal_output,
                              const char *quant_output, GError **error);

G_END_DECLS
