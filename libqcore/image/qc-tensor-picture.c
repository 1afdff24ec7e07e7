#include "image/qc-tensor-picture.h"

#include "base/qc-error.h"
#include "graph/ops/qc-array.h"
#include "image/qc-image-private.h"

#include <math.h>

static gboolean
can_be_channels(gint64 size)
{
  return size == 1 || size == 3;
}

gboolean
qc_tensor_find_picture(const QcTensor *tensor, QcPictureShape *shape, GError **error)
{
  const QcShape *whole = qc_tensor_shape(tensor);
  const gint64 *dims = whole->dims;
  int rank = whole->rank;

  for (; rank > 2 && dims[0] == 1; rank--)
    dims++;

  gboolean channels_first = rank == 3 && can_be_channels(dims[0]);
  gboolean channels_last = rank == 3 && !channels_first && can_be_channels(dims[2]);
  if (rank != 2 && !channels_first && !channels_last) {
    g_autofree char *text = qc_shape_to_string(whole);
    return qc_fail(error, QC_ERROR_UNSUPPORTED,
                   "a tensor of %s is not one picture with 1 or 3 channels", text);
  }

  const gint64 *size = channels_first ? dims + 1 : dims;
  if (!qc_image_check_size(size[1], size[0], error))
    return FALSE;
  *shape = (QcPictureShape){
      .width = size[1], .height = size[0], .channels = 1, .channels_last = channels_last};
  if (rank == 3)
    shape->channels = dims[channels_last ? 2 : 0];
  return TRUE;
}

static QcPictureLevels
complete_levels(QcPictureLevels levels, QcDType dtype)
{
  if (levels.black != levels.white)
    return levels;
  levels.black = dtype == QC_DTYPE_INT8 ? -128 : 0;
  levels.white = qc_dtype_is_float(dtype) || dtype == QC_DTYPE_BOOL ? 1 : levels.black + 255;
  return levels;
}

/* NaN becomes black. */
static inline guint8
to_pixel(float level)
{
  return level > 0 ? (guint8)lrintf(MIN(level, 255)) : 0;
}

void
qc_tensor_write_pixels(const QcTensor *tensor, const QcPictureShape *shape, QcPictureLevels levels,
                       guint8 *pixels, gsize stride)
{
  QcArray array = qc_tensor_array(tensor);
  gint64 width = shape->width, channels = shape->channels;
  g_autofree float *row = g_new(float, width *channels);

  levels = complete_levels(levels, array.dtype);
  float black = (float)levels.black, scale = (float)(255 / (levels.white - levels.black));
  gint64 planes = shape->channels_last ? 1 : channels, plane_width = width * channels / planes;
  gint64 pixel_stride = shape->channels_last ? channels : 1;
  gint64 channel_stride = shape->channels_last ? 1 : width;
  for (gint64 y = 0; y < shape->height; y++) {
    for (gint64 plane = 0; plane < planes; plane++)
      qc_convert(row + plane * plane_width, QC_DTYPE_FLOAT32,
                 qc_array_at(&array, (plane * shape->height + y) * plane_width), array.dtype,
                 plane_width);
    for (gint64 channel = 0; channel < channels; channel++) {
      const float *source = row + (levels.bgr ? channels - 1 - channel : channel) * channel_stride;
      for (gint64 x = 0; x < width; x++)
        pixels[y * stride + x * channels + channel] =
            to_pixel((source[x * pixel_stride] - black) * scale);
    }
  }
}
