/* Gemm and MatMul. */
#include "base/qc-gemm.h"
#include "graph/ops/qc-pointwise.h"

void
qc_multiply_matrices(float *y, const float *a, const float *b, gboolean b_transposed, gint64 rows,
                     gint64 depth, gint64 columns)
{
  QcMatrix right = b_transposed ? qc_matrix_transposed(qc_matrix_dense((float *)b, columns, depth))
                                : qc_matrix_dense((float *)b, depth, columns);

  qc_gemm(y, qc_matrix_dense((float *)a, rows, depth), right);
}

static gboolean
is_transposed(const QcNode *node, guint input)
{
  return qc_node_get_int(node, input == 0 ? "transA" : "transB", 0) != 0;
}

static gboolean
infer_gemm(QcNode *node, GError **error)
{
  const QcValue *bias = qc_node_input(node, 2);
  QcShape a = node->inputs[0]->shape, b = node->inputs[1]->shape, *y = &node->outputs[0]->shape;
  int flip_a = is_transposed(node, 0), flip_b = is_transposed(node, 1);

  if (!qc_check_floats(node, error) || !qc_check_rank(node, 0, 2, 2, error) ||
      !qc_check_rank(node, 1, 2, 2, error))
    return FALSE;
  a = a.rank < 0 ? qc_shape_dynamic(2) : a;
  b = b.rank < 0 ? qc_shape_dynamic(2) : b;
  if (!qc_sizes_agree(a.dims[!flip_a], b.dims[flip_b]))
    return qc_fail_shapes(node, 0, 1, error);
  *y = (QcShape){2, {a.dims[flip_a], b.dims[!flip_b]}};
  if (bias && !qc_shape_broadcasts_to(&bias->shape, y))
    return qc_fail_shapes(node, 1, 2, error);
  return TRUE;
}

static QcMatrix
gemm_operand(const QcNode *node, const QcArray *inputs, guint input)
{
  QcMatrix stored =
      qc_matrix_dense(inputs[input].data, inputs[input].shape.dims[0], inputs[input].shape.dims[1]);

  return is_transposed(node, input) ? qc_matrix_transposed(stored) : stored;
}

QC_LOOP_WITH(finish_gemm, float, 2, const float alpha = qc_node_get_float(node, "alpha", 1);
             const float beta = qc_node_get_float(node, "beta", 1), (alpha)*a + beta * b)

static gboolean
run_gemm(const QcNode *node, const QcArray *inputs, const QcArray *outputs, GError **error)
{
  const QcArray *bias = qc_optional_input(node, inputs, 2);
  QcArray zero = {QC_DTYPE_FLOAT32, .data = &(float){0}};

  qc_gemm(outputs->data, gemm_operand(node, inputs, 0), gemm_operand(node, inputs, 1));
  qc_pointwise_apply(&(QcLoops){.floats = finish_gemm}, node,
                     (QcArray[]){*outputs, bias ? *bias : zero}, 2, outputs);
  return TRUE;
}

static QcValue *
scale_by_attribute(QcGraph *graph, const QcNode *node, QcValue *value, const char *name)
{
  float factor = qc_node_get_float(node, name, 1);

  if (factor == 1)
    return value;

  QcValue *constant = qc_graph_derive_scalar(graph, node->name, name, factor);
  return qc_graph_derive_node(graph, "Mul", node->name, "scaled", value, constant)->outputs[0];
}

/* From opset 29 the left operand may have any rank. Here that is left to MatMul. */
static gboolean
upgrade_gemm(QcGraph *graph, QcNode *node, int opset, GError **error)
{
  int rank = node->inputs[0]->shape.rank;
  gint64 perm[QC_MAX_RANK];

  if (node->opset < 29 || rank == 2 || rank < 1)
    return TRUE;
  for (int axis = 0; axis < rank; axis++)
    perm[axis] = axis < rank - 2 || rank == 1 ? axis : 2 * rank - 3 - axis;
  if (is_transposed(node, 0))
    qc_node_set_ints(qc_graph_prepend_node(graph, node, 0, "Transpose", "left"), "perm", perm,
                     rank);
  if (is_transposed(node, 1))
    qc_graph_prepend_node(graph, node, 1, "Transpose", "right");
  qc_node_set_input(node, 1, scale_by_attribute(graph, node, node->inputs[1], "alpha"));
  if (qc_node_input(node, 2) && qc_node_get_float(node, "beta", 1) != 0)
    qc_node_set_input(qc_graph_append_node(graph, node, 0, "Add", "bias"), 1,
                      scale_by_attribute(graph, node, node->inputs[2], "beta"));
  qc_node_trim_inputs(node, 2);
  qc_node_become(node, "MatMul");
  return TRUE;
}

static QcAxisLink
link_gemm(const QcNode *node, guint input, int axis)
{
  if (input == 2)
    return qc_link_broadcast(node, input, axis);
  return (axis ^ is_transposed(node, input)) == (int)input ? (QcAxisLink){input, FALSE}
                                                           : QC_NO_LINK;
}

