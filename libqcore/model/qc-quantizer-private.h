#pragma once

#include "model/qc-quantizer.h"

/* Makes high effort a quick trial, as QcRecoveryOptions describes. The set is borrowed. */
void qc_quantizer_limit_recovery(QcQuantizer *self, GHashTable *only_layers);
