/* Operators that look at diagonals, or put single elements in their place. */
#include "graph/ops/qc-ops.h"

#include <math.h>

static gboolean
infer_triangle(QcNode *node, GError **error)
{
  node->outputs[0]->shape = node->inputs[0]->shape;
  return qc_check_rank(node, 0, 2, QC_MAX_RANK, error) && qc_check_scalar(node, 1, error);
}

static gboolean
run_triangle(const QcNode *node, const QcArray *inputs, const QcArray *outputs, GError **error)
{
  QcSpan span = qc_shape_span(&inputs->shape, inputs->shape.rank - 2, inputs->shape.rank - 1);
  gboolean upper = qc_node_get_int(node, "upper", 1) != 0;
  double diagonal = qc_node_input(node, 1) ? qc_array_get(&inputs[1], 0) : 0;
  gsize item = qc_dtype_size(inputs->dtype);

  memcpy(outputs->data, inputs->data, qc_shape_count(&inputs->shape) * item);
  for (gint64 row = 0; row < span.outer * span.size; row++) {
    double edge = (double)(row % span.size) + diagonal + !upper;
    gint64 split = edge > 0 ? (gint64)MIN(edge, span.inner) : 0;
    memset(qc_array_at(outputs, row * span.inner + (upper ? 0 : split)), 0,
           (upper ? split : span.inner - split) * item);
  }
  return TRUE;
}

static gboolean
infer_eye(QcNode *node, GError **error)
{
  gint64 dtype = qc_node_get_int(node, "dtype", node->inputs[0]->dtype);

  if (dtype < 0 || dtype > G_MAXUINT8 || dtype == QC_DTYPE_FLOAT16 || qc_dtype_size(dtype) == 0)
    return qc_unsupported(error, "ONNX element type %" G_GINT64_FORMAT " is not supported", dtype);
  node->outputs[0]->dtype = dtype;
  node->outputs[0]->shape = node->inputs[0]->shape;
  return qc_check_rank(node, 0, 2, 2, error);
}

static gboolean
run_eye(const QcNode *node, const QcArray *inputs, const QcArray *outputs, GError **error)
{
  gint64 rows = outputs->shape.dims[0], columns = outputs->shape.dims[1];
  gint64 diagonal = CLAMP(qc_node_get_int(node, "k", 0), -rows, columns);

  memset(outputs->data, 0, rows * columns * qc_dtype_size(outputs->dtype));
  for (gint64 row = MAX(-diagonal, 0); row < MIN(rows, columns - diagonal); row++)
    qc_convert(qc_array_at(outputs, row * columns + row + diagonal), outputs->dtype, &(float){1},
               QC_DTYPE_FLOAT32, 1);
  return TRUE;
}

static gboolean
infer_determinant(QcNode *node, GError **error)
{
  QcShape shape = node->inputs[0]->shape;

  if (!qc_check_floats(node, error) || !qc_check_rank(node, 0, 2, QC_MAX_RANK, error))
    return FALSE;
  shape.rank -= 2;
  if (!qc_sizes_agree(shape.dims[shape.rank], shape.dims[shape.rank + 1]))
    return qc_invalid(error, "its matrices must be square");
  node->outputs[0]->shape = shape;
  return TRUE;
}

/* Gaussian elimination with partial pivoting, in place. */
static double
eliminate(double *matrix, gint64 size)
{
  double determinant = 1;

  for (gint64 k = 0; k < size && determinant != 0; k++) {
    double *top = matrix + k * size, *pivot = top;
    for (double *row = top; row < matrix + size * size; row += size)
      pivot = fabs(row[k]) > fabs(pivot[k]) ? row : pivot;
    for (gint64 i = k; i < size; i++) {
      double moved = top[i];
      top[i] = pivot[i];
      pivot[i] = moved;
    }
    determinant *= pivot == top ? top[k] : -top[k];
    for (double *row = top + size; top[k] != 0 && row < matrix + size * size; row += size)
      for (gint64 i = size - 1; i >= k; i--)
        row[i] -= row[k] / top[k] * top[i];
  }
  return determinant;
}

static gboolean
run_determinant(const QcNode *node, const QcArray *inputs, const QcArray *outputs, GError **error)
{
  g_autoptr(QcTensor) copy = qc_array_convert(inputs, QC_DTYPE_FLOAT64, error);
  gint64 size = inputs->shape.dims[inputs->shape.rank - 1];

  for (gint64 i = 0; copy && i < qc_shape_count(&outputs->shape); i++)
    ((float *)outputs->data)[i] =
        eliminate((double *)qc_tensor_array(copy).data + i * size * size, size);
  return copy != NULL;
}

