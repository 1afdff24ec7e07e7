/* A sample of YUV video whose bytes are not made yet, so that a GPU can make them from the frame.
 * It is for a session only, which makes them on the processor wherever the device does not. */
#pragma once

#include "image/qc-model-input.h"
#include "image/qc-yuv-plan.h"

/* All that goes into the sample. Its pixels are counted as the frame stores them. */
typedef struct {
  const QcYuvFrame *frame;
  const QcYuvPlan *plan;
  int width, height; /* of the sample */
  int left, top;     /* of the scaled frame in it; the rest has the level `pad` */
  int pad, n_channels;
  gboolean bgr;
  const guint8 (*tables)[256]; /* by the sample's channel: the byte of each level */
  QcPixelSteps steps;
  gssize channel_step;
} QcFrameRecipe;

/* As qc_preprocessor_run_on_area(), but a sample of bytes from a YUV image is left pending. It must
 * have run before the preprocessor is used again. */
QC_PRIVATE_API QcTensor *qc_preprocessor_defer(QcPreprocessor *self, const QcImage *image,
                                               QcImageArea area, QcImageMapping **mapping,
                                               GError **error);

/* NULL unless the sample is pending. */
QC_PRIVATE_API const QcFrameRecipe *qc_sample_get_recipe(const QcTensor *sample);
/* Makes the bytes of a pending sample, and leaves any other as it is. */
gboolean qc_sample_finish(QcTensor *sample, GError **error);

/* From qc-preprocessor.c: FALSE if there can be no recipe for the image. */
gboolean qc_preprocessor_find_recipe(QcPreprocessor *self, const QcImage *image,
                                     QcFrameRecipe *recipe);
/* Likewise: a sample of the right type and shape, with any contents. */
QcTensor *qc_preprocessor_new_sample(QcPreprocessor *self, const QcImage *image, GError **error);
/* Likewise: the mapping that qc_preprocessor_run_on_area() gives. */
QcImageMapping *qc_preprocessor_map_area(QcPreprocessor *self, const QcImage *image,
                                         QcImageArea area, GError **error);
