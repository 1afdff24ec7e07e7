/* Scales part of a YUV image into one plane per channel. It keeps its weights and working memory.
 */
#pragma once

#include "image/qc-lines.h"
#include "image/qc-yuv-plan.h"

typedef struct _QcYuvScaler QcYuvScaler;

/* With one channel the result is grey; with three it is red, green and blue. */
QcYuvScaler *qc_yuv_scaler_new(QcImageFilter filter, int channels);
void qc_yuv_scaler_free(QcYuvScaler *self);

/* What a run would follow. It is valid until the next plan or run. NULL when memory runs out. */
const QcYuvPlan *qc_yuv_scaler_plan(QcYuvScaler *self, const QcImage *image,
                                    const QcResizeAxis *across, const QcResizeAxis *down);

/* The planes are valid until the next run. FALSE when memory runs out. */
gboolean qc_yuv_scaler_run(QcYuvScaler *self, const QcImage *image, const QcResizeAxis *across,
                           const QcResizeAxis *down, QcLines planes[3]);
