#include "image/qc-model-input.h"

#include "base/qc-error.h"
#include "base/qc-shape.h"
#include "image/qc-pending-sample.h"
#include "image/qc-placement.h"
#include "image/qc-resampler.h"
#include "image/qc-sample-pool.h"
#include "image/qc-yuv-scaler.h"

#include <math.h>

/**
 * QcPreprocessor:
 *
 * Turns images of any size into samples for a model. One thread may use it at a time.
 */
struct _QcPreprocessor {
  GObject parent;
  QcResampler *resampler;
  QcYuvScaler *yuv_scaler;
  QcSamplePool *pool;
  QcFitting fitting;
  int channels, pad;
  gboolean bgr;
  const char *layout;
  QcDType dtype;
  float levels[3][256]; /* the normalised value of each pixel value, by the tensor's channel */
  guint8 bytes[3][256]; /* the same for a tensor of bytes */
};

G_DEFINE_FINAL_TYPE(QcPreprocessor, qc_preprocessor, G_TYPE_OBJECT)

static void
qc_preprocessor_finalize(GObject *object)
{
  QcPreprocessor *self = QC_PREPROCESSOR(object);

  g_clear_pointer(&self->resampler, qc_resampler_free);
  g_clear_pointer(&self->yuv_scaler, qc_yuv_scaler_free);
  qc_sample_pool_unref(self->pool);
  G_OBJECT_CLASS(qc_preprocessor_parent_class)->finalize(object);
}

static void
qc_preprocessor_class_init(QcPreprocessorClass *class)
{
  G_OBJECT_CLASS(class)->finalize = qc_preprocessor_finalize;
}

static void
qc_preprocessor_init(QcPreprocessor *self)
{
  self->pool = qc_sample_pool_new();
  self->fitting.pixel_aspect = 1;
}

/* `value` counts from the type's lowest value. */
static guint8
to_byte(int value, QcDType dtype)
{
  return dtype == QC_DTYPE_INT8 ? value - 128 : value;
}

/* `zero_point` counts from the type's lowest value too. */
static void
round_levels(QcPreprocessor *self, float scale, int zero_point)
{
  for (int channel = 0; channel < 3; channel++)
    for (int level = 0; level < 256; level++) {
      float value = nearbyintf(self->levels[channel][level] / scale) + (float)zero_point;
      self->bytes[channel][level] = to_byte((int)fminf(fmaxf(value, 0), 255), self->dtype);
    }
}

/**
 * qc_preprocessor_new:
 * @description: settings, usually from qc_preprocess_resolve() or from a model
 * @error: set when @description cannot be completed without a model
 *
 * Returns: (transfer full): a preprocessor
 */
QcPreprocessor *
qc_preprocessor_new(const QcPreprocess *description, GError **error)
{
  g_autoptr(QcPreprocess) complete = qc_preprocess_resolve(description, NULL, NULL, NULL, error);
  if (!complete)
    return NULL;

  const QcSettingValue *values = complete->values;
  QcPreprocessor *self = g_object_new(QC_TYPE_PREPROCESSOR, NULL);
  self->fitting.fit = values[QC_SETTING_RESIZE].number;
  self->fitting.width = values[QC_SETTING_WIDTH].number;
  self->fitting.height = values[QC_SETTING_HEIGHT].number;
  self->channels = values[QC_SETTING_CHANNELS].number;
  self->fitting.crop_from = values[QC_SETTING_CROP_FROM].number;
  self->pad = values[QC_SETTING_PAD].number;
  self->bgr = values[QC_SETTING_BGR].number;
  self->dtype = qc_dtype_from_name(qc_preprocess_dtypes[values[QC_SETTING_DTYPE].number]);
  self->resampler = qc_resampler_new(values[QC_SETTING_FILTER].number, self->channels);
  self->yuv_scaler = qc_yuv_scaler_new(values[QC_SETTING_FILTER].number, self->channels);

  /* Resolving without a model adds a batch axis, which the description's model may not have. */
  const QcSettingValue *layout = &description->values[QC_SETTING_LAYOUT];
  self->layout = qc_preprocess_layouts[layout->set ? layout->number : 0];

  const float *mean = values[QC_SETTING_MEAN].per_channel,
              *std = values[QC_SETTING_STD].per_channel;
  const QcSettingValue *quantization = &values[QC_SETTING_QUANTIZATION];
  for (int channel = 0; channel < 3; channel++)
    for (int level = 0; level < 256; level++)
      if (self->dtype == QC_DTYPE_FLOAT32 || quantization->set)
        self->levels[channel][level] = ((float)level - mean[channel]) / std[channel];
      else
        self->bytes[channel][level] = to_byte(level, self->dtype);
  if (quantization->set)
    round_levels(self, quantization->per_channel[0],
                 quantization->number + (self->dtype == QC_DTYPE_INT8 ? 128 : 0));
  return self;
}

/**
 * qc_preprocessor_set_pixel_aspect_ratio:
 * @self: a preprocessor
 * @numerator: the width of the coming images' pixels
 * @denominator: their height
 *
 * Letterbox and crop keep the proportions in which an image is shown. Pixels are square by default.
 */
