#pragma once

#include "model/qc-model.h"

/* What qc_model_describe() gives, without its long lists of nodes, tensors, rules and steps. */
QC_PRIVATE_API char *qc_model_summarize(QcModel *self);

/* What qc_session_describe() would give for a GPU backend that `cause` keeps from opening. NULL if
 * `backend` names no GPU backend. */
QC_PRIVATE_API char *qc_model_describe_without_device(QcModel *self, const char *backend,
                                                      const char *cause);
