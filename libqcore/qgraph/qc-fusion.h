/* Which nodes run as one. Calibration, the quantizer, lowering and the exporters all ask here, so
 * they agree. It works on a float graph as on a quantized one. */
#pragma once

#include "qgraph/qc-chain.h"

G_BEGIN_DECLS

/* An operator, or a chain, with what can be applied to its result before that is stored:
 *
 *     node -> clamp -> activation -> residual Add -> its clamp
 *
 * Nothing is quantized ahead of a clamp. Ahead of the other two, that depends on the platform. */
typedef struct _QcFusedNode QcFusedNode;
struct _QcFusedNode {
  QcNode *node;            /* the operator, or the first node of the chain */
  QcChain *chain;          /* NULL for an operator */
  QcNode *clamp;           /* a Relu or Clip with constant bounds, or NULL */
  QcValue *output;         /* of the chain, of the clamp, or the operator's first */
  QcFusedNode *activation; /* behind a layer: a chain that alone reads `output`, or NULL */
  QcFusedNode *residual;   /* behind a Conv: an Add of a tensor that is computed earlier, or NULL */
  QcFusedNode *layer;      /* whose activation or residual this is, or NULL */
};

typedef struct {
  const QcGraph *graph;  /* borrowed */
  GHashTable *keep;      /* borrowed */
  GPtrArray *nodes;      /* QcFusedNode, in running order */
  QcFusedNode **of_node; /* by node id */
} QcFusion;

/* No value that `keep` names ends up inside an operator's fused node; it may be NULL. */
QC_API QcFusion *qc_fusion_new(const QcGraph *graph, GHashTable *keep);
QC_API void qc_fusion_free(QcFusion *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(QcFusion, qc_fusion_free)

/* The chain that the node is part of, or NULL. */
static inline const QcChain *
qc_fusion_get_chain(const QcFusion *self, const QcNode *node)
{
  return node ? self->of_node[node->id]->chain : NULL;
}

/* Whether the node is the clamp of the operator before it. */
static inline gboolean
qc_fusion_is_clamp(const QcFusion *self, const QcNode *node)
{
  return node && self->of_node[node->id]->clamp == node;
}

/* The Relu or Clip with constant bounds that alone reads a value which is not quantized, or NULL.
 */
QC_API QcNode *qc_fusion_find_clamp(const QcFusion *self, const QcValue *value);
/* The node that is fused behind `value`: a later node of its chain, a clamp, the first node of an
 * activation, or a residual Add. NULL if there is none. */
QC_API QcNode *qc_fusion_find_next(const QcFusion *self, const QcValue *value);
/* The result of the node's chain, or else its first output. */
QC_API QcValue *qc_fusion_get_result(const QcFusion *self, const QcNode *node);
/* In a quantized graph, the end of what is fused behind `value` with nothing quantized in between.
 * That is `value` itself if it is quantized, or if nothing is fused behind it. */
QC_API QcValue *qc_fusion_find_end(const QcFusion *self, const QcValue *value);

G_END_DECLS
