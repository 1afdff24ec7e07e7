/* Images that show a video frame where it lies, with no conversion. */
#pragma once

#include "image/qc-image.h"
#include "image/qc-yuv.h"

/* How chroma is sampled along one axis. */
typedef struct {
  int factor;       /* pixels for each sample */
  gboolean cosited; /* a sample lies on the first of its pixels, and not amid them */
} QcSubsampling;

typedef struct {
  const guint8 *data;
  gsize stride, size; /* in bytes */
} QcYuvPlane;

/* Sample i of a row is the plane's byte or word at `offset + i * step`. */
typedef struct {
  int plane, offset, step;
} QcYuvComponent;

typedef struct {
  QcYuvPlane planes[3];
  QcYuvComponent components[3]; /* Y, U and V */
  QcSubsampling across, down;   /* `down.factor` is 1 if luma and chroma share a plane */
  int depth;                    /* bits in a sample; more than 8 take a 16-bit word */
  int unused_high_bits;         /* of such a word */
  QcYuvCoding coding;
} QcYuvFrame;

/* `owner` keeps the planes alive. The image is good only for preprocessing. */
QC_PRIVATE_API QcImage *qc_image_new_yuv(const QcYuvFrame *frame, int width, int height,
                                         GBytes *owner, GError **error);

typedef struct {
  int left, top, width, height;
} QcImageArea;

/* Shares the pixels of a part of the image, which must lie inside it. */
QC_PRIVATE_API QcImage *qc_image_crop(const QcImage *self, QcImageArea area);
