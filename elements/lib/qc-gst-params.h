#pragma once

#include "base/qc-api.h"

G_BEGIN_DECLS

QC_API GPtrArray *qc_gst_params_new_preprocess(void);
QC_API GPtrArray *qc_gst_params_new_quantizer(void);

G_END_DECLS
