/* qc_predictor_predict() in steps, for a caller that runs the session itself, as in batches. */
#pragma once

#include "results/qc-predictor.h"

/* `session` is that of another predictor of the same model. */
QC_PRIVATE_API QcPredictor *qc_predictor_new_sharing(QcModel *model,
                                                     const QcPreprocess *description,
                                                     QcTensorDecoder *decoder, QcSession *session,
                                                     GError **error);

/* The session's input. `region` is NULL, or overlaps the image. The caller frees `*mapping`. */
QC_PRIVATE_API QcTensor *qc_predictor_preprocess(QcPredictor *self, const QcImage *image,
                                                 const QcBox *region, QcImageMapping **mapping,
                                                 GError **error);

QC_PRIVATE_API QcResults *qc_predictor_decode(QcPredictor *self, const GPtrArray *outputs,
                                              const QcImageMapping *mapping,
                                              const QcDetectionLimits *limits, guint max_results,
                                              GError **error);
