#include "image/qc-model-input.h"

#include "base/qc-error.h"
#include "base/qc-shape.h"
#include "image/qc-resampler.h"

#include <math.h>

/**
 * QcPreprocessor:
 *
 * Turns images of any size into samples for a model. One thread may use it at a time.
 */
struct _QcPreprocessor {
  GObject parent;
  QcResampler *resampler;
  QcImageFit fit;
  int width, height; /* 0 where the image decides */
  int channels, crop_from, pad;
  double pixel_aspect; /* a pixel's width over its height */
  gboolean bgr;
  const char *layout;
  QcDType dtype;
  float levels[3][256]; /* the normalised value of each pixel value, by the tensor's channel */
  guint8 bytes[3][256]; /* the same for a tensor of bytes */
};

G_DEFINE_FINAL_TYPE(QcPreprocessor, qc_preprocessor, G_TYPE_OBJECT)

/* Where an image goes along one axis of the sample. */
typedef struct {
  QcResizeAxis axis;
  int margin, size;
} Placement;

static void
qc_preprocessor_finalize(GObject *object)
{
  g_clear_pointer(&QC_PREPROCESSOR(object)->resampler, qc_resampler_free);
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
  self->pixel_aspect = 1;
}

/* `value` counts from the type's lowest value. */
static guint8
to_byte(int value, QcDType dtype)
{
  return dtype == QC_DTYPE_INT8 ? value - 128 : value;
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
  self->fit = values[QC_SETTING_RESIZE].number;
  self->width = values[QC_SETTING_WIDTH].number;
  self->height = values[QC_SETTING_HEIGHT].number;
  self->channels = values[QC_SETTING_CHANNELS].number;
  self->crop_from = values[QC_SETTING_CROP_FROM].number;
  self->pad = values[QC_SETTING_PAD].number;
  self->bgr = values[QC_SETTING_BGR].number;
  self->dtype = qc_dtype_from_name(qc_preprocess_dtypes[values[QC_SETTING_DTYPE].number]);
  self->resampler = qc_resampler_new(values[QC_SETTING_FILTER].number, self->channels);

  /* Resolving without a model adds a batch axis, which the description's model may not have. */
  const QcSettingValue *layout = &description->values[QC_SETTING_LAYOUT];
  self->layout = qc_preprocess_layouts[layout->set ? layout->number : 0];

  const float *mean = values[QC_SETTING_MEAN].per_channel,
              *std = values[QC_SETTING_STD].per_channel;
  for (int channel = 0; channel < 3; channel++)
    for (int level = 0; level < 256; level++)
      if (self->dtype == QC_DTYPE_FLOAT32)
        self->levels[channel][level] = ((float)level - mean[channel]) / std[channel];
      else
        self->bytes[channel][level] = to_byte(level, self->dtype);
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
  self->pixel_aspect = numerator > 0 && denominator > 0 ? (double)numerator / denominator : 1;
}

gboolean
qc_preprocessor_quantize(QcPreprocessor *self, QcDType dtype, float scale, int zero_point)
{
  if (self->dtype != QC_DTYPE_FLOAT32)
    return FALSE;
  self->dtype = dtype;
  for (int channel = 0; channel < 3; channel++)
    for (int level = 0; level < 256; level++) {
      float value = nearbyintf(self->levels[channel][level] / scale) + (float)zero_point;
      self->bytes[channel][level] = to_byte((int)fminf(fmaxf(value, 0), 255), dtype);
    }
  return TRUE;
}

void
qc_preprocessor_get_size(const QcPreprocessor *self, int *width, int *height)
{
  *width = self->width;
  *height = self->height;
}

/* Centres `scaled` pixels on `size`. torchvision rounds a crop's odd excess to even. */
static Placement
centre(int source, gint64 scaled, int size)
{
  return (Placement){
      .axis = {.source = source,
               .scaled = scaled,
               .first = llrint(fmax(scaled - size, 0) / 2),
               .count = MIN(scaled, size)},
      .margin = MAX(size - scaled, 0) / 2,
      .size = size,
  };
}

static void
scale_for_crop(const QcPreprocessor *self, gint64 *width, gint64 *height)
{
  gint64 w = *width, h = *height;

  *width = self->crop_from * w / MIN(w, h);
  *height = self->crop_from * h / MIN(w, h);
  /* An oblong input can be longer than that. Growing further beats inventing a border. */
  if (*width < self->width) {
    *width = self->width;
    *height = self->width * h / w;
  }
  if (*height < self->height) {
    *height = self->height;
    *width = MAX(self->height * w / h, self->width);
  }
}

