/* How images become a model's input, in the detail that decoding its outputs needs. */
#pragma once

#include "image/qc-image-mapping.h"

/* Along one axis, position p of the input shows position p * scale + offset of the image. */
typedef struct {
  int input_size, image_size;
  double scale, offset;
  int start, end; /* the part of the image that was preprocessed */
} QcAxisMapping;

struct _QcImageMapping {
  QcAxisMapping x, y;
};

gboolean qc_preprocessor_map(const QcPreprocessor *self, int width, int height,
                             QcImageMapping *mapping, GError **error);

/* The size of every sample; 0 where the image decides. */
void qc_preprocessor_get_size(const QcPreprocessor *self, int *width, int *height);

/* Makes a preprocessor of floats give them quantized to uint8 or int8. `zero_point` counts from the
 * type's lowest value. FALSE if it gives bytes already. */
gboolean qc_preprocessor_quantize(QcPreprocessor *self, QcDType dtype, float scale, int zero_point);

/* Shares the pixels of a part of the image, which must lie inside it. */
QcImage *qc_image_crop(const QcImage *self, int left, int top, int width, int height);

/* The axis of an image-shaped tensor that is its height; its width follows. -1 if it has none. */
int qc_find_height_axis(const gint64 *dims, int rank, const char *layout);
