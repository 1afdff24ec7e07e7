/* What the recognisers of norms and attention share. They work back from a pattern's last node. */
#pragma once

#include "graph/qc-builder.h"

#define QC_PATTERN_MAX_NODES 24

typedef struct {
  const QcNode *nodes[QC_PATTERN_MAX_NODES]; /* the last to run comes first */
  guint n_nodes;
} QcPattern;

/* Adds the producer of `value` and returns it, if it is that operator and there is room. */
const QcNode *qc_pattern_take(QcPattern *self, const QcValue *value, const char *op);
/* Whether no inner value is quantized, or read from outside.
 * Asking for a value's shape does not count as reading it. */
gboolean qc_pattern_is_closed(const QcPattern *self, const QcGraph *graph);

/* FALSE unless the value is a float constant of one element. */
gboolean qc_value_get_scalar(const QcValue *value, float *number);
/* For a Mul or Div by such a constant: the other input, and the factor. Otherwise NULL. */
QcValue *qc_node_get_scaled_input(const QcNode *node, float *factor);
