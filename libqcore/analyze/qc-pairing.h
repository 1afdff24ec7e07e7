/* Which parts of a quantized graph stand for which layers of the float graph that it was made from.
 * Tensors' names decide, so the file may come from any tool that keeps them. */
#pragma once

#include "graph/qc-op.h"

/* A node with the activation that is fused to it, or an input. */
typedef struct {
  const char *name, *op;

  /* In the float graph. */
  const QcNode *node; /* NULL for an input */
  const QcValue *tensor;

  /* In the quantized graph. */
  const QcValue *result;        /* the same tensor */
  QcQuantParams *params;        /* NULL if it is not quantized */
  const QcNode *quantized_node; /* `node`, if it has quantized constants; or NULL */
  gboolean inherited;           /* its values arrive with these parameters, and lose nothing here */
} QcPair;

typedef struct {
  GPtrArray *pairs;     /* QcPair, in the float graph's running order */
  GPtrArray *unmatched; /* the names of quantized tensors and nodes with no counterpart */
} QcPairing;

/* `quantized` is as qc_graph_lift() gives it. */
void qc_pairing_init(QcPairing *self, const QcGraph *reference, const QcGraph *quantized);
void qc_pairing_clear(QcPairing *self);

/* The real values of the lowest and the highest quantized value, over all channels. */
void qc_pair_get_range(const QcPair *self, float *low, float *high);

/* Whether the node, which may be NULL, only passes on the elements of its inputs. */
gboolean qc_node_only_moves(const QcNode *node);
