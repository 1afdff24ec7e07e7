#pragma once

#include "model/qc-model.h"

/* For a model whose file was temporary: one that messages call `name`, and that has no files. */
QC_PRIVATE_API QcModel *qc_model_with_name(QcModel *self, const char *name);
