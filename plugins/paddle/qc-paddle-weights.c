#include "qc-paddle-weights.h"

#include "qgraph/qc-layer.h"

#include <math.h>

QcQuantParams *
pd_layer_get_weight_params(const QcNode *node)
{
  QcLayer layer;

  if (node->op->kind == QC_OP_CONV_TRANSPOSE || !qc_layer_describe(node, &layer))
    return NULL;

  const QcQuantParams *stored = node->inputs[1]->quantization;
  if (!stored || (stored->dtype != QC_DTYPE_INT8 && stored->dtype != QC_DTYPE_INT16) ||
      !qc_quant_params_is_symmetric(stored) ||
      (stored->n_scales > 1 && stored->axis != layer.scale_axis))
    return NULL;

  QcQuantParams *params =
      qc_quant_params_new(stored->name, stored->dtype, layer.n_outputs, layer.scale_axis);
  for (gsize i = 0; i < params->n_scales; i++)
    params->scales[i] = stored->scales[i % stored->n_scales];
  return params;
}

/* The second input of a Mul or Add, if that has a finite number for each channel or for all. */
static const float *
read_channel_numbers(const QcNode *node, gint64 n_channels, gint64 *count)
{
  const QcShape *shape = &node->inputs[1]->shape;
  const float *numbers = qc_value_floats(node->inputs[1]);
  int axis = 1 - (node->inputs[0]->shape.rank - shape->rank);

  *count = qc_shape_count(shape);
  gboolean is_per_channel =
      *count == n_channels && axis >= 0 && axis < shape->rank && shape->dims[axis] == n_channels;
  if (!numbers || axis > 1 || (*count != 1 && !is_per_channel))
    return NULL;
  for (gint64 i = 0; i < *count; i++)
    if (!isfinite(numbers[i]))
      return NULL;
  return numbers;
}

/* Scales must stay positive, so a negative gain negates the integers instead. */
static gboolean
scale_weights(QcGraph *graph, QcNode *layer, QcQuantParams *params, const float *gains,
              gint64 n_gains)
{
  const QcValue *weights = layer->inputs[1];
  gint64 count = qc_shape_count(&weights->shape);
  gint64 run = qc_shape_product(&weights->shape, params->axis + 1, weights->shape.rank);

  if (params->dtype != QC_DTYPE_INT8)
    return FALSE;
  g_autoptr(QcTensor) scaled =
      qc_tensor_from(QC_DTYPE_INT8, &weights->shape, qc_tensor_array(weights->constant).data);
  gint8 *integers = qc_tensor_array(scaled).data;
  for (gint64 i = 0; i < count; i++) {
    float gain = gains[i / run % n_gains];
    if (gain < 0 && integers[i] == G_MININT8)
      return FALSE;
    if (gain <= 0)
      integers[i] = (gint8)(gain < 0 ? -integers[i] : 0);
  }
  for (gsize i = 0; i < params->n_scales; i++)
    params->scales[i] = MAX(params->scales[i] * fabsf(gains[i % n_gains]), PD_LEAST_WEIGHT_SCALE);
  qc_node_feed(graph, layer, 1, "weights", scaled);
  qc_value_set_quantization(layer->inputs[1], params);
  return TRUE;
}

static gboolean
fold_next(QcGraph *graph, QcNode *layer)
{
  g_autoptr(QcQuantParams) params = layer->outputs[0] ? pd_layer_get_weight_params(layer) : NULL;
  const QcValue *output = layer->outputs[0], *old_bias = qc_node_input(layer, 2);

  if (!params || layer->op->kind == QC_OP_MATMUL || qc_node_get_float(layer, "beta", 1) != 1 ||
      output->quantization || !qc_graph_has_one_use(graph, output))
    return FALSE;

  QcNode *next = output->consumers->pdata[0];
  gboolean multiplies = next->op->kind == QC_OP_MUL;
  if (!multiplies && next->op->kind != QC_OP_ADD)
    return FALSE;

  gint64 count, n_channels = (gint64)params->n_scales;
  const float *numbers = read_channel_numbers(next, n_channels, &count);
  const float *old = qc_value_floats(old_bias);
  if (!numbers || (old_bias && !old))
    return FALSE;
  if (multiplies && !scale_weights(graph, layer, params, numbers, count))
    return FALSE;

  g_autofree float *bias = g_new(float, n_channels);
  for (gint64 i = 0; i < n_channels; i++) {
    float before = old ? old[i] : 0;
    bias[i] = multiplies ? before * numbers[i % count] : before + numbers[i % count];
  }
  qc_node_feed_floats(graph, layer, 2, "bias", bias, n_channels);

  QcValue *result = next->outputs[0];
  qc_node_set_output(next, 0, NULL);
  qc_node_set_output(layer, 0, result);
  return TRUE;
}

gboolean
pd_graph_fold_into_weights(QcGraph *graph, GError **error)
{
  for (guint i = 0; i < graph->nodes->len; i++)
    while (fold_next(graph, graph->nodes->pdata[i]))
      continue;
  return qc_graph_tidy(graph, error);
}
