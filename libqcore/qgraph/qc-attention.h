/* Attention as exporters write it, and as import expands the operator: a MatMul of two activations,
 * scales, biases and masks in any order, a Softmax, and a MatMul with the values. */
#pragma once

#include "qgraph/qc-pattern.h"

#define QC_ATTENTION_MAX_TERMS 4

/* What is added to the scores: a float tensor times `factor`; or, for a boolean mask, -infinity
 * where it equals `hides`. */
typedef struct {
  const QcValue *value;
  const QcShape *shape; /* of the scores there, to which it is broadcast */
  float factor;
  gboolean hides;
} QcScoreTerm;

typedef struct {
  QcPattern pattern;
  const QcNode *scores, *mixing;    /* the two MatMuls */
  QcValue *queries, *keys, *values; /* the keys have their tokens last */
  float scale;
  QcScoreTerm terms[QC_ATTENTION_MAX_TERMS];
  guint n_terms;
} QcAttention;

/* Whether `last` ends an attention whose inner values nothing else needs.  */
gboolean qc_attention_find(const QcGraph *graph, const QcNode *last, QcAttention *attention);
/* Adds to the pattern any scales of the queries and keys that nothing else needs. */
void qc_attention_take_operand_scales(QcAttention *self, const QcGraph *graph);