static void
layout_gemm(const QcNode *node)
{
  qc_value_label(node->inputs[0], is_transposed(node, 0) ? "CN" : "NC");
  qc_value_label(node->inputs[1], is_transposed(node, 1) ? "OI" : "IO");
  qc_value_label(qc_node_input(node, 2), ".O");
  qc_value_label(node->outputs[0], "NC");
}

/* A MatMul operand as a stack of matrices. A vector is a row on the left, a column on the right. */
typedef struct {
  QcShape stack;
  gint64 rows, columns;
} Stack;

static Stack
as_stack(const QcShape *shape, guint input)
{
  Stack operand = {*shape, 1, 1};

  operand.stack.rank = MAX(shape->rank - 2, 0);
  if (shape->rank > 1 || input == 1)
    operand.rows = shape->dims[operand.stack.rank];
  if (shape->rank > 1 || input == 0)
    operand.columns = shape->dims[shape->rank - 1];
  return operand;
}

gboolean
qc_matmul_infer_shape(QcNode *node, GError **error)
{
  if (!qc_check_rank(node, 0, 1, QC_MAX_RANK, error) ||
      !qc_check_rank(node, 1, 1, QC_MAX_RANK, error))
    return FALSE;

  Stack a = as_stack(&node->inputs[0]->shape, 0), b = as_stack(&node->inputs[1]->shape, 1);
  QcShape shape = a.stack;
  if (!qc_sizes_agree(a.columns, b.rows) || !qc_shape_broadcast(&shape, &b.stack))
    return qc_fail_shapes(node, 0, 1, error);
  if (node->inputs[0]->shape.rank > 1)
    shape.dims[shape.rank++] = a.rows;
  if (node->inputs[1]->shape.rank > 1)
    shape.dims[shape.rank++] = b.columns;
  node->outputs[0]->shape = shape;
  return TRUE;
}

static gboolean
infer_matmul(QcNode *node, GError **error)
{
  return qc_check_floats(node, error) && qc_matmul_infer_shape(node, error);
}

void
qc_matmul_find_operands(const QcArray *inputs, const QcArray *output, gint64 product,
                        gint64 matrices[2])
{
  int rank = MAX(MAX(inputs[0].shape.rank, inputs[1].shape.rank) - 2, 0);

  for (guint i = 0; i < 2; i++) {
    Stack operand = as_stack(&inputs[i].shape, i);
    gint64 strides[QC_MAX_RANK] = {0}, rest = product;

    qc_shape_strides(&operand.stack, rank, strides);
    matrices[i] = 0;
    for (int axis = rank - 1; axis >= 0; rest /= output->shape.dims[axis--])
      matrices[i] += rest % output->shape.dims[axis] * strides[axis];
  }
}

static gboolean
run_matmul(const QcNode *node, const QcArray *inputs, const QcArray *outputs, GError **error)
{
  Stack a = as_stack(&inputs[0].shape, 0), b = as_stack(&inputs[1].shape, 1);
  gint64 count = qc_shape_product(&outputs->shape, 0, MAX(a.stack.rank, b.stack.rank));

  for (gint64 product = 0; product < count; product++) {
    gint64 matrices[2];
    qc_matmul_find_operands(inputs, outputs, product, matrices);
    qc_multiply_matrices(qc_array_at(outputs, product * a.rows * b.columns),
                         qc_array_at(&inputs[0], matrices[0] * a.rows * a.columns),
                         qc_array_at(&inputs[1], matrices[1] * b.rows * b.columns), FALSE, a.rows,
                         a.columns, b.columns);
  }
  return TRUE;
}

static QcAxisLink
link_matmul(const QcNode *node, guint input, int axis)
{
  int summed = node->inputs[input]->shape.rank - 1 - (int)input;

  if (node->inputs[0]->shape.rank < 2 || node->inputs[1]->shape.rank < 2 || axis == summed)
    return QC_NO_LINK;
  return qc_link_broadcast(node, input, axis);
}

/* Only a product with weights says what its axes are. */
static void
layout_matmul(const QcNode *node)
{
  const QcValue *right = node->inputs[1];
  const char *pattern = node->inputs[0]->shape.rank == 2 ? "NC" : ".C";

  if (right->shape.rank != 2 || !qc_value_is_weights(right))
    return;
  qc_value_label(node->inputs[0], pattern);
  qc_value_label(node->inputs[1], "IO");
  qc_value_label(node->outputs[0], pattern);
}

const QcOp qc_matmul_ops[] = {
    {"Gemm", QC_OP_GEMM, infer_gemm, run_gemm, QC_INPUTS(2, 3), .any_rank = TRUE,
     .upgrade = upgrade_gemm, .link = link_gemm, .layout = layout_gemm},
    {"MatMul", QC_OP_MATMUL, infer_matmul, run_matmul, QC_INPUTS(2, 2), .link = link_matmul,
     .layout = layout_matmul},
    {0},
};
