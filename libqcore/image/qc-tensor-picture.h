/* A tensor that holds a picture, as enhancement and matting networks give it. */
#pragma once

#include "base/qc-tensor.h"

typedef struct {
  int width, height, channels;
  gboolean channels_last;
} QcPictureShape;

/* How values become pixels. */
typedef struct {
  double black, white; /* if equal, 0 and 1 for floats, and otherwise the range of 8 bits */
  gboolean bgr;        /* blue comes first in the tensor */
} QcPictureLevels;

/* Takes HxW, CxHxW and HxWxC, with 1 or 3 channels and any outer axes of 1. */
QC_PRIVATE_API gboolean qc_tensor_find_picture(const QcTensor *tensor, QcPictureShape *shape,
                                               GError **error);

/* Writes RGB, or grey for one channel. */
QC_PRIVATE_API void qc_tensor_write_pixels(const QcTensor *tensor, const QcPictureShape *shape,
                                           QcPictureLevels levels, guint8 *pixels, gsize stride);
