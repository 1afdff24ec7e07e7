/* QuantizeLinear and DequantizeLinear, with a scale for the tensor or for each place on an axis. */
#include "graph/ops/qc-expansion.h"
#include "graph/ops/qc-pointwise.h"

static gboolean
is_per_axis(const QcShape *scale)
{
  return scale->rank == 1 && scale->dims[0] != 1;
}

static gboolean
check_parameters(QcNode *node, QcDType quantized, GError **error)
{
  const QcValue *input = node->inputs[0], *scale = node->inputs[1];
  int axis;

  node->outputs[0]->shape = input->shape;
  if (!qc_check_dtype(node, 1, QC_DTYPE_FLOAT32, error) ||
      !qc_check_dtype(node, 2, quantized, error) || !qc_check_rank(node, 1, 0, 1, error))
    return FALSE;
  if (!is_per_axis(&scale->shape))
    return scale->shape.rank < 0 || qc_check_scalar(node, 2, error);
  return input->shape.rank < 0 || (qc_node_read_axis(node, 1, &axis, error) &&
                                   qc_check_vector(node, 1, input->shape.dims[axis], error) &&
                                   qc_check_vector(node, 2, scale->shape.dims[0], error));
}

static gboolean
check_quantized_type(gint64 dtype, gboolean allow_int32, GError **error)
{
  if (dtype >= QC_DTYPE_UINT8 && dtype <= (allow_int32 ? QC_DTYPE_INT32 : QC_DTYPE_INT16))
    return TRUE;
  return qc_unsupported(
      error, "only quantized values of 8 or 16 bits are supported, and int32 for a bias");
}

static gboolean
infer_quantize(QcNode *node, GError **error)
{
  const QcValue *zero_point = qc_node_input(node, 2);
  gint64 quantized = zero_point ? zero_point->dtype : qc_node_get_int(node, "output_dtype", 0);

  quantized = quantized ? quantized : QC_DTYPE_UINT8;
  if (!check_quantized_type(quantized, FALSE, error))
    return FALSE;
  node->outputs[0]->dtype = quantized;
  return qc_check_dtype(node, 0, QC_DTYPE_FLOAT32, error) &&
         check_parameters(node, quantized, error);
}

static gboolean
infer_dequantize(QcNode *node, GError **error)
{
  return check_quantized_type(node->inputs[0]->dtype, TRUE, error) &&
         check_parameters(node, node->inputs[0]->dtype, error);
}

#define QUANTIZED_RANGE                                             \
  QcDType quantized = node->outputs[0]->dtype;                      \
  const float levels = qc_dtype_size(quantized) == 1 ? 256 : 65536; \
  const float min = quantized == QC_DTYPE_INT8 || quantized == QC_DTYPE_INT16 ? -levels / 2 : 0

QC_LOOP_WITH(quantize_floats, float, 3, QUANTIZED_RANGE,
             qc_clamp(a / b, min - c, min + levels - 1 - c) + QC_ROUNDER - QC_ROUNDER + c)
QC_LOOP(dequantize_floats, float, 3, (a - c) * b)

static const QcLoops quantize_loops = {.floats = quantize_floats};
static const QcLoops dequantize_loops = {.floats = dequantize_floats};

static gboolean
run_linear(const QcNode *node, const QcArray *inputs, const QcArray *outputs, GError **error)
{
  QcArray operands[] = {inputs[0], inputs[1], {QC_DTYPE_FLOAT32, .data = &(float){0}}};
  QcShape shape = {0};

  if (is_per_axis(&inputs[1].shape)) {
    shape.rank = inputs->shape.rank - qc_node_axis(node, 1);
    for (int axis = 0; axis < shape.rank; axis++)
      shape.dims[axis] = axis == 0 ? inputs[1].shape.dims[0] : 1;
  }
  operands[1].shape = shape;
  if (qc_node_input(node, 2))
    operands[2] = (QcArray){inputs[2].dtype, shape, inputs[2].data};
  qc_pointwise_apply(node->op->details, node, operands, 3, outputs);
  return TRUE;
}

