/* Where an image goes in a sample: stretched, cropped or letterboxed. */
#pragma once

#include "image/qc-orientation.h"
#include "image/qc-taps.h"

typedef struct {
  QcImageFit fit;
  int width, height; /* of the sample; 0 where the image decides */
  int crop_from;
  double pixel_aspect; /* a stored pixel's width over its height */
  QcOrientation orientation;
} QcFitting;

/* Along one axis of the image as it is stored. The sample is made upright only as it is written. */
typedef struct {
  QcResizeAxis axis;
  int margin, size;
} QcPlacement;

gboolean qc_fitting_place(const QcFitting *self, int width, int height, QcPlacement *x,
                          QcPlacement *y, GError **error);
