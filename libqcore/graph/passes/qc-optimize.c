/* The passes that take a whole graph to its normal form, to static shapes, and to its results. */
#include "graph/passes/qc-rules.h"

static const QcRule all_rules[] = {
    qc_rule_drop_copy,        qc_rule_fold_constants,    qc_rule_merge_transposes,
    qc_rule_share_transpose,  qc_rule_shorten_reshape,   qc_rule_resize_by_scales,
    qc_rule_sum_to_add,       qc_rule_mean_to_pool,      qc_rule_explicit_pool_pads,
    qc_rule_dequantize_moves, qc_rule_expand_batch_norm, qc_rule_plain_gemm,
    qc_rule_fuse_affine,      qc_rule_fuse_pad,          NULL,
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
  g_autofree QcShape *declared = g_new0(QcShape, graph->outputs->len);

  for (guint i = 0; i < graph->outputs->len; i++)
    declared[i] = ((QcValue *)graph->outputs->pdata[i])->shape;
  if (!qc_graph_upgrade(graph, QC_WORKING_OPSET, error) || !simplify(graph, error))
    return FALSE;
  qc_graph_infer_layouts(graph);

  /* A file's word on its outputs counts only where inference has nothing to say. */
  for (guint i = 0; i < graph->outputs->len; i++) {
    QcValue *output = graph->outputs->pdata[i];
    if (output->shape.rank < 0)
      output->shape = declared[i];
  }
  return TRUE;
}

static gboolean
fix_input(QcValue *input, const QcShape *shape, GError **error)
{
  if (!qc_shape_is_static(shape) || !qc_shape_fits(shape, &input->shape)) {
    g_autofree char *declared = qc_shape_to_string(&input->shape);
    g_autofree char *given = qc_shape_to_string(shape);
    return qc_fail(error, QC_ERROR_MISMATCH, "input '%s' has shape %s, and cannot take %s",
                   input->name, declared, given);
  }
  input->shape = *shape;
  return qc_value_check_size(input, error);
}

static gboolean
check_static(const QcNode *node, GError **error)
{
  for (guint i = 0; i < node->n_outputs; i++) {
    if (node->outputs[i] && !qc_shape_is_static(&node->outputs[i]->shape)) {
      g_set_error(error, QC_ERROR, QC_ERROR_UNSUPPORTED,
                  "the size of '%s' depends on the data, which is not supported",
                  node->outputs[i]->name);
      qc_node_prefix_error(node, error);
      return FALSE;
    }
  }
  return TRUE;
}

QcGraph *
qc_graph_specialize(const QcGraph *graph, const QcShape *shapes, GError **error)
{
  g_autoptr(QcGraph) copy = qc_graph_copy(graph);
  QcSweep sweep = {.rules = (const QcRule[]){qc_rule_fold_constants, NULL}};

  for (guint i = 0; i < copy->inputs->len; i++)
    if (!fix_input(copy->inputs->pdata[i], &shapes[i], error))
      return NULL;
  qc_graph_renew_fold_budget(copy);
  if (!qc_graph_sweep(copy, &sweep, error))
    return NULL;
  for (guint i = 0; i < copy->nodes->len; i++)
    if (!check_static(copy->nodes->pdata[i], error))
      return NULL;
  return g_steal_pointer(&copy);
}

/* Turns the node's outputs into constants, and lets go of inputs that nothing else needs. */
static gboolean
evaluate_node(const QcGraph *graph, QcNode *node, GError **error)
{
  g_autoptr(GPtrArray) results = qc_node_compute(node, error);

  if (!results) {
    qc_node_prefix_error(node, error);
    return FALSE;
  }
  for (guint i = 0; i < node->n_outputs; i++)
    if (node->outputs[i])
      qc_value_set_constant(node->outputs[i], results->pdata[i]);
  for (guint i = 0; i < node->n_inputs; i++) {
    QcValue *input = node->inputs[i];
    if (input && qc_graph_has_one_use(graph, input))
      g_clear_pointer(&input->constant, qc_tensor_unref);
    qc_node_set_input(node, i, NULL);
  }
  return TRUE;
}

GPtrArray *
qc_graph_evaluate(const QcGraph *graph, QcTensor *const *inputs, GError **error)
{
  g_autofree QcShape *shapes = g_new0(QcShape, graph->inputs->len);

  for (guint i = 0; i < graph->inputs->len; i++) {
    const QcValue *input = graph->inputs->pdata[i];
    if (qc_tensor_get_dtype(inputs[i]) != input->dtype) {
      g_set_error(error, QC_ERROR, QC_ERROR_MISMATCH, "input '%s' is %s, and cannot take %s",
                  input->name, qc_dtype_name(input->dtype),
                  qc_dtype_name(qc_tensor_get_dtype(inputs[i])));
      return NULL;
    }
    shapes[i] = *qc_tensor_shape(inputs[i]);
  }
  g_autoptr(QcGraph) copy = qc_graph_specialize(graph, shapes, error);
  if (!copy)
    return NULL;
  for (guint i = 0; i < copy->inputs->len; i++)
    qc_value_set_constant(copy->inputs->pdata[i], inputs[i]);
  for (guint i = 0; i < copy->nodes->len; i++)
    if (!evaluate_node(copy, copy->nodes->pdata[i], error))
      return NULL;

  GPtrArray *outputs = g_ptr_array_new_with_free_func((GDestroyNotify)qc_tensor_unref);
  for (guint i = 0; i < copy->outputs->len; i++)
    g_ptr_array_add(outputs, qc_tensor_ref(((QcValue *)copy->outputs->pdata[i])->constant));
  return outputs;
}
