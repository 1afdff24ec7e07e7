/* Scales part of an RGB or grey image into one plane per channel. It keeps its weights and working
 * memory. */
#pragma once

#include "image/qc-image-private.h"
#include "image/qc-line-kernels.h"

typedef struct _QcResampler QcResampler;

/* With one channel the result is grey; with three it is red, green and blue. */
QcResampler *qc_resampler_new(QcImageFilter filter, int channels);
void qc_resampler_free(QcResampler *self);

/* The planes are valid until the next run. FALSE when memory runs out. */
gboolean qc_resampler_run(QcResampler *self, const QcImage *image, const QcResizeAxis *across,
                          const QcResizeAxis *down, QcLines planes[3]);