static QcAxisLink
link_linear(const QcNode *node, guint input, int axis)
{
  int along = is_per_axis(&node->inputs[1]->shape) ? qc_node_axis(node, 1) : -1;

  return input == 0 ? (QcAxisLink){axis, axis == along} : (QcAxisLink){along, TRUE};
}

static void
permute_linear(QcGraph *graph, QcNode *node, const int *place)
{
  if (is_per_axis(&node->inputs[1]->shape))
    qc_permute_axis(node, 1, place);
}

/* Input `index`, in float, with each block's number repeated for all its places. */
static QcValue *
repeat_blocks(QcExpansion in, guint index, QcValue *blocks)
{
  QcValue *numbers = qc_expand_cast(in, in.node->inputs[index], QC_DTYPE_FLOAT32);
  QcValue *repeated = qc_expand(in, "Gather", numbers, blocks);

  qc_node_set_int(repeated->producer, "axis", qc_node_get_int(in.node, "axis", 1));
  return repeated;
}

/* No integer kernel takes a scale for each block, so the arithmetic is written out in float. */
static gboolean
expand_blocked(QcExpansion in)
{
  const QcNode *node = in.node;
  const QcValue *zero_point = qc_node_input(node, 2);
  QcValue *length = qc_expand_size(in, node->inputs[0], qc_node_get_int(node, "axis", 1));
  QcValue *places = qc_expand(in, "Range", qc_expand_scalar(in, 0), length);

  qc_node_set_input(places->producer, 2, qc_expand_scalar(in, 1));

  QcValue *blocks =
      qc_expand(in, "Div", places, qc_expand_scalar(in, qc_node_get_int(node, "block_size", 1)));
  QcValue *scales = repeat_blocks(in, 1, blocks);
  QcValue *result = qc_expand_cast(in, node->inputs[0], QC_DTYPE_FLOAT32);
  if (node->op->kind == QC_OP_DEQUANTIZE) {
    if (zero_point)
      result = qc_expand(in, "Sub", result, repeat_blocks(in, 2, blocks));
    return qc_expansion_finish(in, qc_expand(in, "Mul", result, scales));
  }

  result = qc_expand(in, "Round", qc_expand(in, "Div", result, scales), NULL);
  if (zero_point)
    result = qc_expand(in, "Add", result, repeat_blocks(in, 2, blocks));
  /* With a scale of 1, the plain operator only saturates. */
  result = qc_expand_float(in, "QuantizeLinear", result, 1);
  qc_node_set_int(result->producer, "output_dtype",
                  zero_point ? zero_point->dtype : qc_node_get_int(node, "output_dtype", 0));
  return qc_expansion_finish(in, result);
}

/* Float16 has been widened, so no other precision is left to ask for. */
static gboolean
upgrade_linear(QcGraph *graph, QcNode *node, int opset, GError **error)
{
  qc_node_remove_attribute(node, node->op->kind == QC_OP_QUANTIZE ? "precision" : "output_dtype");
  if (qc_node_get_int(node, "block_size", 0) != 0)
    return expand_blocked((QcExpansion){graph, node});
  return TRUE;
}

#define LINEAR(name, kind, infer, loops)                                                          \
  name, kind, infer, run_linear, QC_INPUTS(2, 3), .any_rank = TRUE, .upgrade = upgrade_linear,    \
                                                  .link = link_linear, .permute = permute_linear, \
                                                  .details = (loops)

const QcOp qc_quantize_ops[] = {
    {LINEAR("DequantizeLinear", QC_OP_DEQUANTIZE, infer_dequantize, &dequantize_loops),
     .dtype = QC_DTYPE_FLOAT32},
    {LINEAR("QuantizeLinear", QC_OP_QUANTIZE, infer_quantize, &quantize_loops)},
    {0},
};
