#include "quantize/qc-given.h"

#include "qgraph/qc-layer.h"
#include "qgraph/qc-quantized-graph.h"

gboolean
qc_graph_is_partly_quantized(const QcGraph *qdq)
{
  g_autoptr(QcGraph) graph = qc_graph_lift(qdq, NULL);
  QcLayer layer;

  for (guint i = 0; graph && i < graph->nodes->len; i++) {
    const QcNode *node = graph->nodes->pdata[i];
    if (qc_layer_describe(node, &layer) &&
        !(node->inputs[0]->quantization && node->inputs[1]->quantization))
      return TRUE;
  }
  return FALSE;
}

QcGraph *
qc_graph_reopen(const QcGraph *qdq, GHashTable *weights, GError **error)
{
  g_autoptr(QcGraph) graph = qc_graph_lift_for_kernels(qdq, NULL, error);

  for (guint i = 0; graph && i < graph->values->len; i++) {
    QcValue *value = graph->values->pdata[i];
    if (!value->constant || !value->quantization)
      continue;
    g_autoptr(QcTensor) real = qc_value_dequantize_constant(value, error);
    if (!real)
      return NULL;
    g_hash_table_insert(weights, g_strdup(value->name), g_steal_pointer(&value->quantization));
    qc_value_set_constant(value, real);
  }
  return g_steal_pointer(&graph);
}

const QcQuantParams *
qc_recipe_find_given(const QcRecipe *recipe, const QcPortConfig *port)
{
  QcLayer layer;

  if (port->role == QC_PORT_ROLE_INPUT || port->role == QC_PORT_ROLE_OUTPUT)
    return port->value->quantization;
  if (port->role != QC_PORT_ROLE_WEIGHT || !recipe->given_weights)
    return NULL;

  const QcQuantParams *params = g_hash_table_lookup(recipe->given_weights, port->value->name);
  qc_layer_describe(port->node, &layer);
  if (!params || qc_dtype_size(params->dtype) > 2 ||
      (params->axis >= 0 && params->axis != layer.scale_axis))
    return NULL;
  for (gsize i = 0; i < params->n_scales; i++)
    if (!(params->scales[i] > 0))
      return NULL;
  return params;
}
