#pragma once

#include "base/qc-api.h"

G_BEGIN_DECLS

/* The formats of qc_image_new(), under GStreamer's names and as a list for caps. */
#define QC_IMAGE_FORMATS "{ RGB, BGR, RGBx, BGRx, xRGB, xBGR, RGBA, BGRA, ARGB, ABGR, GRAY8 }"

/* Larger images are refused before any memory is taken for them. */
#define QC_IMAGE_MAX_PIXELS 268435456

#define QC_TYPE_IMAGE (qc_image_get_type())
typedef struct _QcImage QcImage;

QC_API GType qc_image_get_type(void);
QC_API QcImage *qc_image_new(const char *format, int width, int height, gsize stride,
                             GBytes *pixels, GError **error);

/* Gives RGB with GStreamer's default stride, so that a buffer can wrap the pixels. The error does
 * not name the file. */
QC_API QcImage *qc_image_decode(GBytes *encoded, gboolean autorotate, GError **error);

QC_API QcImage *qc_image_ref(QcImage *self);
QC_API void qc_image_unref(QcImage *self);
QC_API const char *qc_image_get_format(const QcImage *self);
QC_API int qc_image_get_width(const QcImage *self);
QC_API int qc_image_get_height(const QcImage *self);
QC_API gsize qc_image_get_stride(const QcImage *self);
QC_API int qc_image_get_file_bits(const QcImage *self);
QC_API GBytes *qc_image_get_pixels(const QcImage *self);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(QcImage, qc_image_unref)

G_END_DECLS