static gboolean
infer_one_hot(QcNode *node, GError **error)
{
  const QcValue *indices = node->inputs[0];
  const QcTensor *depth = qc_value_elements(node->inputs[1]);
  QcInts sizes = {.count = indices->shape.rank + 1};
  int along;

  node->outputs[0]->dtype = node->inputs[2]->dtype;
  if (indices->shape.rank < 0)
    return TRUE;
  if (!qc_check_scalar(node, 1, error) || !qc_check_vector(node, 2, 2, error) ||
      !qc_resolve_axis(qc_node_get_int(node, "axis", -1), sizes.count, &along, error))
    return FALSE;
  for (int axis = 0; axis < indices->shape.rank; axis++)
    sizes.items[axis < along ? axis : axis + 1] = qc_value_size(indices, axis);
  sizes.items[along] = QC_UNKNOWN;
  if (depth)
    qc_convert(&sizes.items[along], QC_DTYPE_INT64, qc_tensor_array(depth).data,
               qc_tensor_get_dtype(depth), 1);
  return qc_value_set_sizes(node->outputs[0], &sizes, error);
}

static gboolean
run_one_hot(const QcNode *node, const QcArray *inputs, const QcArray *outputs, GError **error)
{
  gsize item = qc_dtype_size(outputs->dtype);
  int axis;

  qc_resolve_axis(qc_node_get_int(node, "axis", -1), outputs->shape.rank, &axis, NULL);

  QcSpan span = qc_shape_span(&outputs->shape, axis, axis + 1);
  qc_fill(outputs->data, inputs[2].data, item, qc_shape_count(&outputs->shape));
  for (gint64 i = 0; i < span.outer * span.inner; i++) {
    double index = trunc(qc_array_get(inputs, i));
    index += index < 0 ? (double)span.size : 0;
    if (index >= 0 && index < (double)span.size)
      memcpy(qc_array_at(outputs, (i / span.inner * span.size + (gint64)index) * span.inner +
                                      i % span.inner),
             qc_array_at(&inputs[2], 1), item);
  }
  return TRUE;
}

static gboolean
infer_reverse(QcNode *node, GError **error)
{
  gint64 batch_axis = qc_node_get_int(node, "batch_axis", 1);

  node->outputs[0]->shape = node->inputs[0]->shape;
  if ((batch_axis != 0 && batch_axis != 1) ||
      qc_node_get_int(node, "time_axis", 0) != 1 - batch_axis)
    return qc_invalid(error, "batch_axis and time_axis must be 0 and 1, in either order");
  return qc_check_rank(node, 0, 2, QC_MAX_RANK, error) && qc_check_indices(node, 1, error) &&
         qc_check_vector(node, 1, node->inputs[0]->shape.dims[batch_axis], error);
}

static gboolean
run_reverse(const QcNode *node, const QcArray *inputs, const QcArray *outputs, GError **error)
{
  QcSpan span = qc_shape_span(&inputs->shape, 1, 2);
  gboolean batch_first = qc_node_get_int(node, "batch_axis", 1) == 0;

  for (gint64 i = 0; i < span.outer * span.size; i++) {
    gint64 sample = batch_first ? i / span.size : i % span.size;
    gint64 time = batch_first ? i % span.size : i / span.size;
    double length = qc_array_get(&inputs[1], sample);

    if (length < 0 || length > (double)(batch_first ? span.size : span.outer))
      return qc_fail(error, QC_ERROR_INVALID_DATA, "a sequence cannot have length %g", length);

    gint64 shift = time < (gint64)length ? (gint64)length - 1 - 2 * time : 0;
    gint64 source = i + shift * (batch_first ? 1 : span.size);
    memcpy(qc_array_at(outputs, i * span.inner), qc_array_at(inputs, source * span.inner),
           span.inner * qc_dtype_size(inputs->dtype));
  }
  return TRUE;
}

const QcOp qc_matrices_ops[] = {
    {"Det", QC_OP_GENERIC, infer_determinant, run_determinant, QC_INPUTS(1, 1)},
    {"EyeLike", QC_OP_GENERIC, infer_eye, run_eye, QC_INPUTS(1, 1)},
    {"OneHot", QC_OP_GENERIC, infer_one_hot, run_one_hot, QC_INPUTS(3, 3), .any_rank = TRUE},
    {"ReverseSequence", QC_OP_GENERIC, infer_reverse, run_reverse, QC_INPUTS(2, 2)},
    {"Trilu", QC_OP_GENERIC, infer_triangle, run_triangle, QC_INPUTS(1, 2)},
    {0},
};
