/* Which parts of a QDQ graph stand for which layers of the float graph that it was made from.
 * Tensors' names decide, so the file may come from any tool that keeps them. */
#pragma once

#include "graph/qc-op.h"

/* real = (code - zero_points[c]) * scales[c], with codes from `min` to `max`. */
typedef struct {
  gint64 n_scales;
  int axis; /* of c; -1 with one scale */
  const float *scales;
  float *zero_points;
  int min, max;
} QcCoding;

/* A node with the activation that is fused to it, or an input. */
typedef struct {
  const char *name, *op;

  /* In the float graph. */
  const QcNode *node; /* NULL for an input */
  const QcValue *tensor;

  /* In the quantized graph. */
  const QcValue *observed;            /* the tensor's codes; its real values if it is not rounded */
  const QcValue *unrounded, *rounded; /* both NULL if it is not */
  const QcNode *twin;                 /* `node` with quantized constants, or NULL */

  QcCoding coding;
  gboolean inherited; /* its values arrive on this very grid, so rounding adds nothing */
} QcPair;

typedef struct {
  GPtrArray *pairs;     /* QcPair, in the float graph's running order */
  GPtrArray *unmatched; /* the names of quantized tensors and nodes with no counterpart */
} QcPairing;

void qc_pairing_init(QcPairing *self, const QcGraph *reference, const QcGraph *quantized);
void qc_pairing_clear(QcPairing *self);

/* Whether the node, which may be NULL, only passes on the elements of its inputs. */
gboolean qc_node_only_moves(const QcNode *node);

gboolean qc_coding_equal(const QcCoding *a, const QcCoding *b);
/* The real values of the lowest and the highest code, over all channels. */
void qc_coding_get_reach(const QcCoding *self, float *low, float *high);
