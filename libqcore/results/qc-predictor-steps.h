/* qc_predictor_predict() in steps, for a caller that runs the session itself, as in batches. */
#pragma once

#include "results/qc-predictor.h"

/* `session` is that of another predictor of the same model. */
QC_PRIVATE_API QcPredictor *qc_predictor_new_sharing(QcModel *model,
                                                     const QcPreprocess *description,
                                                     QcTensorDecoder *decoder, QcSession *session,
                                                     GError **error);

/* What makes the session's input. */
QC_PRIVATE_API QcPreprocessor *qc_predictor_get_preprocessor(QcPredictor *self);

QC_PRIVATE_API QcResults *qc_predictor_decode(QcPredictor *self, const GPtrArray *outputs,
                                              const QcImageMapping *mapping,
                                              const QcDetectionLimits *limits, guint max_results,
                                              GError **error);
