#pragma once

#include "image/qc-preprocessor.h"

/* Makes a preprocessor of floats give them quantized to uint8 or int8. `zero_point` counts from
 * the type's lowest value. FALSE if it gives bytes already. */
gboolean qc_preprocessor_quantize(QcPreprocessor *self, QcDType dtype, float scale, int zero_point);

/* Along one axis, position p of a sample of `size` shows position p * scale + offset of the image.
 */
typedef struct {
  int size;
  double scale, offset;
} QcAxisMap;

gboolean qc_preprocessor_map(const QcPreprocessor *self, int width, int height, QcAxisMap *x,
                             QcAxisMap *y, GError **error);

/* The size of every sample; 0 where the image decides. */
void qc_preprocessor_get_size(const QcPreprocessor *self, int *width, int *height);
