/* The fused operators that ONNX Runtime's optimiser saves, written out as the standard ones again.
 */
#include "graph/ops/qc-expansion.h"

#include <math.h>

#define MS "com.microsoft."

/* `addend` may be NULL. */
static QcValue *
add_optional(QcExpansion in, QcValue *value, QcValue *addend)
{
  return addend ? qc_expand(in, "Add", value, addend) : value;
}

/* The plain layer, with the node's first inputs, and its attributes but those of the activation. */
static QcValue *
copy_layer(QcExpansion in, const char *op)
{
  QcValue *result = qc_expand(in, op, in.node->inputs[0], in.node->inputs[1]);

  qc_node_set_input(result->producer, 2, qc_node_input(in.node, 2));
  qc_node_copy_attributes(result->producer, in.node);
  for (guint i = 0; i < in.node->attributes->len; i++) {
    const char *name = ((const QcAttribute *)in.node->attributes->pdata[i])->name;
    if (g_str_has_prefix(name, "activation"))
      qc_node_remove_attribute(result->producer, name);
  }
  return result;
}

/* A parameter that is NaN is left at its default. */
static gboolean
finish_with_activation(QcExpansion in, QcValue *value, const float parameters[2], GError **error)
{
  const char *name = qc_node_get_string(in.node, "activation", "");
  const QcOp *op = qc_op_find(name);

  if (!*name)
    return qc_expansion_finish(in, value);
  if (!op || !qc_op_is_pointwise(op) || op->min_inputs != 1)
    return qc_unsupported(error, "activation '%s' is not supported", name);

  QcValue *result = qc_expand(in, name, value, NULL);
  const char *names[] = {"alpha", g_str_equal(name, "Selu") ? "gamma" : "beta"};
  if (g_str_equal(name, "Clip")) {
    names[0] = "min";
    names[1] = "max";
  }
  for (int i = 0; i < 2; i++)
    if (!isnan(parameters[i]))
      qc_node_set_float(result->producer, names[i], parameters[i]);
  return qc_expansion_finish(in, result);
}

static gboolean
expand_conv(QcGraph *graph, QcNode *node, int opset, GError **error)
{
  QcExpansion in = {graph, node};
  const QcAttribute *listed = qc_node_get_attribute(node, "activation_params", QC_ATTRIBUTE_FLOATS);
  float parameters[2] = {NAN, NAN};

  if (listed)
    memcpy(parameters, listed->data, MIN(listed->count, 2) * sizeof(float));
  return finish_with_activation(
      in, add_optional(in, copy_layer(in, "Conv"), qc_node_input(node, 3)), parameters, error);
}

static gboolean
expand_gemm(QcGraph *graph, QcNode *node, int opset, GError **error)
{
  QcExpansion in = {graph, node};
  float gamma = qc_node_get_float(node, "activation_gamma", NAN);
  float parameters[] = {qc_node_get_float(node, "activation_alpha", NAN),
                        qc_node_get_float(node, "activation_beta", gamma)};

  return finish_with_activation(in, copy_layer(in, "Gemm"), parameters, error);
}

/* transBatch moves the first axis to just ahead of the last; trans then swaps the last two. */
static QcValue *
transpose_operand(QcExpansion in, guint index)
{
  QcValue *value = in.node->inputs[index];
  gboolean swaps = qc_node_get_int(in.node, index == 0 ? "transA" : "transB", 0) != 0;
  gboolean rotates = qc_node_get_int(in.node, index == 0 ? "transBatchA" : "transBatchB", 0) != 0;
  int rank = value->shape.rank;
  gint64 perm[QC_MAX_RANK];

  if (rank < 2 || (!swaps && !rotates))
    return value;
  for (int axis = 0; axis < rank - 2; axis++)
    perm[axis] = rotates ? axis + 1 : axis;

  int rows = rotates ? 0 : rank - 2;
  perm[rank - 2] = swaps ? rank - 1 : rows;
  perm[rank - 1] = swaps ? rows : rank - 1;
  return qc_expand_transpose(in, value, perm, rank);
}

static gboolean
expand_matmul(QcGraph *graph, QcNode *node, int opset, GError **error)
{
  QcExpansion in = {graph, node};
  float alpha = qc_node_get_float(node, "alpha", 1);

  if (node->inputs[0]->shape.rank < 0 || node->inputs[1]->shape.rank < 0)
    return qc_unsupported(error, "the ranks of its inputs must be known");

  QcValue *left = transpose_operand(in, 0);
  QcValue *product = qc_expand(in, "MatMul", left, transpose_operand(in, 1));
  return qc_expansion_finish(in, alpha == 1 ? product : qc_expand_float(in, "Mul", product, alpha));
}

