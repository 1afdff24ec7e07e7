#pragma once

#include "image/qc-video-image.h"

#define QC_IMAGE_MAX_SIDE 65535

typedef struct {
  const char *name;
  int size;       /* bytes per pixel */
  int offsets[3]; /* of red, green and blue */
} QcPixelFormat;

struct _QcImage {
  const QcPixelFormat *format;
  int width, height;
  gsize stride;
  GBytes *bytes;
  guint8 *pixels; /* written only by whoever allocated the image */
  int file_bits;  /* of each sample in the file that it was decoded from, where that is over 8 */

  QcYuvFrame yuv; /* in place of `stride` and `pixels` */
  int left, top;  /* of the image in that frame */
};

static inline gboolean
qc_image_is_yuv(const QcImage *self)
{
  return self->yuv.depth > 0;
}

gboolean qc_image_check_size(gint64 width, gint64 height, GError **error);

/* RGB with rows padded to four bytes. The pixels are left for the caller to fill. */
QcImage *qc_image_alloc(int width, int height, GError **error);

/* Turns an RGB image upright, given its EXIF orientation. */
QcImage *qc_image_orient(QcImage *self, int orientation, GError **error);

static inline guint8 *
qc_image_row(const QcImage *self, int y)
{
  return self->pixels + y * self->stride;
}
