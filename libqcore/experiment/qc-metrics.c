#include "experiment/qc-metrics.h"

#include "base/qc-isa.h"

#include <math.h>

#define LANES 8

QC_MULTIVERSION(void, qc_sums_add,
                (QcSums * self, const float *reference, const float *quantized, gint64 count),
                (self, reference, quantized, count))
{
  double ours[LANES] = {0}, theirs[LANES] = {0}, errors[LANES] = {0};
  gint64 i = 0;

  for (; i + LANES <= count; i += LANES) {
#pragma GCC unroll 1
    for (int lane = 0; lane < LANES; lane++) {
      double a = reference[i + lane], b = quantized[i + lane];
      ours[lane] += a * a;
      theirs[lane] += b * b;
      errors[lane] += (a - b) * (a - b);
    }
  }
  for (int lane = 0; i > 0 && lane < LANES; lane++)
    qc_sums_merge(self, &(QcSums){ours[lane], theirs[lane], errors[lane]});
  for (; i < count; i++)
    qc_sums_add_one(self, reference[i], quantized[i]);
}

/* The compiler made 0.1.0 export this symbol too, and released symbols stay. */
QC_API GCallback qc_sums_add_resolver(void) __asm__("qc_sums_add.resolver");

GCallback
qc_sums_add_resolver(void)
{
  return G_CALLBACK(qc_sums_add);
}

void
qc_sums_merge(QcSums *self, const QcSums *other)
{
  self->reference += other->reference;
  self->quantized += other->quantized;
  self->error += other->error;
}

double
qc_sums_noise(const QcSums *self)
{
  /* A NaN or an infinity in the result counts as the loss of all of it. */
  return self->reference > 0 && isfinite(self->error) ? self->error / self->reference
                                                      : self->error != 0;
}

double
qc_sums_cosine_distance(const QcSums *self)
{
  double a = sqrt(self->reference), b = sqrt(self->quantized);

  /* By the law of cosines, which loses no digits when the two are close. */
  return a > 0 && b > 0 ? fmax(self->error - (a - b) * (a - b), 0) / (2 * a * b) : a != b;
}

double
qc_sums_normalized_distance(const QcSums *self)
{
  double cosine = qc_sums_cosine_distance(self);

  return self->reference > 0 && self->quantized > 0 ? sqrt(2 * cosine) : cosine;
}

double
qc_sqnr_of(double noise)
{
  return noise == 1 ? 0 : -10 * log10(noise);
}
