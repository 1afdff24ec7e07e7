#pragma once

#include "model/qc-quantizer.h"

/* Makes high effort a quick trial, as QcRecoveryOptions describes. The set is borrowed. */
void qc_quantizer_limit_recovery(QcQuantizer *self, GHashTable *only_layers);

/* The model as a table of scales can carry it. A table alone needs the float model's own weights,
 * and so no gains. With a float model beside it, gains and bias correction reach even a target that
 * takes nothing but scales. Returns `model` itself if that is what it has, or if it was loaded.
 * `other_platform` is NULL to keep the model's. */
QcModel *qc_model_requantize_for_table(QcModel *model, gboolean with_float_model,
                                       const char *other_platform, GError **error);
