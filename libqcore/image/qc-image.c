#include "image/qc-image-private.h"

#include "base/qc-error.h"

/**
 * QcImage:
 *
 * Immutable rows of packed 8-bit pixels.
 */
G_DEFINE_BOXED_TYPE(QcImage, qc_image, qc_image_ref, qc_image_unref)

static const QcPixelFormat formats[] = {
    {"RGB", 3, {0, 1, 2}},  {"BGR", 3, {2, 1, 0}},  {"RGBx", 4, {0, 1, 2}},  {"BGRx", 4, {2, 1, 0}},
    {"xRGB", 4, {1, 2, 3}}, {"xBGR", 4, {3, 2, 1}}, {"RGBA", 4, {0, 1, 2}},  {"BGRA", 4, {2, 1, 0}},
    {"ARGB", 4, {1, 2, 3}}, {"ABGR", 4, {3, 2, 1}}, {"GRAY8", 1, {0, 0, 0}},
};

gboolean
qc_image_check_size(gint64 width, gint64 height, GError **error)
{
  if (width < 1 || height < 1)
    return qc_fail(error, QC_ERROR_INVALID_DATA, "the image has no pixels");
  if (MAX(width, height) > QC_IMAGE_MAX_SIDE || width * height > QC_IMAGE_MAX_PIXELS)
    return qc_fail(error, QC_ERROR_LIMIT,
                   "the image is %" G_GINT64_FORMAT " by %" G_GINT64_FORMAT
                   " pixels; the limits are %d in all and %d on a side",
                   width, height, QC_IMAGE_MAX_PIXELS, QC_IMAGE_MAX_SIDE);
  return TRUE;
}

static gboolean
check_memory(const QcImage *self, GError **error)
{
  gsize row = (gsize)self->width * self->format->size, size = g_bytes_get_size(self->bytes);

  if (self->stride < row || size < row || (size - row) / self->stride < (gsize)self->height - 1)
    return qc_fail(error, QC_ERROR_INVALID_DATA,
                   "%zu bytes with a stride of %zu do not hold %d by %d %s pixels", size,
                   self->stride, self->width, self->height, self->format->name);
  return TRUE;
}

/**
 * qc_image_new:
 * @format: one of %QC_IMAGE_FORMATS; alpha is ignored
 * @width: pixels in a row
 * @height: the number of rows
 * @stride: bytes from one row to the next
 * @pixels: the rows, which are shared and not copied
 * @error: set when the format is unknown or @pixels is too short
 *
 * Returns: (transfer full): an image
 */
QcImage *
qc_image_new(const char *format, int width, int height, gsize stride, GBytes *pixels,
             GError **error)
{
  QcImage image = {.width = width,
                   .height = height,
                   .stride = stride,
                   .bytes = pixels,
                   .pixels = (guint8 *)g_bytes_get_data(pixels, NULL)};

  for (guint i = 0; i < G_N_ELEMENTS(formats); i++)
    if (g_strcmp0(format, formats[i].name) == 0)
      image.format = &formats[i];
  if (!image.format) {
    g_set_error(error, QC_ERROR, QC_ERROR_UNSUPPORTED, "the pixel format %s is not one of %s",
                format, QC_IMAGE_FORMATS);
    return NULL;
  }
  if (!qc_image_check_size(width, height, error) || !check_memory(&image, error))
    return NULL;
  g_bytes_ref(pixels);
  return g_atomic_rc_box_dup(sizeof image, &image);
}

QcImage *
qc_image_alloc(int width, int height, GError **error)
{
  if (!qc_image_check_size(width, height, error))
    return NULL;

  gsize stride = (3 * width + 3) / 4 * 4;
  guint8 *pixels = g_try_malloc(stride * height);
  if (!pixels) {
    g_set_error(error, G_FILE_ERROR, G_FILE_ERROR_NOMEM, "no memory for %d by %d pixels", width,
                height);
    return NULL;
  }
  for (int y = 1; y <= height; y++) /* the padding */
    memset(pixels + y * stride - 3, 0, 3);

  g_autoptr(GBytes) bytes = g_bytes_new_take(pixels, stride * height);
  return qc_image_new("RGB", width, height, stride, bytes, error);
}

QcImage *
qc_image_orient(QcImage *self, int orientation, GError **error)
{
  enum {
    TILE = 64
  }; /* columns at a time, so that a quarter turn reads from the cache */

  if (orientation < 2 || orientation > 8)
    return qc_image_ref(self);

  gboolean turned = orientation >= 5;
  gboolean from_right = orientation == 2 || orientation == 3 || orientation >= 7;
  gboolean from_bottom =
      orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  const guint8 *corner = qc_image_row(self, from_bottom ? self->height - 1 : 0) +
                         (from_right ? 3 * (self->width - 1) : 0);
  gssize across = from_right ? -3 : 3, down = (from_bottom ? -1 : 1) * (gssize)self->stride;
  gssize x_stride = turned ? down : across, y_stride = turned ? across : down;
  QcImage *upright = qc_image_alloc(turned ? self->height : self->width,
                                    turned ? self->width : self->height, error);

  for (int left = 0; upright && left < upright->width; left += TILE)
    for (int y = 0, right = MIN(left + TILE, upright->width); y < upright->height; y++) {
      guint8 *row = qc_image_row(upright, y);
      for (int x = left; x < right; x++)
        memcpy(row + 3 * x, corner + y * y_stride + x * x_stride, 3);
    }
  return upright;
}

/**
 * qc_image_ref:
 * @self: an image
 *
 * Returns: (transfer full): @self
 */
QcImage *
qc_image_ref(QcImage *self)
{
  return g_atomic_rc_box_acquire(self);
}

static void
clear_image(gpointer data)
{
  g_bytes_unref(((QcImage *)data)->bytes);
}

void
qc_image_unref(QcImage *self)
{
  g_atomic_rc_box_release_full(self, clear_image);
}

const char *
qc_image_get_format(const QcImage *self)
{
  return self->format->name;
}

int
qc_image_get_width(const QcImage *self)
{
  return self->width;
}

int
qc_image_get_height(const QcImage *self)
{
  return self->height;
}

gsize
qc_image_get_stride(const QcImage *self)
{
  return self->stride;
}

/**
 * qc_image_get_file_bits:
 * @self: an image
 *
 * Returns: the bits in each sample of the file that it was decoded from, or 8 if that is more. The
 * image holds only the highest 8.
 */
int
qc_image_get_file_bits(const QcImage *self)
{
  return MAX(self->file_bits, 8);
}

/**
 * qc_image_get_pixels:
 * @self: an image
 *
 * Returns: (transfer none): the rows, top first
 */
GBytes *
qc_image_get_pixels(const QcImage *self)
{
  return self->bytes;
}
