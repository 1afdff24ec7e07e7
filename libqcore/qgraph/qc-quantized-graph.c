#include "qgraph/qc-quantized-graph.h"

#include "graph/ops/qc-array.h"

#include <math.h>

void
qc_value_set_quantization(QcValue *value, QcQuantParams *params)
{
  G_GNUC_UNUSED g_autoptr(QcQuantParams) previous = value->quantization;

  value->quantization = params ? qc_quant_params_ref(params) : NULL;
}

QcValue *
qc_graph_add_requantize(QcGraph *graph, QcValue *value, QcQuantParams *params)
{
  QcNode *node = qc_graph_derive_node(graph, "Identity", value->name, "requantized", value, NULL);
  QcValue *result = node->outputs[0];

  result->dtype = QC_DTYPE_FLOAT32;
  result->shape = value->shape;
  memcpy(result->layout, value->layout, sizeof result->layout);
  memcpy(result->symbols, value->symbols, sizeof result->symbols);
  qc_value_set_quantization(result, params);
  return result;
}

QcValue *
qc_value_skip_requantize(const QcValue *value)
{
  if (value->quantization && qc_node_is(value->producer, "Identity"))
    return value->producer->inputs[0];
  return (QcValue *)value;
}

QcTensor *
qc_value_dequantize_constant(const QcValue *value, GError **error)
{
  const QcQuantParams *params = value->quantization;

  if (!params)
    return qc_tensor_ref(value->constant);
  QcTensor *result = qc_tensor_alloc(QC_DTYPE_FLOAT32, &value->shape, error);
  if (!result)
    return NULL;

  float *reals = qc_tensor_array(result).data;
  gint64 count = qc_shape_count(&value->shape);
  gint64 run = qc_shape_product(&value->shape, params->axis + 1, value->shape.rank);
  qc_convert(reals, QC_DTYPE_FLOAT32, qc_tensor_array(value->constant).data, value->dtype, count);
  for (gint64 start = 0; start < count; start += run) {
    gsize channel = start / run % params->n_scales;
    float scale = params->scales[channel], zero_point = (float)params->zero_points[channel];
    for (gint64 i = start; i < start + run; i++)
      reals[i] = (reals[i] - zero_point) * scale;
  }
  return result;
}

gboolean
qc_quant_params_suit_kernels(const QcQuantParams *params)
{
  return qc_dtype_size(params->dtype) == 1 && params->n_scales == 1 &&
         params->rounding == QC_ROUNDING_HALF_EVEN && isnormal(params->scales[0]);
}
