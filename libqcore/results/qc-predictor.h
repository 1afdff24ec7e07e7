#pragma once

#include "image/qc-image.h"
#include "model/qc-session.h"
#include "results/qc-prediction.h"
#include "results/qc-tensor-decoder.h"

G_BEGIN_DECLS

#define QC_TYPE_PREDICTOR (qc_predictor_get_type())
QC_API
G_DECLARE_FINAL_TYPE(QcPredictor, qc_predictor, QC, PREDICTOR, GObject)

/* `description` comes from qc_preprocess_resolve(). */
QC_API QcPredictor *qc_predictor_new(QcModel *model, const QcPreprocess *description,
                                     QcDecoder decoder, const char *backend, guint threads,
                                     GError **error);

QC_API QcPredictor *qc_predictor_new_with_decoder(QcModel *model, const QcPreprocess *description,
                                                  QcTensorDecoder *decoder, const char *backend,
                                                  guint threads, GError **error);

/* One name on each line. A detector's background class may be left out. */
QC_API gboolean qc_predictor_load_labels(QcPredictor *self, const char *path, GError **error);

/* Makes the plan and checks the outputs, on a blank image. The size counts only where the model
 * leaves it free; nothing is done if it is then 0. */
QC_API gboolean qc_predictor_warm_up(QcPredictor *self, int width, int height, GError **error);

QC_API QcResults *qc_predictor_predict(QcPredictor *self, const QcImage *image, const QcBox *region,
                                       const QcDetectionLimits *limits, guint max_results,
                                       GError **error);
QC_API GArray *qc_predictor_run(QcPredictor *self, const QcImage *image, const QcBox *region,
                                const QcDetectionLimits *limits, GError **error);

QC_API char *qc_predictor_take_warning(QcPredictor *self);
QC_API void qc_predictor_set_pixel_aspect_ratio(QcPredictor *self, int numerator, int denominator);
QC_API QcTensorDecoder *qc_predictor_get_decoder(QcPredictor *self);
QC_API QcSession *qc_predictor_get_session(QcPredictor *self);
/* Whether pixels go straight to the model's quantized input. */
QC_API gboolean qc_predictor_feeds_codes(QcPredictor *self);

G_END_DECLS
