/* Distances between a float tensor and its quantized counterpart, from sums that can be streamed.
 */
#pragma once

#include "base/qc-api.h"

/* Of the squares of the float values, of the dequantized ones, and of their differences. */
typedef struct {
  double reference, quantized, error;
} QcSums;

static inline void
qc_sums_add_one(QcSums *self, double reference, double quantized)
{
  self->reference += reference * reference;
  self->quantized += quantized * quantized;
  self->error += (reference - quantized) * (reference - quantized);
}

/* Private, but 0.1.0 exported it by accident. */
QC_API void qc_sums_add(QcSums *self, const float *reference, const float *quantized, gint64 count);
void qc_sums_merge(QcSums *self, const QcSums *other);

/* Noise over signal: 0 where both are 0, and 1 where only the signal is. */
double qc_sums_noise(const QcSums *self);
/* 1 less the cosine: 0 between two tensors of zeros, and 1 between one of them and any other. */
double qc_sums_cosine_distance(const QcSums *self);
/* The distance once both are scaled to length 1. Zeros stay zeros. */
double qc_sums_normalized_distance(const QcSums *self);

/* The signal-to-quantization-noise ratio in dB; infinite without noise. */
double qc_sqnr_of(double noise);

static inline double
qc_ratio(double part, double whole)
{
  return whole > 0 ? part / whole : 0;
}
