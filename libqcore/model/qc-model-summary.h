#pragma once

#include "model/qc-model.h"

/* What qc_model_describe() gives, without its long lists of nodes, tensors, rules and steps. */
QC_PRIVATE_API char *qc_model_summarize(QcModel *self);
