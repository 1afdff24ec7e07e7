/* Brings a model's graph to the quantized graph that Paddle can hold. */
#include "qc-paddle-export.h"

#include "graph/qc-passes.h"

/* What is no layer's weights in Paddle's sense is written in float. */
static gboolean
dequantize_constants(QcGraph *graph, QcNode *node, GError **error)
{
  g_autoptr(QcQuantParams) weights = pd_layer_get_weight_params(node);

  for (guint i = 0; i < node->n_inputs; i++) {
    const QcValue *value = node->inputs[i];
    if (!value || !value->constant || !value->quantization || (i == 1 && weights))
      continue;
    g_autoptr(QcTensor) real = qc_value_dequantize_constant(value, error);
    if (!real)
      return FALSE;
    qc_node_feed(graph, node, i, "float", real);
  }
  return TRUE;
}

/* Paddle's ops always use all of int8, so narrower limits need a Clip. */
static void
clip_to_limits(QcGraph *graph, QcNode *identity)
{
  const QcQuantParams *params = identity->outputs[0]->quantization;
  const QcValue *input = identity->inputs[0];
  float min, max;

  if (params->min <= -PD_QUANTIZED_MAX && params->max >= PD_QUANTIZED_MAX)
    return;
  qc_quant_params_get_range(params, 0, &min, &max);
  QcNode *clip = qc_graph_prepend_node(graph, identity, 0, "Clip", "clipped");
  qc_node_set_input(clip, 1, qc_graph_derive_scalar(graph, input->name, "min", min));
  qc_node_set_input(clip, 2, qc_graph_derive_scalar(graph, input->name, "max", max));
  qc_node_infer(clip, NULL);
}

/* No op of Paddle quantizes its own result, so each quantized activation gets an Identity. */
static gboolean
separate_quantization(QcGraph *graph, QcValue *value, GError **error)
{
  const QcQuantParams *params = value->quantization;

  if (params->dtype != QC_DTYPE_INT8 || params->n_scales > 1 ||
      !qc_quant_params_is_symmetric(params) || params->rounding != QC_ROUNDING_HALF_EVEN)
    return qc_fail(
        error, QC_ERROR_UNSUPPORTED,
        "tensor '%s' is not symmetric int8 with one scale, as Paddle needs; quantize the "
        "float model with platform paddle",
        value->name);

  QcNode *identity = value->producer;
  if (qc_value_skip_requantize(value) == value) {
    QcValue *quantized = qc_graph_add_requantize(graph, value, value->quantization);
    identity = quantized->producer;
    qc_value_redirect_uses(value, quantized);
    qc_node_set_input(identity, 0, value);
    qc_value_set_quantization(value, NULL);
    for (guint i = 0; i < graph->outputs->len; i++)
      if (graph->outputs->pdata[i] == value)
        graph->outputs->pdata[i] = quantized;
    if (qc_graph_is_output(graph, quantized)) {
      g_autofree char *name = g_strdup(value->name);
      qc_graph_rename_value(graph, value, "unquantized");
      qc_graph_rename_value(graph, quantized, name);
    }
  }
  clip_to_limits(graph, identity);
  return TRUE;
}

QcGraph *
pd_graph_prepare(const QcGraph *qdq, GError **error)
{
  g_autoptr(QcGraph) inferred = qc_graph_copy(qdq);
  g_autoptr(QcGraph) graph =
      qc_graph_infer_shapes(inferred, error) ? qc_graph_lift(inferred, error) : NULL;

  if (!graph)
    return NULL;
  for (guint i = 0; i < graph->nodes->len; i++)
    if (!dequantize_constants(graph, graph->nodes->pdata[i], error))
      return NULL;
  for (guint i = 0, n_values = graph->values->len; i < n_values; i++) {
    QcValue *value = graph->values->pdata[i];
    if (value->quantization && !value->constant && !separate_quantization(graph, value, error))
      return NULL;
  }
  return pd_graph_fold_into_weights(graph, error) ? g_steal_pointer(&graph) : NULL;
}