static gboolean
expand_gelu(QcGraph *graph, QcNode *node, int opset, GError **error)
{
  QcExpansion in = {graph, node};
  QcValue *sum = add_optional(in, node->inputs[0], qc_node_input(node, 1));

  return qc_expansion_finish(in, qc_expand_gelu(in, sum, qc_node_is(node, MS "FastGelu")));
}

static gboolean
expand_quick_gelu(QcGraph *graph, QcNode *node, int opset, GError **error)
{
  QcExpansion in = {graph, node};
  float alpha = qc_node_get_float(node, "alpha", 1.702f);
  QcValue *x = node->inputs[0], *scaled = alpha == 1 ? x : qc_expand_float(in, "Mul", x, alpha);

  return qc_expansion_finish(in, qc_expand(in, "Mul", x, qc_expand(in, "Sigmoid", scaled, NULL)));
}

/* Over the last axis, in operators that every opset has. */
static QcValue *
normalize_rows(QcExpansion in, QcValue *x, QcValue *gain, gboolean centre, float epsilon)
{
  if (centre)
    x = qc_expand(in, "Sub", x, qc_expand_mean(in, x, &(gint64){-1}, 1));

  QcValue *variance = qc_expand_mean(in, qc_expand_float(in, "Pow", x, 2), &(gint64){-1}, 1);
  QcValue *padded =
      qc_expand_float(in, "Add", variance, qc_node_get_float(in.node, "epsilon", epsilon));
  QcValue *unit = qc_expand(in, "Div", x, qc_expand(in, "Sqrt", padded, NULL));
  return qc_expand(in, "Mul", unit, gain);
}

static gboolean
check_unused(const QcGraph *graph, const QcNode *node, guint index, GError **error)
{
  const QcValue *output = qc_node_output(node, index);

  if (output && (output->consumers->len > 0 || qc_graph_is_output(graph, output)))
    return qc_unsupported(error, "its statistics are used; export the model for inference");
  return TRUE;
}

static gboolean
expand_skip_norm(QcGraph *graph, QcNode *node, int opset, GError **error)
{
  QcExpansion in = {graph, node};

  if (!check_unused(graph, node, 1, error) || !check_unused(graph, node, 2, error))
    return FALSE;

  QcValue *biased = add_optional(in, node->inputs[0], qc_node_input(node, 4));
  QcNode *adder = qc_expand(in, "Add", biased, node->inputs[1])->producer;
  if (qc_node_output(node, 3))
    qc_node_set_output(adder, 0, node->outputs[3]);

  QcValue *result;
  if (opset >= 17) {
    result = qc_expand(in, "LayerNormalization", adder->outputs[0], node->inputs[2]);
    qc_node_set_input(result->producer, 2, qc_node_input(node, 3));
    qc_node_set_float(result->producer, "epsilon", qc_node_get_float(node, "epsilon", 1e-12f));
  } else {
    result = normalize_rows(in, adder->outputs[0], node->inputs[2], TRUE, 1e-12f);
    result = add_optional(in, result, qc_node_input(node, 3));
  }
  return qc_expansion_finish(in, result);
}

static gboolean
expand_simplified_norm(QcGraph *graph, QcNode *node, int opset, GError **error)
{
  QcExpansion in = {graph, node};
  gint64 axis = qc_node_get_int(node, "axis", -1);

  if (!check_unused(graph, node, 1, error))
    return FALSE;
  if (axis != -1 && axis != node->inputs[0]->shape.rank - 1)
    return qc_unsupported(error, "only the last axis can be normalised");
  return qc_expansion_finish(in,
                             normalize_rows(in, node->inputs[0], node->inputs[1], FALSE, 1e-5f));
}

static void
split_in_three(QcExpansion in, QcValue *value, QcValue *parts[3])
{
  QcNode *split = qc_expand(in, "Split", value, NULL)->producer;

  qc_node_set_int(split, "axis", -1);
  for (guint i = 1; i < 3; i++)
    qc_node_set_output(split, i, qc_graph_derive_value(in.graph, split->name, "part"));
  memcpy(parts, split->outputs, 3 * sizeof *parts);
}

