#include "image/qc-image-private.h"

#include "base/qc-error.h"

static gboolean
check_component(const QcYuvFrame *frame, int index, int width, int height, GError **error)
{
  const QcYuvComponent *component = &frame->components[index];
  const QcYuvPlane *plane = &frame->planes[component->plane];
  gsize last_column = (width - 1) / (index > 0 ? frame->across.factor : 1);
  gsize last_row = (height - 1) / (index > 0 ? frame->down.factor : 1);
  gsize row = (component->offset + last_column * component->step + 1) * (frame->depth > 8 ? 2 : 1);

  if (plane->stride < row || plane->size < row || (plane->size - row) / plane->stride < last_row)
    return qc_fail(error, QC_ERROR_INVALID_DATA,
                   "%zu bytes with a stride of %zu do not hold the %c of %d by %d pixels",
                   plane->size, plane->stride, "YUV"[index], width, height);
  return TRUE;
}

QcImage *
qc_image_new_yuv(const QcYuvFrame *frame, int width, int height, GBytes *owner, GError **error)
{
  static const QcPixelFormat format = {.name = "YUV"};

  if (!qc_image_check_size(width, height, error))
    return NULL;
  for (int i = 0; i < 3; i++)
    if (!check_component(frame, i, width, height, error))
      return NULL;

  QcImage image = {.format = &format,
                   .width = width,
                   .height = height,
                   .bytes = g_bytes_ref(owner),
                   .yuv = *frame};
  return g_atomic_rc_box_dup(sizeof image, &image);
}

QcImage *
qc_image_crop(const QcImage *self, QcImageArea area)
{
  QcImage part = *self;

  if (qc_image_is_yuv(self)) {
    part.left += area.left;
    part.top += area.top;
  } else {
    part.pixels = qc_image_row(self, area.top) + (gsize)area.left * self->format->size;
  }
  part.width = area.width;
  part.height = area.height;
  g_bytes_ref(part.bytes);
  return g_atomic_rc_box_dup(sizeof part, &part);
}
