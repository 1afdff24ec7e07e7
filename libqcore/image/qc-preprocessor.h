#pragma once

#include "image/qc-image.h"
#include "image/qc-preprocess.h"

G_BEGIN_DECLS

#define QC_TYPE_PREPROCESSOR (qc_preprocessor_get_type())
QC_API
G_DECLARE_FINAL_TYPE(QcPreprocessor, qc_preprocessor, QC, PREPROCESSOR, GObject)

/* `description` comes from qc_preprocess_resolve(). */
QC_API QcPreprocessor *qc_preprocessor_new(const QcPreprocess *description, GError **error);

QC_API void qc_preprocessor_set_pixel_aspect_ratio(QcPreprocessor *self, int numerator,
                                                   int denominator);

/* The type and shape of the sample that an image of this size gives. */
QC_API QcTensorInfo *qc_preprocessor_describe(QcPreprocessor *self, int width, int height,
                                              GError **error);

QC_API QcTensor *qc_preprocessor_run(QcPreprocessor *self, const QcImage *image, GError **error);
QC_API gboolean qc_preprocessor_run_into(QcPreprocessor *self, const QcImage *image,
                                         gpointer sample, gsize size, GError **error);

G_END_DECLS
