#include "qc-paddle-weights.h"

#include "program/qc-paddle-program.h"

#include <math.h>

const float *
pd_value_floats(const QcValue *value)
{
  return value && value->constant && value->dtype == QC_DTYPE_FLOAT32
             ? qc_tensor_array(value->constant).data
             : NULL;
}

QcNode *
pd_value_only_reader(const QcGraph *graph, const QcValue *value)
{
  return value->consumers->len == 1 && !qc_graph_is_output(graph, value)
             ? value->consumers->pdata[0]
             : NULL;
}

gboolean
pd_node_is_symmetric(const QcNode *node)
{
  const QcValue *zero_point = qc_node_input(node, 2);
  gsize size = 0;
  const guint8 *bytes = zero_point && zero_point->constant
                            ? g_bytes_get_data(qc_tensor_get_bytes(zero_point->constant), &size)
                            : NULL;

  for (gsize i = 0; i < size; i++)
    if (bytes[i])
      return FALSE;
  return pd_value_floats(node->inputs[1]) && (bytes || !zero_point);
}

void
pd_weights_clear(PdWeights *self)
{
  g_clear_pointer(&self->steps, g_free);
}

/* -1 for other nodes. */
static int
find_channel_axis(const QcNode *layer)
{
  if (layer->op->kind == QC_OP_CONV)
    return 0;
  if (layer->op->kind != QC_OP_GEMM && layer->op->kind != QC_OP_MATMUL)
    return -1;
  return layer->inputs[1]->shape.rank == 2 ? !qc_node_get_int(layer, "transB", 0) : -1;
}

gboolean
pd_weights_read(PdWeights *self, const QcNode *layer)
{
  int axis = find_channel_axis(layer);
  const QcNode *node = axis < 0 ? NULL : layer->inputs[1]->producer;

  if (!node || node->op->kind != QC_OP_DEQUANTIZE || !node->inputs[0]->constant ||
      !pd_node_is_symmetric(node))
    return FALSE;

  QcArray codes = qc_tensor_array(node->inputs[0]->constant);
  gint64 n_scales = qc_shape_count(&node->inputs[1]->shape);
  gint64 stated = (qc_node_get_int(node, "axis", 1) + codes.shape.rank) % codes.shape.rank;
  if ((codes.dtype != QC_DTYPE_INT8 && codes.dtype != QC_DTYPE_INT16) ||
      qc_shape_count(&codes.shape) == 0 || (n_scales != 1 && stated != axis))
    return FALSE;
  *self = (PdWeights){codes, axis, codes.shape.dims[axis], g_new(float, codes.shape.dims[axis])};
  for (gint64 i = 0; i < self->n_channels; i++)
    self->steps[i] = pd_value_floats(node->inputs[1])[i % n_scales];
  return TRUE;
}

/* The second input of a Mul or Add, if that has a finite number for each channel or for all. */
static const float *
read_channel_numbers(const QcNode *node, gint64 n_channels, gint64 *count)
{
  const QcShape *shape = &node->inputs[1]->shape;
  const float *numbers = pd_value_floats(node->inputs[1]);
  int axis = 1 - (node->inputs[0]->shape.rank - shape->rank);

  *count = qc_shape_count(shape);
  if (!numbers || axis > 1 ||
      (*count != 1 && !(*count == n_channels && axis >= 0 && shape->dims[axis] == n_channels)))
    return NULL;
  for (gint64 i = 0; i < *count; i++)
    if (!isfinite(numbers[i]))
      return NULL;
  return numbers;
}

static QcValue *
add_constant(QcGraph *graph, const QcNode *layer, const char *role, QcDType dtype,
             const QcShape *shape, gconstpointer data)
{
  g_autoptr(QcTensor) tensor = pd_tensor_new(dtype, shape, data);
  g_autofree char *name = g_strconcat(layer->name, "_", role, NULL);

  return qc_graph_add_constant(graph, name, tensor);
}

/* Steps must stay positive, so a negative gain turns the codes instead. */
static gboolean
scale_weights(QcGraph *graph, QcNode *layer, PdWeights *weights, const float *gains, gint64 n_gains)
{
  const QcShape *shape = &weights->codes.shape, list = {1, {weights->n_channels}};
  gint64 count = qc_shape_count(shape),
         run = qc_shape_product(shape, weights->axis + 1, shape->rank);
  QcNode *dequantize = layer->inputs[1]->producer;

  if (weights->codes.dtype != QC_DTYPE_INT8 || !pd_value_only_reader(graph, layer->inputs[1]))
    return FALSE;
  g_autofree gint8 *codes = g_memdup2(weights->codes.data, count);
  g_autofree gint8 *zeros = g_new0(gint8, weights->n_channels);
  for (gint64 i = 0; i < count; i++) {
    float gain = gains[i / run % n_gains];
    if (gain < 0 && codes[i] == G_MININT8)
      return FALSE;
    codes[i] = (gint8)(codes[i] * ((gain > 0) - (gain < 0)));
  }
  for (gint64 i = 0; i < weights->n_channels; i++)
    weights->steps[i] = MAX(weights->steps[i] * fabsf(gains[i % n_gains]), PD_LEAST_WEIGHT_STEP);
  qc_node_set_input(dequantize, 0,
                    add_constant(graph, layer, "weights", QC_DTYPE_INT8, shape, codes));
  qc_node_set_input(dequantize, 1,
                    add_constant(graph, layer, "scale", QC_DTYPE_FLOAT32, &list, weights->steps));
  qc_node_set_input(dequantize, 2,
                    add_constant(graph, layer, "zero_point", QC_DTYPE_INT8, &list, zeros));
  qc_node_set_int(dequantize, "axis", weights->axis);
  return TRUE;
}

static gboolean
fold_next(QcGraph *graph, QcNode *layer)
{
  QcNode *next = layer->outputs[0] ? pd_value_only_reader(graph, layer->outputs[0]) : NULL;
  const QcValue *old_bias = qc_node_input(layer, 2);
  g_auto(PdWeights) weights = {0};
  gint64 count;

  if (!next || (next->op->kind != QC_OP_MUL && next->op->kind != QC_OP_ADD) ||
      layer->op->kind == QC_OP_MATMUL || qc_node_get_float(layer, "beta", 1) != 1 ||
      !pd_weights_read(&weights, layer))
    return FALSE;

  const QcShape list = {1, {weights.n_channels}};
  const float *numbers = read_channel_numbers(next, weights.n_channels, &count);
  const float *old = pd_value_floats(old_bias);
  if (!numbers || (old_bias && !(old && qc_shape_equal(&old_bias->shape, &list))) ||
      (next->op->kind == QC_OP_MUL && !scale_weights(graph, layer, &weights, numbers, count)))
    return FALSE;

  g_autofree float *bias = g_new(float, weights.n_channels);
  for (gint64 i = 0; i < weights.n_channels; i++)
    bias[i] = next->op->kind == QC_OP_MUL ? (old ? old[i] : 0) * numbers[i % count]
                                          : (old ? old[i] : 0) + numbers[i % count];
  qc_node_set_input(layer, 2, add_constant(graph, layer, "bias", QC_DTYPE_FLOAT32, &list, bias));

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
