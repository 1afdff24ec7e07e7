/* How close one output stays to the reference's, over many samples. Start from zeros. */
#pragma once

#include "base/qc-tensor.h"

typedef struct {
  double signal, noise, cosines;
  guint64 n_samples;
} QcSimilarity;

/* Tensors of unequal sizes, as behind NonMaxSuppression, count as having nothing in common. */
void qc_similarity_add(QcSimilarity *self, const QcTensor *actual, const QcTensor *expected);

/* The mean over the samples; NaN with none. */
double qc_similarity_get_cosine(const QcSimilarity *self);
/* In decibels, within 150 of 0. */
double qc_similarity_get_sqnr(const QcSimilarity *self);

gboolean qc_tensor_has_nan(const QcTensor *tensor);
