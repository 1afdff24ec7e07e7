/* Rules that move a node's work into the weights or the window of its neighbour. */
#include "graph/passes/qc-rules.h"

#include <math.h>

static float *
floats_of(QcTensor *tensor)
{
  return qc_tensor_array(tensor).data;
}

static QcTensor *
new_vector(gint64 length)
{
  return qc_tensor_alloc(QC_DTYPE_FLOAT32, &(QcShape){1, {length}}, NULL);
}

/* Mul and Add, which other rules then fuse where they can. */
gboolean
qc_rule_expand_batch_norm(QcGraph *graph, QcNode *node)
{
  if (!qc_node_is(node, "BatchNormalization") || node->inputs[0]->shape.rank < 0)
    return FALSE;

  const float *gain = qc_value_floats(node->inputs[1]), *bias = qc_value_floats(node->inputs[2]);
  const float *mean = qc_value_floats(node->inputs[3]),
              *variance = qc_value_floats(node->inputs[4]);
  double epsilon = qc_node_get_float(node, "epsilon", 1e-5f);
  QcShape shape = {node->inputs[0]->shape.rank - 1,
                   {node->outputs[0]->shape.dims[1], 1, 1, 1, 1, 1, 1}};
  g_autoptr(QcTensor) scales = qc_tensor_alloc(QC_DTYPE_FLOAT32, &shape, NULL);
  g_autoptr(QcTensor) shifts = qc_tensor_alloc(QC_DTYPE_FLOAT32, &shape, NULL);
  if (!gain || !bias || !mean || !variance || !scales || !shifts)
    return FALSE;

  float *scale = floats_of(scales), *shift = floats_of(shifts);
  for (gint64 c = 0; c < shape.dims[0]; c++) {
    scale[c] = gain[c] / sqrt(variance[c] + epsilon);
    shift[c] = bias[c] - (double)mean[c] * scale[c];
  }
  qc_node_become(node, "Add");
  qc_node_trim_inputs(node, 1);
  qc_node_feed(graph, qc_graph_prepend_node(graph, node, 0, "Mul", "scaled"), 1, "by", scales);
  qc_node_feed(graph, node, 1, "shift", shifts);
  return TRUE;
}

/* A float constant that has one number, or one for each channel of a layer's output. */
typedef struct {
  const float *values;
  gint64 stride;
} PerChannel;

static gboolean
read_per_channel(const QcValue *value, const QcShape *output, PerChannel *numbers)
{
  int axis = 1 - (output->rank - value->shape.rank);
  gint64 count = qc_shape_count(&value->shape);

  *numbers = (PerChannel){qc_value_floats(value), count > 1};
  return numbers->values && value->shape.rank <= output->rank &&
         (count == 1 ||
          (axis >= 0 && count == output->dims[1] && count == value->shape.dims[axis]));
}

/* FALSE unless the node has constant weights, and a constant bias for each channel or none. */
static gboolean
read_bias(const QcNode *node, PerChannel *bias)
{
  static const float zero = 0;
  QcOpKind kind = node ? node->op->kind : QC_OP_GENERIC;

  if ((kind != QC_OP_CONV && kind != QC_OP_CONV_TRANSPOSE && kind != QC_OP_GEMM) ||
      !qc_value_floats(node->inputs[1]) || qc_shape_count(&node->inputs[1]->shape) == 0)
    return FALSE;
  *bias = (PerChannel){&zero, 0};
  return !qc_node_input(node, 2) ||
         read_per_channel(node->inputs[2], &(QcShape){2, {1, node->outputs[0]->shape.dims[1]}},
                          bias);
}

static QC_MULTIVERSION(void, scale_rows,
                       (float *to, const float *from, QcSpan span, gint64 rows_per_group,
                        PerChannel scale),
                       (to, from, span, rows_per_group, scale))
{
  for (gint64 row = 0; row < span.outer; row++) {
    for (gint64 place = 0; place < span.size; place++) {
      float factor = scale.values[(row / rows_per_group * span.size + place) * scale.stride];
      for (gint64 i = 0; i < span.inner; i++)
        *to++ = *from++ * factor;
    }
  }
}

