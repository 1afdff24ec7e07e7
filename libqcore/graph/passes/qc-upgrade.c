#include "graph/passes/qc-rules.h"

static QcTensor *
widen(QcTensor *tensor, GError **error)
{
  QcArray array = qc_tensor_array(tensor);

  return array.dtype == QC_DTYPE_FLOAT16 ? qc_array_convert(&array, QC_DTYPE_FLOAT32, error)
                                         : qc_tensor_ref(tensor);
}

static gboolean
widen_value(QcValue *value, GError **error)
{
  if (value->dtype == QC_DTYPE_FLOAT16 && value->constant) {
    g_autoptr(QcTensor) wide = widen(value->constant, error);
    if (!wide)
      return FALSE;
    qc_value_set_constant(value, wide);
  } else if (value->dtype == QC_DTYPE_FLOAT16) {
    value->dtype = QC_DTYPE_FLOAT32;
  }
  return TRUE;
}

static gboolean
upgrade_node(QcGraph *graph, QcNode *node, GError **error)
{
  const QcAttribute *value = qc_node_get_attribute(node, "value", QC_ATTRIBUTE_TENSOR);

  if (value) {
    g_autoptr(QcTensor) wide = widen(value->data, error);
    if (!wide)
      return FALSE;
    qc_node_set_tensor(node, "value", wide);
  }
  if (qc_node_get_int(node, "to", 0) == QC_DTYPE_FLOAT16)
    qc_node_set_int(node, "to", QC_DTYPE_FLOAT32);
  if (qc_node_is(node, "EyeLike") && qc_node_get_int(node, "dtype", 0) == QC_DTYPE_FLOAT16)
    qc_node_set_int(node, "dtype", QC_DTYPE_FLOAT32);
  if (node->opset < 7 && !qc_node_upgrade_to_opset_7(graph, node, error))
    return FALSE;
  if (!qc_node_check_ports(node, error))
    return FALSE;
  for (guint i = 0; i < node->n_inputs; i++)
    if (node->inputs[i] && !qc_value_check_size(node->inputs[i], error))
      return FALSE;
  return !node->op->upgrade || node->op->upgrade(graph, node, graph->opset, error);
}

gboolean
qc_graph_upgrade(QcGraph *graph, int opset, GError **error)
{
  if (opset > QC_NEWEST_OPSET)
    return qc_fail(error, QC_ERROR_INVALID_OPTION, "opset %d is not known; the newest is %d", opset,
                   QC_NEWEST_OPSET);
  if (!qc_graph_tidy(graph, error))
    return FALSE;
  for (guint i = 0; i < graph->values->len; i++)
    if (!widen_value(graph->values->pdata[i], error))
      return FALSE;
  graph->opset = MAX(MAX(opset, graph->opset), QC_WORKING_OPSET);
  if (!qc_graph_sweep(graph, &(QcSweep){.prepare = upgrade_node}, error))
    return FALSE;
  for (guint i = 0; i < graph->nodes->len; i++)
    ((QcNode *)graph->nodes->pdata[i])->opset = graph->opset;
  return TRUE;
}