static gboolean
place(const QcPreprocessor *self, int width, int height, Placement *x, Placement *y, GError **error)
{
  int sample_width = self->width ? self->width : width;
  int sample_height = self->height ? self->height : height;
  gint64 scaled_width = width, scaled_height = height;
  double shown_width = CLAMP(width * self->pixel_aspect, 1, G_MAXINT);

  g_return_val_if_fail(self->resampler != NULL, FALSE);
  if (!qc_image_check_size(width, height, error))
    return FALSE;
  if (MAX(sample_width, sample_height) > QC_MAX_SAMPLE_SIDE)
    return qc_fail(error, QC_ERROR_LIMIT,
                   "the preprocessed image would be %d by %d pixels; the limit is %d on a side",
                   sample_width, sample_height, QC_MAX_SAMPLE_SIDE);
  if (self->fit == QC_FIT_STRETCH) {
    scaled_width = sample_width;
    scaled_height = sample_height;
  } else if (self->fit == QC_FIT_CROP) {
    scaled_width = llrint(shown_width);
    scale_for_crop(self, &scaled_width, &scaled_height);
  } else if (self->fit == QC_FIT_LETTERBOX || self->fit == QC_FIT_LETTERBOX_TOP_LEFT) {
    /* Ultralytics rounds the scaled size, and YOLOX truncates it. */
    double (*to_whole)(double) = self->fit == QC_FIT_LETTERBOX ? rint : trunc;
    double scale = fmin(sample_width / shown_width, (double)sample_height / height);
    scaled_width = MAX((gint64)to_whole(shown_width * scale), 1);
    scaled_height = MAX((gint64)to_whole(height * scale), 1);
  } else if (width != sample_width || height != sample_height) {
    return qc_fail(error, QC_ERROR_MISMATCH,
                   "resize is none, but the image is %d wide and %d high, not %d and %d", width,
                   height, sample_width, sample_height);
  }
  *x = centre(width, scaled_width, sample_width);
  *y = centre(height, scaled_height, sample_height);
  if (self->fit == QC_FIT_LETTERBOX_TOP_LEFT)
    x->margin = y->margin = 0;
  return TRUE;
}

static QcAxisMapping
map_axis(const Placement *placement)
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
  Placement across, down;

  if (!place(self, width, height, &across, &down, error))
    return FALSE;
  *mapping = (QcImageMapping){map_axis(&across), map_axis(&down)};
  return TRUE;
}

static gboolean
find_shape(const QcPreprocessor *self, int width, int height, QcShape *shape, GError **error)
{
  Placement x, y;

  if (!place(self, width, height, &x, &y, error))
    return FALSE;
  for (shape->rank = 0; self->layout[shape->rank]; shape->rank++) {
    char axis = self->layout[shape->rank];
    shape->dims[shape->rank] = axis == 'w'   ? x.size
                               : axis == 'h' ? y.size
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

/* Writes `count` pixels, or padding where `pixels` is NULL, to every `stride`th element. */
static void
write_run(const QcPreprocessor *self, int channel, const guint8 *pixels, int count, gpointer sample,
          gsize first, gsize stride)
{
  if (self->dtype == QC_DTYPE_FLOAT32) {
    const float *levels = self->levels[channel];
    float *restrict target = (float *)sample + first;

    for (int i = 0; i < count; i++)
      target[i * stride] = levels[pixels ? pixels[i] : self->pad];
  } else {
    guint8 *restrict target = (guint8 *)sample + first;
    const guint8 *bytes = self->bytes[channel];

    for (int i = 0; i < count; i++)
      target[i * stride] = bytes[pixels ? pixels[i] : self->pad];
  }
}

static void
write_sample(const QcPreprocessor *self, const QcLines planes[3], const Placement *x,
             const Placement *y, gpointer sample)
{
  gboolean interleaved = g_str_has_suffix(self->layout, "c");
  gsize stride = interleaved ? self->channels : 1;
  gsize channel_stride = interleaved ? 1 : (gsize)x->size * y->size;
  int right = x->margin + x->axis.count;

  for (int row = 0; row < y->size; row++)
    for (int channel = 0; channel < self->channels; channel++) {
      const QcLines *plane = &planes[self->bgr ? 2 - channel : channel];
      gsize first = channel * channel_stride + row * stride * x->size;
      int line = row - y->margin;
      const guint8 *pixels =
          line >= 0 && line < y->axis.count ? plane->data + line * plane->stride : NULL;

      write_run(self, channel, NULL, x->margin, sample, first, stride);
      write_run(self, channel, pixels, x->axis.count, sample, first + x->margin * stride, stride);
      write_run(self, channel, NULL, x->size - right, sample, first + right * stride, stride);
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
  Placement x, y;
  QcLines planes[3];

  if (!place(self, image->width, image->height, &x, &y, error))
    return FALSE;

  gsize needed = qc_dtype_size(self->dtype) * self->channels * x.size * y.size;
  if (size != needed)
    return qc_fail(error, QC_ERROR_MISMATCH, "the sample takes %zu bytes, not %zu", needed, size);
  if (!qc_resampler_run(self->resampler, image, &x.axis, &y.axis, planes, error))
    return FALSE;
  write_sample(self, planes, &x, &y, sample);
  return TRUE;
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
  QcShape shape;

  if (!find_shape(self, image->width, image->height, &shape, error))
    return NULL;

  g_autoptr(QcTensor) sample = qc_tensor_alloc(self->dtype, &shape, error);
  if (!sample || !qc_preprocessor_run_into(self, image, qc_tensor_array(sample).data,
                                           g_bytes_get_size(qc_tensor_get_bytes(sample)), error))
    return NULL;
  return g_steal_pointer(&sample);
}
