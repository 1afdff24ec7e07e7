/* Writing an operator out as others, in its `upgrade`. The new nodes have the meaning of opset 13.
 */
#pragma once

#include "graph/ops/qc-ops.h"

typedef struct {
  QcGraph *graph;
  QcNode *node;
} QcExpansion;

/* These add a node and return its output, whose producer can then be given attributes. The second
 * input is a value or NULL, a list of int64, or a float. */
QcValue *qc_expand(QcExpansion in, const char *op, QcValue *first, QcValue *second);
QcValue *qc_expand_ints(QcExpansion in, const char *op, QcValue *first, const gint64 *items,
                        gsize count);
QcValue *qc_expand_float(QcExpansion in, const char *op, QcValue *first, float number);

QcValue *qc_expand_scalar(QcExpansion in, gint64 number);
QcValue *qc_expand_cast(QcExpansion in, QcValue *value, QcDType dtype);
QcValue *qc_expand_transpose(QcExpansion in, QcValue *value, const gint64 *perm, int rank);
/* The size of an axis, as an int64 scalar. */
QcValue *qc_expand_size(QcExpansion in, QcValue *value, int axis);
/* Over these axes, which are kept. */
QcValue *qc_expand_mean(QcExpansion in, QcValue *value, const gint64 *axes, gsize count);
QcValue *qc_expand_gelu(QcExpansion in, QcValue *value, gboolean with_tanh);

/* Lets the new node that gave `result` take over the first output and the name of the old one. */
gboolean qc_expansion_finish(QcExpansion in, QcValue *result);
