/* Slice and Split. */
#include "graph/ops/qc-slice.h"

#include "graph/ops/qc-ops.h"

typedef struct {
  gint64 start, step, size; /* the size is QC_DYNAMIC where it is not known */
  gboolean whole;
} Cut;

static Cut
resolve_cut(gint64 start, gint64 end, gint64 step, gint64 size)
{
  if (qc_is_unknown(start) || qc_is_unknown(end) || qc_is_unknown(step))
    return (Cut){.size = QC_DYNAMIC};
  if (size <= 0)
    return (Cut){0, 1, size, start == 0 && step == 1 && end >= QC_MAX_SIZE};

  step = CLAMP(step, -size, size);
  start += start < 0 ? size : 0;
  end += end < 0 ? size : 0;
  start = step > 0 ? CLAMP(start, 0, size) : CLAMP(start, 0, size - 1);
  end = step > 0 ? CLAMP(end, 0, size) : CLAMP(end, -1, size - 1);

  gint64 length = step > 0 ? end - start : start - end;
  gint64 count = length > 0 ? (length - 1) / ABS(step) + 1 : 0;
  return (Cut){count > 0 ? start : 0, step, count, count == size && start == 0};
}

static gboolean
read_cuts(const QcNode *node, const QcShape *shape, Cut *cuts, GError **error)
{
  QcInts starts, ends, axes, steps;

  for (int axis = 0; axis < QC_MAX_RANK; axis++)
    cuts[axis] = (Cut){0, 1, shape->dims[axis], TRUE};
  if (!qc_node_input(node, 1) || !qc_node_input(node, 2))
    return qc_invalid(error, "its starts or ends are missing");
  if (!qc_node_read_ints(node, 1, &starts, error) || !qc_node_read_ints(node, 2, &ends, error) ||
      !qc_node_read_axes(node, 3, shape->rank, &axes, error) ||
      !qc_node_read_ints(node, 4, &steps, error))
    return FALSE;
  if (starts.count < 0 || ends.count < 0 || steps.count < 0 || !axes.known) {
    for (int axis = 0; axis < shape->rank; axis++)
      cuts[axis] = (Cut){.size = QC_DYNAMIC};
    return TRUE;
  }
  qc_ints_default_to_range(&axes, starts.count);
  if (starts.count > shape->rank || ends.count != starts.count || axes.count != starts.count ||
      (steps.count != 0 && steps.count != starts.count))
    return qc_invalid(error, "starts, ends, axes and steps must list the same axes of its input");
  for (int i = 0; i < axes.count; i++) {
    gint64 step = steps.count > 0 ? steps.items[i] : 1, axis = axes.items[i];
    if (step == 0)
      return qc_invalid(error, "a step cannot be 0");
    cuts[axis] = resolve_cut(starts.items[i], ends.items[i], step, shape->dims[axis]);
  }
  return TRUE;
}

static gboolean
infer_slice(QcNode *node, GError **error)
{
  QcShape shape = node->inputs[0]->shape;
  Cut cuts[QC_MAX_RANK];

  if (!read_cuts(node, &shape, cuts, error))
    return FALSE;
  for (int axis = 0; axis < shape.rank; axis++)
    shape.dims[axis] = cuts[axis].size;
  node->outputs[0]->shape = shape;
  return TRUE;
}

gboolean
qc_node_get_slice(const QcNode *node, gint64 starts[QC_MAX_RANK], gint64 steps[QC_MAX_RANK])
{
  const QcShape *shape = &node->inputs[0]->shape;
  Cut cuts[QC_MAX_RANK];
  gboolean known = read_cuts(node, shape, cuts, NULL);

  for (int axis = 0; axis < shape->rank; axis++) {
    starts[axis] = cuts[axis].start;
    steps[axis] = cuts[axis].step;
    known &= cuts[axis].size >= 0;
  }
  return known;
}

gint64
qc_node_get_slice_size(const QcNode *node, const QcShape *shape, int axis)
{
  Cut cuts[QC_MAX_RANK];

  return read_cuts(node, shape, cuts, NULL) ? cuts[axis].size : QC_DYNAMIC;
}

static gboolean
run_slice(const QcNode *node, const QcArray *inputs, const QcArray *outputs, GError **error)
{
  gint64 strides[QC_MAX_RANK] = {0}, first = 0;
  Cut cuts[QC_MAX_RANK];
  QcWalk walk = {0};

  if (!read_cuts(node, &inputs->shape, cuts, error))
    return FALSE;
  qc_shape_strides(&inputs->shape, inputs->shape.rank, strides);
  for (int axis = 0; axis < inputs->shape.rank; axis++) {
    if (cuts[axis].size < 0)
      return qc_unsupported(error, "its bounds depend on the data");
    first += cuts[axis].start * strides[axis];
    qc_walk_add(&walk, (QcWalkAxis){cuts[axis].size, {cuts[axis].step * strides[axis]}});
  }
  qc_walk_gather(&walk, outputs, qc_array_at(inputs, first));
  return TRUE;
}

