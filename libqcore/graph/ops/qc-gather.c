/* Operators that read or write at listed indices. */
#include "graph/ops/qc-ops.h"

static gboolean
read_index(const QcArray *indices, gint64 at, gint64 size, gint64 *index, GError **error)
{
  gint64 given = indices->dtype == QC_DTYPE_INT32 ? ((const gint32 *)indices->data)[at]
                                                  : ((const gint64 *)indices->data)[at];

  *index = given < 0 ? given + size : given;
  if (*index >= 0 && *index < size)
    return TRUE;
  return qc_fail(error, QC_ERROR_INVALID_DATA,
                 "index %" G_GINT64_FORMAT " is out of range for size %" G_GINT64_FORMAT, given,
                 size);
}

static void
append_sizes(QcInts *sizes, const QcValue *value, int first, int end)
{
  for (int axis = first; axis < end; axis++)
    sizes->items[sizes->count++] = qc_value_size(value, axis);
}

static gboolean
infer_gather(QcNode *node, GError **error)
{
  const QcValue *data = node->inputs[0], *indices = node->inputs[1];
  QcInts sizes = {0};
  int axis;

  if (!qc_check_indices(node, 1, error) || !qc_node_read_axis(node, 0, &axis, error))
    return FALSE;
  append_sizes(&sizes, data, 0, axis);
  append_sizes(&sizes, indices, 0, indices->shape.rank);
  append_sizes(&sizes, data, axis + 1, data->shape.rank);
  return qc_value_set_sizes(node->outputs[0], &sizes, error);
}

static gboolean
run_gather(const QcNode *node, const QcArray *inputs, const QcArray *outputs, GError **error)
{
  int axis = qc_node_axis(node, 0);
  QcSpan span = qc_shape_span(&inputs->shape, axis, axis + 1);
  gint64 count = qc_shape_count(&inputs[1].shape), index;
  gint64 row = span.inner * qc_dtype_size(inputs->dtype);

  for (gint64 outer = 0; row > 0 && outer < span.outer; outer++) {
    for (gint64 i = 0; i < count; i++) {
      if (!read_index(&inputs[1], i, span.size, &index, error))
        return FALSE;
      memcpy((char *)outputs->data + (outer * count + i) * row,
             (const char *)inputs->data + (outer * span.size + index) * row, row);
    }
  }
  return TRUE;
}

static QcAxisLink
link_gather(const QcNode *node, guint input, int axis)
{
  int along = qc_node_axis(node, 0), rank = node->inputs[1]->shape.rank;

  if (input == 1)
    return (QcAxisLink){along + axis, FALSE};
  if (axis == along)
    return rank == 1 ? (QcAxisLink){axis, TRUE} : QC_NO_LINK;
  return (QcAxisLink){axis < along ? axis : axis + rank - 1, FALSE};
}

static gboolean
infer_gather_elements(QcNode *node, GError **error)
{
  const QcShape *data = &node->inputs[0]->shape, *indices = &node->inputs[1]->shape;
  int along;

  if (!qc_check_indices(node, 1, error) || !qc_node_read_axis(node, 0, &along, error) ||
      !qc_check_rank(node, 1, data->rank, data->rank, error))
    return FALSE;
  for (int axis = 0; axis < data->rank; axis++)
    if (axis != along && data->dims[axis] >= 0 && indices->dims[axis] > data->dims[axis])
      return qc_fail_shapes(node, 0, 1, error);
  node->outputs[0]->shape = *indices;
  return TRUE;
}

static gboolean
run_gather_elements(const QcNode *node, const QcArray *inputs, const QcArray *outputs,
                    GError **error)
{
  const QcShape *shape = &outputs->shape;
  gint64 strides[QC_MAX_RANK] = {0}, count = qc_shape_count(shape), index;
  int along = qc_node_axis(node, 0);

  qc_shape_strides(&inputs->shape, shape->rank, strides);
  for (gint64 i = 0; i < count; i++) {
    gint64 from = 0, rest = i;
    if (!read_index(&inputs[1], i, inputs->shape.dims[along], &index, error))
      return FALSE;
    for (int axis = shape->rank - 1; axis >= 0; rest /= shape->dims[axis--])
      from += (axis == along ? index : rest % shape->dims[axis]) * strides[axis];
    memcpy(qc_array_at(outputs, i), qc_array_at(inputs, from), qc_dtype_size(inputs->dtype));
  }
  return TRUE;
}

static QcAxisLink
link_gather_elements(const QcNode *node, guint input, int axis)
{
  gboolean alike = qc_value_size(node->inputs[0], axis) == qc_value_size(node->inputs[1], axis);

  return (QcAxisLink){axis, input == 0 && (axis == qc_node_axis(node, 0) || !alike)};
}

