/* Operators on quantized tensors. Each is rewritten as its float operator, with DequantizeLinear
 * ahead and QuantizeLinear behind. A tensor's scale and zero point are the inputs that follow it.
 */
#include "graph/ops/qc-ops.h"

typedef struct {
  const char *op;
  guint first, count; /* the quantized inputs, three ports each; a count of 0 is any number */
  guint result;       /* the output's scale */
  guint bias;         /* int32, at the product of the first two scales; or 0 */
} Form;

static QcValue *
dequantize(QcGraph *graph, QcValue *const *ports, int axis)
{
  QcNode *next = qc_graph_add_node(graph, "DequantizeLinear", NULL);

  for (guint i = 0; i < 3; i++)
    qc_node_set_input(next, i, ports[i]);
  qc_node_set_output(next, 0, qc_graph_derive_value(graph, ports[0]->name, "dequantized"));
  if (qc_shape_count(&ports[1]->shape) != 1)
    qc_node_set_int(next, "axis", axis);
  return next->outputs[0];
}

/* The axis of input `index` that has a scale for each place. */
static int
scale_axis(const QcNode *node, const Form *form, guint index)
{
  if (index != 1 || !form->count || strcmp(form->op, "Conv") == 0)
    return 0;
  return qc_node_get_int(node, "transB", 0) ? 0 : MAX(node->inputs[3]->shape.rank - 1, 0);
}

static QcValue *
dequantize_bias(QcGraph *graph, QcValue *const *ports, QcValue *bias)
{
  QcValue *scale =
      qc_graph_derive_node(graph, "Mul", bias->name, "scale", ports[1], ports[4])->outputs[0];

  scale->shape = ports[4]->shape;
  return dequantize(graph, (QcValue *[]){bias, scale, NULL}, MAX(bias->shape.rank - 1, 0));
}

static void
transpose_around(QcGraph *graph, QcNode *node, int rank)
{
  gint64 to_first[QC_MAX_RANK] = {0, rank - 1}, to_last[QC_MAX_RANK] = {0};

  for (int axis = 1; axis < rank - 1; axis++) {
    to_first[axis + 1] = axis;
    to_last[axis] = axis + 1;
  }
  to_last[rank - 1] = 1;
  qc_node_set_ints(qc_graph_prepend_node(graph, node, 0, "Transpose", "channels_first"), "perm",
                   to_first, rank);
  qc_node_set_ints(qc_graph_append_node(graph, node, 0, "Transpose", "channels_last"), "perm",
                   to_last, rank);
}

/* ONNX Runtime's operators have attributes that the standard ones lack. */
static gboolean
adopt_attributes(QcGraph *graph, QcNode *node, int rank, GError **error)
{
  gboolean channels_last = qc_node_get_int(node, "channels_last", 0) != 0;

  if (qc_node_is(node, "Softmax")) {
    node->opset = qc_node_get_int(node, "opset", 13) < 13 ? 12 : 13;
    qc_node_set_int(node, "axis", qc_node_get_int(node, "axis", -1));
  }
  if (qc_node_is(node, "Gemm") && qc_node_input(node, 2))
    qc_node_set_float(node, "beta", qc_node_get_float(node, "alpha", 1));
  qc_node_remove_attribute(node, "opset");
  qc_node_remove_attribute(node, "channels_last");
  if (channels_last && rank < 3)
    return qc_invalid(error, "its input must have at least 3 axes");
  if (channels_last)
    transpose_around(graph, node, rank);
  return TRUE;
}

static gboolean
expand(QcGraph *graph, QcNode *node, int opset, GError **error)
{
  const Form *form = node->op->details;
  guint count = form->count ? form->count : (node->n_inputs - form->first + 2) / 3;
  g_autofree QcValue **ports = g_new0(QcValue *, node->n_inputs + 9);
  g_autofree QcValue **operands = g_new0(QcValue *, count + 1);

  memcpy(ports, node->inputs, node->n_inputs * sizeof *ports);
  for (guint i = 0; i < count; i++) {
    QcValue **quantized = ports + form->first + 3 * i;
    if (!quantized[0] || !quantized[1])
      return qc_invalid(error, "a quantized input or its scale is missing");
    operands[i] = dequantize(graph, quantized, scale_axis(node, form, i));
  }
  if (form->bias && ports[form->bias])
    operands[count++] = dequantize_bias(graph, ports, ports[form->bias]);

  /* Where's condition stays ahead of the quantized inputs. */
  guint kept = form->result > 0 ? form->first : 0;
  qc_node_trim_inputs(node, kept);
  for (guint i = 0; i < count; i++)
    qc_node_set_input(node, kept + i, operands[i]);
  node->op = qc_op_find(form->op);
  if (ports[form->result]) {
    QcNode *quantize = qc_graph_append_node(graph, node, 0, "QuantizeLinear", "quantize");
    QcValue *zero_point = ports[form->result + 1];
    g_autoptr(QcTensor) zero =
        qc_tensor_from(ports[form->first]->dtype, &(QcShape){0}, &(gint64){0});

    qc_node_set_input(quantize, 1, ports[form->result]);
    qc_node_set_input(quantize, 2,
                      zero_point ? zero_point
                                 : qc_graph_derive_constant(graph, node->name, "zero", zero));
  }
  return adopt_attributes(graph, node, ports[form->first]->shape.rank, error);
}

static gboolean
make_standard(QcGraph *graph, QcNode *node, int opset, GError **error)
{
  const QcValue *quantized = qc_node_input(node, 2) ? node->inputs[2] : node->inputs[0];

  if (qc_dtype_size(quantized->dtype) == 2 && opset < 21)
    return qc_unsupported(error, "quantized values of 16 bits need a model of opset 21 or later");
  node->op = qc_op_find(strrchr(node->op->name, '.') + 1);
  return TRUE;
}

#define MS "com.microsoft."
#define EXPANDS(name, min, max, ...)                                     \
  name, QC_INPUTS(min, max), .upgrade = expand, .details = &(const Form) \
  {                                                                      \
    __VA_ARGS__                                                          \
  }
#define UNARY(op) EXPANDS(MS "QLinear" op, 2, 5, op, 0, 1, 3, 0)
#define BINARY(op) EXPANDS(MS "QLinear" op, 2, 8, op, 0, 2, 6, 0)

const QcOp qc_qoperator_ops[] = {
    {EXPANDS("QLinearConv", 8, 9, "Conv", 0, 2, 6, 8)},
    {EXPANDS("QLinearMatMul", 8, 8, "MatMul", 0, 2, 6, 0)},
    {MS "DequantizeLinear", QC_INPUTS(2, 3), .upgrade = make_standard},
    {EXPANDS(MS "QGemm", 5, 9, "Gemm", 0, 2, 7, 6)},
    {BINARY("Add")},
    {UNARY("AveragePool")},
    {EXPANDS(MS "QLinearConcat", 5, QC_VARIADIC, "Concat", 2, 0, 0, 0)},
    {UNARY("GlobalAveragePool")},
    {UNARY("LeakyRelu")},
    {BINARY("Mul")},
    {UNARY("Sigmoid")},
    {UNARY("Softmax")},
    {EXPANDS(MS "QLinearWhere", 9, 9, "Where", 1, 2, 7, 0)},
    {MS "QuantizeLinear", QC_INPUTS(2, 3), .upgrade = make_standard},
    {0},
};