void
qc_preprocessor_set_pixel_aspect_ratio(QcPreprocessor *self, int numerator, int denominator)
{
  self->fitting.pixel_aspect =
      numerator > 0 && denominator > 0 ? (double)numerator / denominator : 1;
}

void
qc_preprocessor_set_orientation(QcPreprocessor *self, QcOrientation orientation)
{
  self->fitting.orientation = orientation;
}

gboolean
qc_preprocessor_quantize(QcPreprocessor *self, QcDType dtype, float scale, int zero_point)
{
  if (self->dtype != QC_DTYPE_FLOAT32)
    return FALSE;
  self->dtype = dtype;
  round_levels(self, scale, zero_point);
  return TRUE;
}

void
qc_preprocessor_get_size(const QcPreprocessor *self, int *width, int *height)
{
  *width = self->fitting.width;
  *height = self->fitting.height;
}

static gboolean
place(const QcPreprocessor *self, int width, int height, QcPlacement *x, QcPlacement *y,
      GError **error)
{
  g_return_val_if_fail(self->resampler != NULL, FALSE);
  return qc_fitting_place(&self->fitting, width, height, x, y, error);
}

static QcAxisMapping
map_axis(const QcPlacement *placement)
{
  double scale = placement->axis.source / (double)placement->axis.scaled;

  return (QcAxisMapping){
      .input_size = placement->size,
      .image_size = placement->axis.source,
      .scale = scale,
      .offset = (double)(placement->axis.first - placement->margin) * scale,
      .end = placement->axis.source,
  };
}

gboolean
qc_preprocessor_map(const QcPreprocessor *self, int width, int height, QcImageMapping *mapping,
                    GError **error)
{
  QcPlacement across, down;

  if (!place(self, width, height, &across, &down, error))
    return FALSE;
  *mapping = (QcImageMapping){map_axis(&across), map_axis(&down), self->fitting.orientation};
  return TRUE;
}

static gboolean
find_shape(const QcPreprocessor *self, int width, int height, QcShape *shape, GError **error)
{
  QcPlacement x, y;

  if (!place(self, width, height, &x, &y, error))
    return FALSE;

  gboolean transposed = self->fitting.orientation.transpose;
  for (shape->rank = 0; self->layout[shape->rank]; shape->rank++) {
    char axis = self->layout[shape->rank];
    shape->dims[shape->rank] = axis == 'w'   ? (transposed ? y.size : x.size)
                               : axis == 'h' ? (transposed ? x.size : y.size)
                               : axis == 'c' ? self->channels
                                             : 1;
  }
  return TRUE;
}

/**
 * qc_preprocessor_describe:
 * @self: a preprocessor
 * @width: of an image
 * @height: of that image
 * @error: set when resize is none and the size is not the model's
 *
 * Returns: (transfer full): the type, shape and layout of the sample that the image gives
 */
QcTensorInfo *
qc_preprocessor_describe(QcPreprocessor *self, int width, int height, GError **error)
{
  QcShape shape;

  if (!find_shape(self, width, height, &shape, error))
    return NULL;
  g_autofree char *layout = g_ascii_strup(self->layout, -1);
  return qc_tensor_info_new("image", self->dtype, shape.dims, shape.rank, layout);
}

/* Writes `count` pixels, or padding where `pixels` is NULL, to every `step`th element. */
static void
write_run(const QcPreprocessor *self, int channel, const guint8 *pixels, int count, gpointer sample,
          gssize first, gssize step)
{
  if (count == 0)
    return;
  if (self->dtype == QC_DTYPE_FLOAT32) {
    const float *levels = self->levels[channel];
    float *restrict target = (float *)sample + first;

    for (int i = 0; i < count; i++)
      target[i * step] = levels[pixels ? pixels[i] : self->pad];
  } else if (!pixels && step == 1) {
    memset((guint8 *)sample + first, self->bytes[channel][self->pad], count);
  } else {
    guint8 *restrict target = (guint8 *)sample + first;
    const guint8 *bytes = self->bytes[channel];

    for (int i = 0; i < count; i++)
      target[i * step] = bytes[pixels ? pixels[i] : self->pad];
  }
}

static QcPixelSteps
find_steps(const QcPreprocessor *self, const QcPlacement *x, const QcPlacement *y,
           gssize *channel_step)
{
  gboolean interleaved = g_str_has_suffix(self->layout, "c");

  *channel_step = interleaved ? 1 : (gssize)x->size * y->size;
  return qc_orientation_find_steps(self->fitting.orientation, x->size, y->size,
                                   interleaved ? self->channels : 1);
}