/* Attention projects its input itself; MultiHeadAttention is given the three projections. */
static gboolean
expand_attention(QcGraph *graph, QcNode *node, int opset, GError **error)
{
  QcExpansion in = {graph, node};
  gboolean projects = qc_node_is(node, MS "Attention");
  guint bias = projects ? 2 : 3, score_bias = 5;
  gboolean plain = node->n_inputs <= score_bias + 1 && !qc_node_get_int(node, "do_rotary", 0);
  QcValue *operands[3], *biases[3] = {0};
  gsize n_sizes;
  const gint64 *sizes = qc_node_get_ints(node, "qkv_hidden_sizes", &n_sizes);

  for (guint i = bias + 1; i < score_bias; i++)
    plain &= !qc_node_input(node, i);
  if (!plain || (n_sizes == 3 && sizes[0] != sizes[2]))
    return qc_unsupported(error, "masks, caches, rotations and unequal heads are not supported");
  if (projects) {
    QcValue *projected = qc_expand(in, "MatMul", node->inputs[0], node->inputs[1]);
    split_in_three(in, add_optional(in, projected, qc_node_input(node, bias)), operands);
  } else {
    if (qc_node_input(node, bias))
      split_in_three(in, node->inputs[bias], biases);
    for (guint i = 0; i < 3; i++)
      operands[i] = add_optional(in, node->inputs[i], biases[i]);
  }

  QcNode *attention = qc_expand(in, "Attention", operands[0], operands[1])->producer;
  qc_node_set_input(attention, 2, operands[2]);
  qc_node_set_input(attention, 3, qc_node_input(node, score_bias));
  qc_node_set_int(attention, "q_num_heads", qc_node_get_int(node, "num_heads", 0));
  qc_node_set_int(attention, "kv_num_heads", qc_node_get_int(node, "num_heads", 0));
  qc_node_set_int(attention, "is_causal", qc_node_get_int(node, "unidirectional", 0));
  if (qc_node_get_float(node, "scale", 0) != 0)
    qc_node_set_float(attention, "scale", qc_node_get_float(node, "scale", 0));
  return qc_expansion_finish(in, attention->outputs[0]);
}

/* `ports` are the operands, their scales, their zero points and a bias. */
static gboolean
finish_integer_product(QcExpansion in, QcValue *const ports[7])
{
  QcValue *sums = qc_expand(in, "MatMulInteger", ports[0], ports[1]);

  qc_node_set_input(sums->producer, 2, ports[4]);
  qc_node_set_input(sums->producer, 3, ports[5]);

  QcValue *scale = qc_expand(in, "Mul", ports[2], ports[3]);
  QcValue *product = qc_expand(in, "Mul", qc_expand_cast(in, sums, QC_DTYPE_FLOAT32), scale);
  return qc_expansion_finish(in, add_optional(in, product, ports[6]));
}

static gboolean
expand_integer_to_float(QcGraph *graph, QcNode *node, int opset, GError **error)
{
  QcValue *ports[7];

  for (guint i = 0; i < G_N_ELEMENTS(ports); i++)
    ports[i] = qc_node_input(node, i);
  return finish_integer_product((QcExpansion){graph, node}, ports);
}

static gboolean
expand_dynamic_matmul(QcGraph *graph, QcNode *node, int opset, GError **error)
{
  QcExpansion in = {graph, node};
  QcValue *quantized = qc_expand(in, "DynamicQuantizeLinear", node->inputs[0], NULL);
  QcValue *scale = qc_graph_derive_value(graph, node->name, "scale");
  QcValue *zero_point = qc_graph_derive_value(graph, node->name, "zero_point");

  qc_node_set_output(quantized->producer, 1, scale);
  qc_node_set_output(quantized->producer, 2, zero_point);
  return finish_integer_product(in, (QcValue *[]){quantized, node->inputs[1], scale,
                                                  node->inputs[2], zero_point,
                                                  qc_node_input(node, 3), qc_node_input(node, 4)});
}

const QcOp qc_fused_ops[] = {
    {"SimplifiedLayerNormalization", QC_INPUTS(2, 2), .extra_outputs = 1,
     .upgrade = expand_simplified_norm},
    {MS "Attention", QC_INPUTS(2, 7), .upgrade = expand_attention},
    {MS "BiasGelu", QC_INPUTS(2, 2), .upgrade = expand_gelu},
    {MS "DynamicQuantizeMatMul", QC_INPUTS(3, 5), .upgrade = expand_dynamic_matmul},
    {MS "FastGelu", QC_INPUTS(1, 2), .upgrade = expand_gelu},
    {MS "FusedConv", QC_INPUTS(2, 4), .upgrade = expand_conv},
    {MS "FusedGemm", QC_INPUTS(2, 3), .upgrade = expand_gemm},
    {MS "FusedMatMul", QC_INPUTS(2, 2), .upgrade = expand_matmul},
    {MS "Gelu", QC_INPUTS(1, 1), .upgrade = expand_gelu},
    {MS "MatMulIntegerToFloat", QC_INPUTS(4, 7), .upgrade = expand_integer_to_float},
    {MS "MultiHeadAttention", QC_INPUTS(3, 10), .upgrade = expand_attention},
    {MS "QuickGelu", QC_INPUTS(1, 1), .upgrade = expand_quick_gelu},
    {MS "SkipLayerNormalization", QC_INPUTS(3, 5), .extra_outputs = 3, .upgrade = expand_skip_norm},
    {0},
};
