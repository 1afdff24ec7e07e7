#pragma once

#include "image/qc-preprocessor.h"
#include "model/qc-model.h"
#include "results/qc-prediction.h"

typedef struct {
  GArray *predictions; /* QcPrediction, with boxes in pixels of the model's input */
  int n_classes;
  gboolean has_background; /* class 0, which is never reported */
  const char *warning;
} QcDecoded;

/* qc-decoders.c: QC_DECODER_AUTO where the outputs do not show what they are. */
QcDecoder qc_choose_decoder(QcModel *model, const GPtrArray *outputs, int width, int height);
char *qc_describe_outputs(const GPtrArray *outputs);

/* qc-decoders.c: appends to `decoded->predictions`. `width` and `height` are the input's. */
gboolean qc_decode_outputs(QcModel *model, const GPtrArray *outputs, QcDecoder decoder, int width,
                           int height, double min_confidence, QcDecoded *decoded, GError **error);

/* qc-prediction.c: sorts by confidence, and drops what overlaps a better box of its class. */
void qc_suppress_overlaps(GArray *predictions, double max_overlap);

/* qc-quantized-input.c: where `model` starts by quantizing its input, a model that takes the codes,
 * which `preprocessor` then writes. Otherwise `model`. Either is a new reference. */
QcModel *qc_model_take_codes_from(QcModel *model, QcPreprocessor *preprocessor);