static void
write_sample(const QcPreprocessor *self, const QcLines planes[3], const QcPlacement *x,
             const QcPlacement *y, gpointer sample)
{
  gssize channel_step;
  QcPixelSteps steps = find_steps(self, x, y, &channel_step);
  gssize step = steps.x_step;
  int right = x->margin + x->axis.count;

  for (int row = 0; row < y->size; row++)
    for (int channel = 0; channel < self->channels; channel++) {
      const QcLines *plane = &planes[self->bgr ? 2 - channel : channel];
      gssize first = steps.origin + channel * channel_step + row * steps.y_step;
      int line = row - y->margin;
      const guint8 *pixels =
          line >= 0 && line < y->axis.count ? qc_lines_skip(*plane, line).data : NULL;

      write_run(self, channel, NULL, x->margin, sample, first, step);
      write_run(self, channel, pixels, x->axis.count, sample, first + x->margin * step, step);
      write_run(self, channel, NULL, x->size - right, sample, first + right * step, step);
    }
}

/**
 * qc_preprocessor_run_into: (skip)
 * @self: a preprocessor
 * @image: an image
 * @sample: where the elements go, aligned for their type
 * @size: the bytes in @sample, which must be what qc_preprocessor_describe() gives
 * @error: set when the image or @size does not fit
 *
 * Returns: whether @sample was filled
 */
gboolean
qc_preprocessor_run_into(QcPreprocessor *self, const QcImage *image, gpointer sample, gsize size,
                         GError **error)
{
  QcPlacement x, y;
  QcLines planes[3];

  if (!place(self, image->width, image->height, &x, &y, error))
    return FALSE;

  gsize needed = qc_dtype_size(self->dtype) * self->channels * x.size * y.size;
  if (size != needed)
    return qc_fail(error, QC_ERROR_MISMATCH, "the sample takes %zu bytes, not %zu", needed, size);

  gboolean scaled = qc_image_is_yuv(image)
                        ? qc_yuv_scaler_run(self->yuv_scaler, image, &x.axis, &y.axis, planes)
                        : qc_resampler_run(self->resampler, image, &x.axis, &y.axis, planes);
  if (!scaled)
    return qc_fail(error, QC_ERROR_LIMIT, "no memory to scale %d by %d pixels to %d by %d",
                   image->width, image->height, x.axis.count, y.axis.count);
  write_sample(self, planes, &x, &y, sample);
  return TRUE;
}

gboolean
qc_preprocessor_find_recipe(QcPreprocessor *self, const QcImage *image, QcFrameRecipe *recipe)
{
  QcPlacement x, y;

  if (!qc_image_is_yuv(image) || self->dtype == QC_DTYPE_FLOAT32 ||
      !place(self, image->width, image->height, &x, &y, NULL))
    return FALSE;

  *recipe = (QcFrameRecipe){
      .frame = &image->yuv,
      .plan = qc_yuv_scaler_plan(self->yuv_scaler, image, &x.axis, &y.axis),
      .width = x.size,
      .height = y.size,
      .left = x.margin,
      .top = y.margin,
      .pad = self->pad,
      .n_channels = self->channels,
      .bgr = self->bgr,
      .tables = (gconstpointer)self->bytes,
  };
  recipe->steps = find_steps(self, &x, &y, &recipe->channel_step);
  return recipe->plan != NULL;
}

QcTensor *
qc_preprocessor_new_sample(QcPreprocessor *self, const QcImage *image, GError **error)
{
  QcShape shape;

  if (!find_shape(self, image->width, image->height, &shape, error))
    return NULL;
  return qc_sample_pool_acquire(self->pool, self->dtype, &shape, error);
}

/**
 * qc_preprocessor_run:
 * @self: a preprocessor
 * @image: an image
 * @error: set when resize is none and the size is not the model's
 *
 * Returns: (transfer full): one sample
 */
QcTensor *
qc_preprocessor_run(QcPreprocessor *self, const QcImage *image, GError **error)
{
  g_autoptr(QcTensor) sample = qc_preprocessor_new_sample(self, image, error);

  if (!sample || !qc_preprocessor_run_into(self, image, qc_tensor_array(sample).data,
                                           g_bytes_get_size(qc_tensor_get_bytes(sample)), error))
    return NULL;
  return g_steal_pointer(&sample);
}

/* Turns the mapping to a part of an image into one to the whole image. */
static void
place_in_image(QcAxisMapping *axis, int start, int image_size)
{
  axis->offset += start;
  axis->start += start;
  axis->end += start;
  axis->image_size = image_size;
}

QcImageMapping *
qc_preprocessor_map_area(QcPreprocessor *self, const QcImage *image, QcImageArea area,
                         GError **error)
{
  QcImageMapping placed;

  if (!qc_preprocessor_map(self, area.width, area.height, &placed, error))
    return NULL;
  place_in_image(&placed.x, area.left, image->width);
  place_in_image(&placed.y, area.top, image->height);
  return qc_image_mapping_copy(&placed);
}

QcTensor *
qc_preprocessor_run_on_area(QcPreprocessor *self, const QcImage *image, QcImageArea area,
                            QcImageMapping **mapping, GError **error)
{
  *mapping = qc_preprocessor_map_area(self, image, area, error);
  if (!*mapping)
    return NULL;

  g_autoptr(QcImage) part = qc_image_crop(image, area);
  return qc_preprocessor_run(self, part, error);
}
