/* Layer and RMS normalization: the operators, and the arithmetic that exporters write for them
 * before opset 17, or along the channels of an image. */
#pragma once

#include "qgraph/qc-pattern.h"

typedef struct {
  QcPattern pattern;
  QcValue *source, *result;
  int first_axis, n_axes; /* that are normalized together */
  gboolean centres;
  float epsilon;
  /* An operator's own, or NULL. Spelt out, they are a Mul and an Add behind `result`. */
  const QcValue *gains, *offsets;
} QcNorm;

/* Whether `last` ends a norm whose inner values nothing else needs.  */
gboolean qc_norm_find(const QcGraph *graph, const QcNode *last, QcNorm *norm);
