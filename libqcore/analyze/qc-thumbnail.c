/* What the model saw, as a picture for the report. */
#include "analyze/qc-task-error.h"
#include "image/qc-preprocess-private.h"
#include "image/qc-tensor-picture.h"
#include "results/qc-scores.h"

#include <gdk-pixbuf/gdk-pixbuf.h>
#include <math.h>

#define LONGEST_SIDE 480

void
qc_get_class_colour(int class_id, guint8 rgb[3])
{
  /* The golden angle keeps neighbouring classes' hues apart. */
  double hue = 2.39996 * class_id;

  for (int i = 0; i < 3; i++)
    rgb[i] = (guint8)(155 + 100 * cos(hue + 2 * G_PI * i / 3));
}

/* Undoes the preprocessing. Where that is unknown, the values are stretched from black to white. */
static void
find_normalization(const QcTensor *tensor, const QcPreprocess *preprocess, float *mean, float *std)
{
  double low = INFINITY, high = -INFINITY;

  if (preprocess && preprocess->values[QC_SETTING_STD].set) {
    memcpy(mean, preprocess->values[QC_SETTING_MEAN].per_channel, 3 * sizeof *mean);
    memcpy(std, preprocess->values[QC_SETTING_STD].per_channel, 3 * sizeof *std);
    return;
  }
  for (gint64 i = 0, count = qc_shape_count(qc_tensor_shape(tensor)); i < count; i++) {
    low = fmin(low, qc_tensor_value_at(tensor, i));
    high = fmax(high, qc_tensor_value_at(tensor, i));
  }
  for (int channel = 0; channel < 3; channel++) {
    std[channel] = high > low ? (float)(255 / (high - low)) : 0;
    mean[channel] = (float)-low * std[channel];
  }
}

static guint8 *
pixel_at(GdkPixbuf *picture, int x, int y)
{
  return gdk_pixbuf_get_pixels(picture) + (gsize)y * gdk_pixbuf_get_rowstride(picture) +
         3 * (gsize)x;
}

static void
draw_tensor(GdkPixbuf *picture, const QcTensor *tensor, const QcPictureShape *shape,
            const QcPreprocess *preprocess)
{
  int width = gdk_pixbuf_get_width(picture), height = gdk_pixbuf_get_height(picture);
  gboolean bgr = preprocess && preprocess->values[QC_SETTING_BGR].number;
  gint64 pixel_stride = shape->channels_last ? shape->channels : 1;
  gint64 channel_stride = shape->channels_last ? 1 : (gint64)shape->width * shape->height;
  float mean[3], std[3];

  find_normalization(tensor, preprocess, mean, std);
  for (int y = 0; y < height; y++) {
    for (int x = 0; x < width; x++) {
      gint64 pixel =
          (gint64)y * shape->height / height * shape->width + (gint64)x * shape->width / width;
      for (int colour = 0; colour < 3; colour++) {
        gint64 channel = (bgr ? 2 - colour : colour) % shape->channels;
        double value = qc_tensor_value_at(tensor, pixel * pixel_stride + channel * channel_stride);
        pixel_at(picture, x, y)[colour] =
            (guint8)fmin(fmax(value * std[channel] + mean[channel], 0), 255);
      }
    }
  }
}

/* For a map of classes, in which 0 is taken for the background. */
static void
tint_classes(GdkPixbuf *picture, const QcResult *result)
{
  g_autoptr(QcTensor) mask = qc_result_get_mask(result, NULL);
  int width = gdk_pixbuf_get_width(picture), height = gdk_pixbuf_get_height(picture);

  for (int y = 0; mask && y < height; y++) {
    const gint64 *dims = qc_tensor_shape(mask)->dims;
    for (int x = 0; x < width; x++) {
      int class_id =
          (int)qc_tensor_value_at(mask, y * dims[0] / height * dims[1] + x * dims[1] / width);
      guint8 tint[3], *pixel = pixel_at(picture, x, y);
      if (class_id == 0 || class_id == QC_MASK_VOID)
        continue;
      qc_get_class_colour(class_id, tint);
      for (int colour = 0; colour < 3; colour++)
        pixel[colour] = (pixel[colour] + tint[colour]) / 2;
    }
  }
}

char *
qc_make_thumbnail(const QcTensor *tensor, const QcPreprocess *preprocess, const QcResults *results)
{
  QcPictureShape shape;
  g_autofree char *jpeg = NULL;
  gsize size;

  if (!qc_tensor_find_picture(tensor, &shape, NULL))
    return NULL;
  gint64 longest = MAX(MAX(shape.width, shape.height), LONGEST_SIDE);
  g_autoptr(GdkPixbuf) picture = gdk_pixbuf_new(
      GDK_COLORSPACE_RGB, FALSE, 8, (int)MAX((gint64)shape.width * LONGEST_SIDE / longest, 1),
      (int)MAX((gint64)shape.height * LONGEST_SIDE / longest, 1));
  if (!picture)
    return NULL;

  draw_tensor(picture, tensor, &shape, preprocess);
  for (guint i = 0; i < qc_results_get_length(results); i++) {
    const QcResult *result = qc_results_get(results, i);
    if (qc_result_has_mask(result) && qc_result_get_class_id(result) == QC_NO_CLASS)
      tint_classes(picture, result);
  }
  if (!gdk_pixbuf_save_to_buffer(picture, &jpeg, &size, "jpeg", NULL, NULL))
    return NULL;
  g_autofree char *encoded = g_base64_encode((const guchar *)jpeg, size);
  return g_strconcat("data:image/jpeg;base64,", encoded, NULL);
}
