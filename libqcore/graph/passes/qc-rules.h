/* A sweep infers each node in running order, and lets rules rewrite it. */
#pragma once

#include "graph/ops/qc-ops.h"
#include "graph/qc-passes.h"

/* Returns whether it changed the graph. The node and everything ahead of it are inferred. A rule
 * never changes what a value holds, and the nodes that it adds are swept too. */
typedef gboolean (*QcRule)(QcGraph *graph, QcNode *node);

typedef struct {
  /* Runs before a node is inferred, and again for as long as it changes the operator. */
  gboolean (*prepare)(QcGraph *graph, QcNode *node, GError **error);
  const QcRule *rules; /* ended by NULL */
  gboolean changed;    /* set when a rule applies */
} QcSweep;

/* Leaves the graph tidy. */
gboolean qc_graph_sweep(QcGraph *graph, QcSweep *sweep, GError **error);

/* qc-simplify.c */
gboolean qc_rule_drop_copy(QcGraph *graph, QcNode *node);
gboolean qc_rule_drop_empty_parts(QcGraph *graph, QcNode *node);
gboolean qc_rule_drop_expand(QcGraph *graph, QcNode *node);
gboolean qc_rule_fold_constants(QcGraph *graph, QcNode *node);
/* Call before a series of sweeps with that rule. */
void qc_graph_renew_fold_budget(QcGraph *graph);
gboolean qc_rule_shorten_reshape(QcGraph *graph, QcNode *node);
gboolean qc_rule_resize_by_scales(QcGraph *graph, QcNode *node);
gboolean qc_rule_sum_to_add(QcGraph *graph, QcNode *node);
gboolean qc_rule_mean_to_pool(QcGraph *graph, QcNode *node);
gboolean qc_rule_explicit_pool_pads(QcGraph *graph, QcNode *node);
gboolean qc_rule_dequantize_moves(QcGraph *graph, QcNode *node);

/* ops/qc-control.c */
gboolean qc_rule_inline_if(QcGraph *graph, QcNode *node);

/* qc-upgrade-early.c */
gboolean qc_node_upgrade_to_opset_7(QcGraph *graph, QcNode *node, GError **error);

/* qc-fuse.c */
gboolean qc_rule_expand_batch_norm(QcGraph *graph, QcNode *node);
gboolean qc_rule_plain_gemm(QcGraph *graph, QcNode *node);
gboolean qc_rule_fuse_affine(QcGraph *graph, QcNode *node);
gboolean qc_rule_fuse_pad(QcGraph *graph, QcNode *node);

/* qc-transposes.c */
gboolean qc_rule_merge_transposes(QcGraph *graph, QcNode *node);
gboolean qc_rule_share_transpose(QcGraph *graph, QcNode *node);
/* Whether the node leaves its first input's elements in their order. */
gboolean qc_node_keeps_order(const QcNode *node);
/* Reorders the axes of whole regions wherever that saves transpositions, for a sweep to finish. */
gboolean qc_graph_move_transposes(QcGraph *graph);
