/* The names by which GStreamer's tensor decoders know a model's outputs. */
#pragma once

#include "model/qc-model.h"

typedef struct {
  const char *group;
  const char *id; /* the output's own name, if no decoder knows it */
  gboolean column_major;
} QcTensorId;

/* `decoder` is the name of qcore's decoder for the model. */
QC_PRIVATE_API QcTensorId qc_model_find_tensor_id(QcModel *model, const char *decoder,
                                                  guint output);