/* The sizes of all the blocks that the index tuples pick, behind `shared` leading axes. */
static gboolean
measure_blocks(const QcNode *node, gint64 shared, QcInts *sizes, GError **error)
{
  const QcValue *data = node->inputs[0], *indices = node->inputs[1];
  int last = indices->shape.rank - 1;

  *sizes = (QcInts){.count = QC_DYNAMIC};
  if (!qc_check_indices(node, 1, error))
    return FALSE;
  if (shared < 0 || shared > last || shared + indices->shape.dims[last] > data->shape.rank)
    return qc_fail_shapes(node, 0, 1, error);
  if (indices->shape.dims[last] < 0)
    return TRUE;
  for (int axis = 0; axis < shared; axis++)
    if (!qc_sizes_agree(data->shape.dims[axis], indices->shape.dims[axis]))
      return qc_fail_shapes(node, 0, 1, error);
  sizes->count = 0;
  append_sizes(sizes, indices, 0, last);
  append_sizes(sizes, data, shared + indices->shape.dims[last], data->shape.rank);
  return TRUE;
}

/* Copies each picked block of `data` to its place in `blocks`, or back. */
static gboolean
move_blocks(const QcArray *data, const QcArray *indices, int shared, const QcArray *blocks,
            gboolean scatter, GError **error)
{
  int last = indices->shape.rank - 1, depth = indices->shape.dims[last];
  QcSpan tuples = qc_shape_span(&indices->shape, shared, last);
  gint64 length = qc_shape_product(&data->shape, shared + depth, data->shape.rank);

  for (gint64 tuple = 0; tuple < tuples.outer * tuples.size; tuple++) {
    gint64 place = tuple / tuples.size, index;
    for (int i = 0; i < depth; i++) {
      if (!read_index(indices, tuple * depth + i, data->shape.dims[shared + i], &index, error))
        return FALSE;
      place = place * data->shape.dims[shared + i] + index;
    }
    gpointer ends[] = {qc_array_at(blocks, tuple * length), qc_array_at(data, place * length)};
    qc_convert(ends[scatter], data->dtype, ends[!scatter], data->dtype, length);
  }
  return TRUE;
}

static gboolean
infer_gather_nd(QcNode *node, GError **error)
{
  QcInts sizes;

  return measure_blocks(node, qc_node_get_int(node, "batch_dims", 0), &sizes, error) &&
         qc_value_set_sizes(node->outputs[0], &sizes, error);
}

static gboolean
run_gather_nd(const QcNode *node, const QcArray *inputs, const QcArray *outputs, GError **error)
{
  return move_blocks(inputs, &inputs[1], qc_node_get_int(node, "batch_dims", 0), outputs, FALSE,
                     error);
}

static gboolean
infer_scatter_nd(QcNode *node, GError **error)
{
  const QcShape *updates = &node->inputs[2]->shape;
  QcInts sizes;

  if (strcmp(qc_node_get_string(node, "reduction", "none"), "none") != 0)
    return qc_unsupported(error, "a reduction is not supported");
  if (!measure_blocks(node, 0, &sizes, error) ||
      !qc_check_dtype(node, 2, node->inputs[0]->dtype, error))
    return FALSE;
  if (!qc_sizes_agree(sizes.count, updates->rank))
    return qc_fail_shapes(node, 1, 2, error);
  for (int axis = 0; axis < sizes.count; axis++)
    if (!qc_sizes_agree(sizes.items[axis], updates->dims[axis]))
      return qc_fail_shapes(node, 1, 2, error);
  node->outputs[0]->shape = node->inputs[0]->shape;
  return TRUE;
}

static gboolean
run_scatter_nd(const QcNode *node, const QcArray *inputs, const QcArray *outputs, GError **error)
{
  qc_convert(outputs->data, inputs->dtype, inputs->data, inputs->dtype,
             qc_shape_count(&inputs->shape));
  return move_blocks(outputs, &inputs[1], 0, &inputs[2], TRUE, error);
}

const QcOp qc_gather_ops[] = {
    {"Gather", QC_OP_MOVE, infer_gather, run_gather, QC_INPUTS(2, 2), .link = link_gather},
    {"GatherElements", QC_OP_MOVE, infer_gather_elements, run_gather_elements, QC_INPUTS(2, 2),
     .link = link_gather_elements},
    {"GatherND", QC_OP_MOVE, infer_gather_nd, run_gather_nd, QC_INPUTS(2, 2)},
    {"ScatterND", QC_OP_GENERIC, infer_scatter_nd, run_scatter_nd, QC_INPUTS(3, 3)},
    {0},
};
