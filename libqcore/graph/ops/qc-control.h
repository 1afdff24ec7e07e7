/* What If, Loop and Scan share. */
#pragma once

#include "base/qc-limits.h"
#include "graph/ops/qc-ops.h"
#include "graph/qc-subgraph.h"

/* Fails unless the subgraph is there, with so many inputs of its own and at least so many outputs.
 */
gboolean qc_check_subgraph(const QcNode *node, const char *name, guint n_inputs, guint n_outputs,
                           GError **error);
/* Runs a subgraph on `own`, followed by the captured ones among the node's `inputs`. */
GPtrArray *qc_node_run_subgraph(const QcNode *node, const char *name, QcTensor *const *own,
                                QcTensor *const *inputs, GError **error);
/* Reads a tensor that must have one element. */
gboolean qc_read_condition(const QcTensor *tensor, gboolean *condition, GError **error);
/* Keeps of `shape` what `other` agrees with. */
void qc_shape_keep_common(QcShape *shape, const QcShape *other);
/* The `run` of an operator that has `evaluate`, for when its outputs' shapes are static. */
gboolean qc_run_by_evaluating(const QcNode *node, const QcArray *inputs, const QcArray *outputs,
                              GError **error);

#define QC_CONTROL_FLOW(op_name, infer_function, upgrade_function, evaluate_function) \
  .name = (op_name), .infer = (infer_function), .run = qc_run_by_evaluating,          \
  .upgrade = (upgrade_function), .evaluate = (evaluate_function), .any_rank = TRUE,   \
  .max_inputs = QC_MAX_NODE_PORTS, .extra_outputs = QC_MAX_NODE_PORTS
