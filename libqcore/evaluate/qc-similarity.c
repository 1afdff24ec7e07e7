#include "evaluate/qc-similarity.h"

#include "graph/ops/qc-array.h"

#include <math.h>

#define BLOCK 1024
#define MAX_DECIBELS 150

void
qc_similarity_add(QcSimilarity *self, const QcTensor *actual, const QcTensor *expected)
{
  QcArray ours = qc_tensor_array(actual), theirs = qc_tensor_array(expected);
  gint64 count = qc_shape_count(&theirs.shape);
  gboolean comparable = qc_shape_count(&ours.shape) == count;
  double signal = 0, own = 0, product = 0, noise = 0;

  for (gint64 start = 0; start < count; start += BLOCK) {
    double a[BLOCK] = {0}, b[BLOCK];
    gint64 length = MIN(BLOCK, count - start);

    if (comparable)
      qc_convert(a, QC_DTYPE_FLOAT64, qc_array_at(&ours, start), ours.dtype, length);
    qc_convert(b, QC_DTYPE_FLOAT64, qc_array_at(&theirs, start), theirs.dtype, length);
    for (gint64 i = 0; i < length; i++) {
      /* Masked attention scores and logarithms of 0 are rightly infinite in both. */
      if (isinf(b[i]) && a[i] == b[i])
        continue;
      signal += b[i] * b[i];
      own += a[i] * a[i];
      product += a[i] * b[i];
      noise += (a[i] - b[i]) * (a[i] - b[i]);
    }
  }

  double cosine = noise == 0 ? 1 : product / sqrt(signal * own);
  self->cosines += isfinite(cosine) ? cosine : 0;
  self->signal += signal;
  self->noise += noise;
  self->n_samples++;
}

double
qc_similarity_get_cosine(const QcSimilarity *self)
{
  return self->n_samples > 0 ? self->cosines / (double)self->n_samples : NAN;
}

double
qc_similarity_get_sqnr(const QcSimilarity *self)
{
  if (self->n_samples == 0)
    return NAN;
  if (self->noise == 0)
    return MAX_DECIBELS;
  return fmin(fmax(10 * log10(self->signal / self->noise), -MAX_DECIBELS), MAX_DECIBELS);
}

gboolean
qc_tensor_has_nan(const QcTensor *tensor)
{
  QcArray array = qc_tensor_array(tensor);
  gint64 count = qc_dtype_is_float(array.dtype) ? qc_shape_count(&array.shape) : 0;
  int found = 0;

  for (gint64 start = 0; start < count; start += BLOCK) {
    float values[BLOCK];
    gint64 length = MIN(BLOCK, count - start);

    qc_convert(values, QC_DTYPE_FLOAT32, qc_array_at(&array, start), array.dtype, length);
    for (gint64 i = 0; i < length; i++)
      found |= isnan(values[i]);
  }
  return found != 0;
}