static gboolean
scale_weights(QcGraph *graph, QcNode *layer, PerChannel scale)
{
  const QcValue *weights = layer->inputs[1];
  QcOpKind kind = layer->op->kind;
  int axis = kind == QC_OP_GEMM ? !qc_node_get_int(layer, "transB", 0) : kind != QC_OP_CONV;
  gint64 groups = kind == QC_OP_CONV_TRANSPOSE ? qc_node_get_int(layer, "group", 1) : 1;
  QcSpan span = qc_shape_span(&weights->shape, axis, axis + 1);
  g_autoptr(QcTensor) scaled = qc_tensor_alloc(QC_DTYPE_FLOAT32, &weights->shape, NULL);

  if (!scaled)
    return FALSE;
  scale_rows(floats_of(scaled), qc_value_floats(weights), span, span.outer / groups, scale);
  qc_node_feed(graph, layer, 1, "weights", scaled);
  return TRUE;
}

/* A product of a matrix with constant weights is a Gemm whose alpha and beta are 1, and whose bias
 * is a vector. */
gboolean
qc_rule_plain_gemm(QcGraph *graph, QcNode *node)
{
  PerChannel bias;

  if (node->op->kind == QC_OP_MATMUL && node->inputs[0]->shape.rank == 2 &&
      node->inputs[1]->shape.rank == 2 && qc_value_floats(node->inputs[1])) {
    qc_node_become(node, "Gemm");
    return TRUE;
  }
  if (node->op->kind != QC_OP_GEMM || !read_bias(node, &bias))
    return FALSE;

  const QcValue *given = qc_node_input(node, 2);
  float alpha = qc_node_get_float(node, "alpha", 1), beta = qc_node_get_float(node, "beta", 1);
  QcShape shape = {1, {node->outputs[0]->shape.dims[1]}};
  if (alpha == 1 && beta == 1 && (!given || qc_shape_equal(&given->shape, &shape)))
    return FALSE;

  g_autoptr(QcTensor) vector = new_vector(shape.dims[0]);
  if (!vector || (alpha != 1 && !scale_weights(graph, node, (PerChannel){&alpha, 0})))
    return FALSE;
  float *values = floats_of(vector);
  for (gint64 c = 0; c < shape.dims[0]; c++)
    values[c] = beta * bias.values[c * bias.stride];
  if (given)
    qc_node_feed(graph, node, 2, "bias", vector);
  qc_node_remove_attribute(node, "alpha");
  qc_node_remove_attribute(node, "beta");
  return TRUE;
}

/* What a node does to input `port`, as x * scale + shift, when its other input is `number`. */
static gboolean
as_affine(const QcNode *node, guint port, float number, float *scale, float *shift)
{
  gboolean subtracts = qc_node_is(node, "Sub");

  *scale = subtracts && port == 1 ? -1 : 1;
  *shift = 0;
  if (node->op->kind == QC_OP_ADD || subtracts)
    *shift = subtracts && port == 0 ? -number : number;
  else if (node->op->kind == QC_OP_MUL)
    *scale = number;
  else if (port == 0)
    *scale = 1 / number;
  else
    return FALSE;
  return isfinite(*scale) && isfinite(*shift);
}

gboolean
qc_rule_fuse_affine(QcGraph *graph, QcNode *node)
{
  if (node->op->kind != QC_OP_ADD && node->op->kind != QC_OP_MUL && !qc_node_is(node, "Sub") &&
      !qc_node_is(node, "Div"))
    return FALSE;

  guint port = node->inputs[0]->constant != NULL;
  const QcValue *input = node->inputs[port];
  QcNode *layer = input->producer;
  PerChannel numbers, bias;
  if (!qc_graph_has_one_use(graph, input) || !read_bias(layer, &bias) ||
      !read_per_channel(node->inputs[!port], &input->shape, &numbers))
    return FALSE;

  gint64 channels = input->shape.dims[1];
  g_autoptr(QcTensor) scales = new_vector(channels), biases = new_vector(channels);
  if (!scales || !biases)
    return FALSE;

  float *scale = floats_of(scales), *shift = floats_of(biases);
  gboolean rescales = FALSE, has_bias = qc_node_input(layer, 2) != NULL;
  for (gint64 c = 0; c < channels; c++) {
    if (!as_affine(node, port, numbers.values[c * numbers.stride], &scale[c], &shift[c]))
      return FALSE;
    shift[c] += bias.values[c * bias.stride] * scale[c];
    rescales |= scale[c] != 1;
    has_bias |= shift[c] != 0;
  }
  if (rescales && !scale_weights(graph, layer, (PerChannel){scale, 1}))
    return FALSE;
  if (has_bias)
    qc_node_feed(graph, layer, 2, "bias", biases);
  qc_node_set_output(layer, 0, node->outputs[0]);
  qc_node_detach(node);
  return TRUE;
}

