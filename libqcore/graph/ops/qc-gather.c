/* Operators that read at listed indices. */
#include "graph/ops/qc-gather.h"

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

  for (gint64 outer = 0; span.inner > 0 && outer < span.outer; outer++) {
    for (gint64 i = 0; i < count; i++) {
      if (!qc_read_index(&inputs[1], i, span.size, &index, error))
        return FALSE;
      qc_copy_elements(outputs, (outer * count + i) * span.inner, inputs,
                       (outer * span.size + index) * span.inner, span.inner);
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

gboolean
qc_check_element_indices(const QcNode *node, GError **error)
{
  const QcShape *data = &node->inputs[0]->shape, *indices = &node->inputs[1]->shape;
  int along;

  if (!qc_check_indices(node, 1, error) || !qc_node_read_axis(node, 0, &along, error) ||
      !qc_check_rank(node, 1, data->rank, data->rank, error))
    return FALSE;
  for (int axis = 0; axis < data->rank; axis++)
    if (axis != along && data->dims[axis] >= 0 && indices->dims[axis] > data->dims[axis])
      return qc_fail_shapes(node, 0, 1, error);
  return TRUE;
}

static gboolean
infer_gather_elements(QcNode *node, GError **error)
{
  node->outputs[0]->shape = node->inputs[1]->shape;
  return qc_check_element_indices(node, error);
}

QcElementRows
qc_element_rows(const QcShape *data, const QcShape *indices, int along)
{
  int last = indices->rank - 1;
  QcElementRows rows = {
      .indices = indices,
      .count = qc_shape_count(indices) > 0 ? qc_shape_product(indices, 0, last) : 0,
      .width = indices->dims[last],
      .size = data->dims[along],
  };

  qc_shape_strides(data, data->rank, rows.strides);
  rows.index_stride = rows.strides[along];
  rows.strides[along] = 0;
  rows.column_stride = rows.strides[last];
  return rows;
}

gint64
qc_element_row_start(const QcElementRows *rows, gint64 row)
{
  gint64 start = 0;

  for (int axis = rows->indices->rank - 2; axis >= 0; row /= rows->indices->dims[axis--])
    start += row % rows->indices->dims[axis] * rows->strides[axis];
  return start;
}

static gboolean
run_gather_elements(const QcNode *node, const QcArray *inputs, const QcArray *outputs,
                    GError **error)
{
  QcElementRows rows = qc_element_rows(&inputs->shape, &outputs->shape, qc_node_axis(node, 0));
  QcArray data = inputs[0], indices = inputs[1], result = *outputs;
  gint64 index;

  for (gint64 row = 0; row < rows.count; row++) {
    gint64 start = qc_element_row_start(&rows, row);
    for (gint64 i = 0; i < rows.width; i++) {
      if (!qc_read_index(&indices, row * rows.width + i, rows.size, &index, error))
        return FALSE;
      qc_copy_elements(&result, row * rows.width + i, &data,
                       start + i * rows.column_stride + index * rows.index_stride, 1);
    }
  }
  return TRUE;
}

static QcAxisLink
link_gather_elements(const QcNode *node, guint input, int axis)
{
  gboolean alike = qc_value_size(node->inputs[0], axis) == qc_value_size(node->inputs[1], axis);

  return (QcAxisLink){axis, input == 0 && (axis == qc_node_axis(node, 0) || !alike)};
}

gboolean
qc_measure_blocks(const QcNode *node, gint64 shared, QcInts *sizes, GError **error)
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

gboolean
qc_find_block(const QcShape *data, const QcArray *indices, int shared, gint64 tuple, gint64 *place,
              GError **error)
{
  int last = indices->shape.rank - 1, depth = indices->shape.dims[last];
  gint64 index;

  *place = shared > 0 ? tuple / qc_shape_product(&indices->shape, shared, last) : 0;
  for (int i = 0; i < depth; i++) {
    if (!qc_read_index(indices, tuple * depth + i, data->dims[shared + i], &index, error))
      return FALSE;
    *place = *place * data->dims[shared + i] + index;
  }
  return TRUE;
}

static gboolean
infer_gather_nd(QcNode *node, GError **error)
{
  QcInts sizes;

  return qc_measure_blocks(node, qc_node_get_int(node, "batch_dims", 0), &sizes, error) &&
         qc_value_set_sizes(node->outputs[0], &sizes, error);
}

static gboolean
run_gather_nd(const QcNode *node, const QcArray *inputs, const QcArray *outputs, GError **error)
{
  const QcShape *tuples = &inputs[1].shape;
  int shared = qc_node_get_int(node, "batch_dims", 0), last = tuples->rank - 1;
  gint64 length = qc_shape_product(&inputs->shape, shared + tuples->dims[last], inputs->shape.rank);
  gint64 count = length > 0 ? qc_shape_product(tuples, 0, last) : 0, place;

  for (gint64 tuple = 0; tuple < count; tuple++) {
    if (!qc_find_block(&inputs->shape, &inputs[1], shared, tuple, &place, error))
      return FALSE;
    qc_copy_elements(outputs, tuple * length, inputs, place * length, length);
  }
  return TRUE;
}

static QcAxisLink
link_gather_nd(const QcNode *node, guint input, int axis)
{
  gint64 n_kept =
      input == 0 ? qc_node_get_int(node, "batch_dims", 0) : node->inputs[1]->shape.rank - 1;

  return axis < n_kept ? (QcAxisLink){axis, FALSE} : QC_NO_LINK;
}

const QcOp qc_gather_ops[] = {
    {"Gather", QC_OP_MOVE, infer_gather, run_gather, QC_INPUTS(2, 2), .link = link_gather},
    {"GatherElements", QC_OP_MOVE, infer_gather_elements, run_gather_elements, QC_INPUTS(2, 2),
     .link = link_gather_elements},
    {"GatherND", QC_OP_MOVE, infer_gather_nd, run_gather_nd, QC_INPUTS(2, 2),
     .link = link_gather_nd},
    {0},
};
