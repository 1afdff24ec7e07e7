#pragma once

#include "image/qc-preprocessor.h"
#include "model/qc-model.h"

/* Where `model` starts by quantizing its input: a model that takes the quantized values, which
 * `preprocessor` then writes. Otherwise `model`. Either is a new reference. */
QcModel *qc_model_with_quantized_input(QcModel *model, QcPreprocessor *preprocessor);