static QcAxisLink
link_slice(const QcNode *node, guint input, int axis)
{
  Cut cuts[QC_MAX_RANK];

  if (input > 0 || !read_cuts(node, &node->inputs[0]->shape, cuts, NULL))
    return QC_NO_LINK;
  return (QcAxisLink){axis, !cuts[axis].whole};
}

static void
permute_slice(QcGraph *graph, QcNode *node, const int *place)
{
  QcInts axes;

  qc_node_read_axes(node, 3, node->inputs[0]->shape.rank, &axes, NULL);
  qc_ints_default_to_range(&axes, qc_shape_count(&node->inputs[1]->shape));
  qc_permute_axes(graph, node, 3, &axes, place);
  /* All four lists must have one type. */
  for (guint i = 1; i < node->n_inputs; i++) {
    QcInts list;
    if (node->inputs[i] && node->inputs[i]->dtype != QC_DTYPE_INT64 &&
        qc_node_read_ints(node, i, &list, NULL))
      qc_node_feed_ints(graph, node, i, "bounds", list.items, list.count);
  }
}

static gboolean
upgrade_slice(QcGraph *graph, QcNode *node, int opset, GError **error)
{
  qc_node_move_ints_to_input(graph, node, "starts", 1);
  qc_node_move_ints_to_input(graph, node, "ends", 2);
  qc_node_move_ints_to_input(graph, node, "axes", 3);
  return TRUE;
}

/* The size of each part, where the node lists them. */
static gboolean
read_part(const QcNode *node, guint index, gint64 total, gint64 *size)
{
  const QcTensor *listed = qc_value_elements(qc_node_input(node, 1));
  gint64 even = (total + node->n_outputs - 1) / node->n_outputs;

  *size = QC_DYNAMIC;
  if (listed)
    *size = ((const gint64 *)qc_tensor_array(listed).data)[index];
  else if (!qc_node_input(node, 1) && total >= 0)
    *size = MIN(even, total - even * index);
  else
    return TRUE;
  return *size >= 0 && *size <= QC_MAX_SIZE;
}

static gboolean
infer_split(QcNode *node, GError **error)
{
  QcShape shape = node->inputs[0]->shape;
  gboolean valid = TRUE;
  int axis;

  if (!qc_node_read_axis(node, 0, &axis, error) ||
      !qc_check_dtype(node, 1, QC_DTYPE_INT64, error) ||
      !qc_check_vector(node, 1, node->n_outputs, error))
    return FALSE;

  gint64 total = shape.dims[axis], sum = 0;
  for (guint i = 0; valid && i < node->n_outputs; i++) {
    valid = read_part(node, i, total, &shape.dims[axis]) && node->outputs[i];
    if (valid) {
      sum += shape.dims[axis];
      node->outputs[i]->shape = shape;
    }
  }
  if (valid && qc_sizes_agree(sum, total))
    return TRUE;
  return qc_invalid(error, "its parts do not make up axis %d of '%s'", axis, node->inputs[0]->name);
}

static gboolean
run_split(const QcNode *node, const QcArray *inputs, const QcArray *outputs, GError **error)
{
  int axis = qc_node_axis(node, 0);
  QcSpan span = qc_shape_span(&inputs->shape, axis, axis + 1);
  gint64 done = 0;

  for (gint64 outer = 0; outer < span.outer; outer++) {
    for (guint i = 0; i < node->n_outputs; i++) {
      gint64 count = outputs[i].shape.dims[axis] * span.inner;
      qc_convert(qc_array_at(&outputs[i], outer * count), inputs->dtype, qc_array_at(inputs, done),
                 inputs->dtype, count);
      done += count;
    }
  }
  return TRUE;
}

static QcAxisLink
link_split(const QcNode *node, guint input, int axis)
{
  return qc_link_along(input, axis, qc_node_axis(node, 0));
}

static void
permute_split(QcGraph *graph, QcNode *node, const int *place)
{
  qc_permute_axis(node, 0, place);
}

static gboolean
upgrade_split(QcGraph *graph, QcNode *node, int opset, GError **error)
{
  qc_node_move_ints_to_input(graph, node, "split", 1);
  if (opset >= 18 && !qc_node_input(node, 1))
    qc_node_set_int(node, "num_outputs", node->n_outputs);
  return TRUE;
}

const QcOp qc_slice_ops[] = {
    {"Slice", QC_OP_SLICE, infer_slice, run_slice, QC_INPUTS(1, 5), .upgrade = upgrade_slice,
     .link = link_slice, .permute = permute_slice},
    {"Split", QC_OP_SPLIT, infer_split, run_split, QC_INPUTS(1, 2),
     .extra_outputs = QC_VARIADIC - 1, .upgrade = upgrade_split, .link = link_split,
     .permute = permute_split},
    {0},
};
