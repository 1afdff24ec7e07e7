/* How images become a model's input, in the detail that decoding its outputs needs. */
#pragma once

#include "image/qc-image-mapping.h"
#include "image/qc-orientation.h"
#include "image/qc-video-image.h"

/* Along one axis, position p of the input shows position p * scale + offset of the image. */
typedef struct {
  int input_size, image_size;
  double scale, offset;
  int start, end; /* the part of the image that was preprocessed */
} QcAxisMapping;

/* The axes are those of the image as it is stored. The model saw the input turned upright. */
struct _QcImageMapping {
  QcAxisMapping x, y;
  QcOrientation orientation;
};

/* The size of the input as the model saw it. */
static inline int
qc_image_mapping_get_input_width(const QcImageMapping *self)
{
  return (self->orientation.transpose ? self->y : self->x).input_size;
}

static inline int
qc_image_mapping_get_input_height(const QcImageMapping *self)
{
  return (self->orientation.transpose ? self->x : self->y).input_size;
}

gboolean qc_preprocessor_map(const QcPreprocessor *self, int width, int height,
                             QcImageMapping *mapping, GError **error);

/* The size of every sample; 0 where the image decides. */
void qc_preprocessor_get_size(const QcPreprocessor *self, int *width, int *height);

/* Makes a preprocessor of floats give them quantized to uint8 or int8. `zero_point` counts from the
 * type's lowest value. FALSE if it gives bytes already. */
gboolean qc_preprocessor_quantize(QcPreprocessor *self, QcDType dtype, float scale, int zero_point);

/* How the coming images are stored. Samples are always upright. */
QC_PRIVATE_API void qc_preprocessor_set_orientation(QcPreprocessor *self,
                                                    QcOrientation orientation);

/* The sample of a part of the image, which must lie inside it. The caller frees `*mapping`. */
QC_PRIVATE_API QcTensor *qc_preprocessor_run_on_area(QcPreprocessor *self, const QcImage *image,
                                                     QcImageArea area, QcImageMapping **mapping,
                                                     GError **error);

/* The axis of an image-shaped tensor that is its height; its width follows. -1 if it has none. */
int qc_find_height_axis(const gint64 *dims, int rank, const char *layout);
