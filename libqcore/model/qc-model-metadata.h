#pragma once

#include "model/qc-model.h"

G_BEGIN_DECLS

/* What qc_tensor_decoder_new() takes, and the names of the classes with a newline between them. */
#define QC_METADATA_DECODER "qcore.decoder"
#define QC_METADATA_LABELS "qcore.labels"

QC_API const char *qc_model_get_metadata(QcModel *self, const char *key);
QC_API QcModel *qc_model_with_metadata(QcModel *self, const char *key, const char *value);

G_END_DECLS