static gboolean
read_zero_pads(const QcNode *pad, QcInts *pads)
{
  if (!qc_node_is(pad, "Pad") || pad->inputs[0]->shape.rank < 0 ||
      strcmp(qc_node_get_string(pad, "mode", "constant"), "constant") != 0 ||
      !qc_node_read_pads(pad, pads, NULL))
    return FALSE;
  for (int i = 0; i < pads->count; i++)
    if (pads->items[i] < 0 || (pads->items[i] > 0 && i % (pads->count / 2) < 2))
      return FALSE;

  const float *value = qc_value_floats(qc_node_input(pad, 2));
  return pad->inputs[0]->dtype == QC_DTYPE_FLOAT32 &&
         (value ? *value == 0 : !qc_node_input(pad, 2));
}

/* Zeros count in an average, and never change the maximum of what is not negative. */
static gboolean
pool_takes_zeros(const QcNode *node, const QcValue *input, gboolean has_pads)
{
  gsize count;
  const gint64 *dilations = qc_node_get_ints(node, "dilations", &count);
  float min, max;

  for (gsize i = 0; i < count; i++)
    if (dilations[i] != 1)
      return FALSE;
  if (qc_node_get_int(node, "ceil_mode", 0) || qc_node_output(node, 1))
    return FALSE;
  if (qc_node_is(node, "AveragePool"))
    return !has_pads || qc_node_get_int(node, "count_include_pad", 0);
  return input->producer && input->producer->op->kind == QC_OP_CLAMP &&
         qc_node_get_clamp(input->producer, &min, &max) && min >= 0 && max >= 0;
}

gboolean
qc_rule_fuse_pad(QcGraph *graph, QcNode *node)
{
  const char *mode = qc_node_get_string(node, "auto_pad", "");
  gboolean is_pool = qc_node_is(node, "MaxPool") || qc_node_is(node, "AveragePool");
  const QcNode *pad = node->inputs[0]->producer;
  QcInts pads;

  if ((node->op->kind != QC_OP_CONV && !is_pool) || g_str_has_prefix(mode, "SAME") ||
      !read_zero_pads(pad, &pads) || node->outputs[0]->shape.rank < 0)
    return FALSE;

  gsize n_own, n_kernel;
  int rank = pads.count / 2, n = rank - 2;
  const gint64 *own = qc_node_get_ints(node, "pads", &n_own);
  const gint64 *kernel = qc_node_get_ints(node, "kernel_shape", &n_kernel);
  gint64 total[2 * QC_MAX_RANK];
  gboolean has_pads = FALSE;
  for (int i = 0; i < 2 * n; i++) {
    gint64 before = n_own > 0 && strcmp(mode, "VALID") != 0 ? own[i] : 0;
    has_pads |= before > 0;
    total[i] = before + pads.items[i / n * rank + 2 + i % n];
    if (is_pool && total[i] >= kernel[i % n])
      return FALSE;
  }
  if (is_pool && !pool_takes_zeros(node, pad->inputs[0], has_pads))
    return FALSE;
  if (qc_node_is(node, "AveragePool"))
    qc_node_set_int(node, "count_include_pad", 1);
  qc_node_remove_attribute(node, "auto_pad");
  qc_node_set_ints(node, "pads", total, 2 * n);
  qc_node_set_input(node, 0, pad->inputs[0]);
  return TRUE;
}
