/* The pass that takes a whole graph to its normal form. */
#include "graph/passes/qc-rules.h"
#include "graph/qc-opaque.h"

static const QcRule all_rules[] = {
    qc_rule_drop_copy,        qc_rule_fold_constants,    qc_rule_merge_transposes,
    qc_rule_share_transpose,  qc_rule_shorten_reshape,   qc_rule_resize_by_scales,
    qc_rule_sum_to_add,       qc_rule_mean_to_pool,      qc_rule_explicit_pool_pads,
    qc_rule_dequantize_moves, qc_rule_expand_batch_norm, qc_rule_plain_gemm,
    qc_rule_fuse_affine,      qc_rule_fuse_pad,          qc_rule_inline_if,
    qc_rule_drop_expand,      qc_rule_drop_empty_parts,  NULL,
};

static gboolean
simplify(QcGraph *graph, GError **error)
{
  QcSweep sweep = {.rules = all_rules};

  qc_graph_renew_fold_budget(graph);
  do {
    if (!qc_graph_tidy(graph, error) || !qc_graph_sweep(graph, &sweep, error))
      return FALSE;
  } while (sweep.changed || qc_graph_move_transposes(graph));
  return TRUE;
}

gboolean
qc_graph_optimize(QcGraph *graph, GError **error)
{
  g_autofree QcArray *declared = g_new0(QcArray, graph->outputs->len);

  for (guint i = 0; i < graph->outputs->len; i++) {
    const QcValue *output = graph->outputs->pdata[i];
    declared[i].dtype = output->dtype == QC_DTYPE_FLOAT16 ? QC_DTYPE_FLOAT32 : output->dtype;
    declared[i].shape = output->shape;
  }
  if (!qc_graph_upgrade(graph, QC_WORKING_OPSET, error) || !simplify(graph, error)) {
    qc_graph_blame_operators(graph, error);
    return FALSE;
  }
  qc_graph_infer_layouts(graph);

  /* A file's word on its outputs counts only where inference has nothing to say. */
  for (guint i = 0; i < graph->outputs->len; i++) {
    QcValue *output = graph->outputs->pdata[i];
    if (output->dtype == QC_DTYPE_UNKNOWN)
      output->dtype = declared[i].dtype;
    if (output->shape.rank < 0)
      output->shape = declared[i].shape;
  }
  return TRUE;
}
