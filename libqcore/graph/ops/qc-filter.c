/* Operators that keep some elements, so that the data decides the size of their outputs. */
#include "graph/ops/qc-ops.h"

#include <math.h>

static gboolean
infer_nonzero(QcNode *node, GError **error)
{
  int rank = node->inputs[0]->shape.rank;

  node->outputs[0]->shape = (QcShape){2, {rank == 0 ? 1 : rank, QC_DYNAMIC}};
  return TRUE;
}

static QcTensor *
convert(QcTensor *tensor, QcDType dtype, GError **error)
{
  QcArray array = qc_tensor_array(tensor);

  return array.dtype == dtype ? qc_tensor_ref(tensor) : qc_array_convert(&array, dtype, error);
}

static gint64
count_true(const guint8 *flags, gint64 size)
{
  gint64 count = 0;

  for (gint64 i = 0; i < size; i++)
    count += flags[i] != 0;
  return count;
}

static gboolean
evaluate_nonzero(const QcNode *node, QcTensor *const *inputs, QcTensor **outputs, GError **error)
{
  g_autoptr(QcTensor) mask = convert(inputs[0], QC_DTYPE_BOOL, error);

  if (!mask)
    return FALSE;

  QcArray array = qc_tensor_array(mask);
  QcShape shape = array.shape.rank > 0 ? array.shape : (QcShape){1, {1}};
  const guint8 *flags = array.data;
  gint64 count = count_true(flags, qc_shape_count(&shape)), width = shape.dims[shape.rank - 1];
  outputs[0] = qc_tensor_alloc(QC_DTYPE_INT64, &(QcShape){2, {shape.rank, count}}, error);
  if (!outputs[0])
    return FALSE;

  gint64 *indices = qc_tensor_array(outputs[0]).data, found = 0;
  for (gint64 row = 0; found < count; row++) {
    gint64 first = found, rest = row;
    /* Writing every column, and moving on only from a true one, needs no branch. */
    for (gint64 column = 0; column < width && found < count; column++) {
      indices[(shape.rank - 1) * count + found] = column;
      found += flags[row * width + column] != 0;
    }
    for (int axis = shape.rank - 2; axis >= 0; axis--) {
      qc_fill(indices + axis * count + first, &(gint64){rest % shape.dims[axis]}, sizeof(gint64),
              found - first);
      rest /= shape.dims[axis];
    }
  }
  return TRUE;
}

/* Without the attribute "axis", the input counts as one flat list. */
static gboolean
has_axis(const QcNode *node)
{
  return qc_node_get_attribute(node, "axis", QC_ATTRIBUTE_INT) != NULL;
}

static gboolean
infer_kept_slices(QcNode *node, GError **error)
{
  QcShape *shape = &node->outputs[0]->shape;
  int axis = 0;

  *shape = has_axis(node) ? node->inputs[0]->shape : qc_shape_dynamic(1);
  if (shape->rank >= 0 && has_axis(node) && !qc_node_read_axis(node, 0, &axis, error))
    return FALSE;
  shape->dims[axis] = QC_DYNAMIC;
  return TRUE;
}

static QcArray
read_slices(const QcNode *node, const QcTensor *tensor, int *axis)
{
  QcArray array = qc_tensor_array(tensor);

  *axis = has_axis(node) ? qc_node_axis(node, 0) : 0;
  if (!has_axis(node))
    array.shape = (QcShape){1, {qc_shape_count(&array.shape)}};
  return array;
}

static QcTensor *
take_slices(const QcArray *from, int axis, const gint64 *indices, gint64 count, GError **error)
{
  QcSpan span = qc_shape_span(&from->shape, axis, axis + 1);
  QcShape shape = from->shape;

  shape.dims[axis] = count;
  QcTensor *result = qc_tensor_alloc(from->dtype, &shape, error);
  if (!result || qc_shape_count(&shape) == 0)
    return result;

  QcArray to = qc_tensor_array(result);
  for (gint64 outer = 0; outer < span.outer; outer++)
    for (gint64 i = 0; i < count; i++)
      memcpy(qc_array_at(&to, (outer * count + i) * span.inner),
             qc_array_at(from, (outer * span.size + indices[i]) * span.inner),
             span.inner * qc_dtype_size(from->dtype));
  return result;
}

static gboolean
infer_compress(QcNode *node, GError **error)
{
  return qc_check_dtype(node, 1, QC_DTYPE_BOOL, error) && infer_kept_slices(node, error);
}

static gboolean
evaluate_compress(const QcNode *node, QcTensor *const *inputs, QcTensor **outputs, GError **error)
{
  int axis;
  QcArray from = read_slices(node, inputs[0], &axis), condition = qc_tensor_array(inputs[1]);
  gint64 size = MIN(from.shape.dims[axis], qc_shape_count(&condition.shape)), count = 0;
  g_autofree gint64 *indices = qc_scratch_new(gint64, size, error);

  if (!indices)
    return FALSE;
  for (gint64 i = 0; i < size; i++)
    if (((const guint8 *)condition.data)[i])
      indices[count++] = i;
  outputs[0] = take_slices(&from, axis, indices, count, error);
  return outputs[0] != NULL;
}

enum {
  UNIQUE_FIRSTS = 1,
  UNIQUE_INVERSE,
  UNIQUE_COUNTS,
};

static gboolean
infer_unique(QcNode *node, GError **error)
{
  for (guint i = UNIQUE_FIRSTS; i < node->n_outputs; i++) {
    if (node->outputs[i]) {
      node->outputs[i]->dtype = QC_DTYPE_INT64;
      node->outputs[i]->shape = qc_shape_dynamic(1);
    }
  }
  return infer_kept_slices(node, error);
}

/* The slices' elements, as float64 or int64, whichever holds them exactly. */
typedef struct {
  QcArray numbers;
  QcSpan span;
} Slices;

static int
compare_numbers(const QcArray *numbers, gint64 first, gint64 second)
{
  const gint64 *integers = numbers->data;
  const double *reals = numbers->data;

  if (numbers->dtype == QC_DTYPE_INT64)
    return (integers[first] > integers[second]) - (integers[first] < integers[second]);
  if (isnan(reals[first]) || isnan(reals[second]))
    return !!isnan(reals[first]) - !!isnan(reals[second]);
  return (reals[first] > reals[second]) - (reals[first] < reals[second]);
}

static int
compare_slices(gconstpointer first, gconstpointer second, gpointer data)
{
  const Slices *slices = data;
  QcSpan span = slices->span;
  int order = 0;

  for (gint64 i = 0; order == 0 && i < span.outer * span.inner; i++) {
    gint64 start = i / span.inner * span.size * span.inner + i % span.inner;
    order = compare_numbers(&slices->numbers, start + *(const gint64 *)first * span.inner,
                            start + *(const gint64 *)second * span.inner);
  }
  return order;
}

/* Fills the three lists, each of which has room for every slice. Returns how many are distinct. */
static gint64
group_slices(Slices *slices, gboolean sorted, gint64 *const lists[4])
{
  gint64 *order = lists[0], *inverse = lists[UNIQUE_INVERSE], size = slices->span.size, count = 0;

  for (gint64 i = 0; i < size; i++)
    order[i] = i;
  g_qsort_with_data(order, size, sizeof *order, compare_slices, slices);

  /* The sort is stable, so a group starts with its earliest slice, which all its members note. */
  for (gint64 i = 0; i < size; i++) {
    gboolean starts = i == 0 || compare_slices(&order[i - 1], &order[i], slices) != 0;
    inverse[order[i]] = starts ? order[i] : inverse[order[i - 1]];
  }
  for (gint64 i = 0; i < size; i++) {
    gint64 slice = sorted ? order[i] : i, earliest = inverse[slice];
    if (earliest == slice)
      lists[UNIQUE_FIRSTS][count] = slice;
    inverse[slice] = earliest == slice ? count++ : inverse[earliest];
    lists[UNIQUE_COUNTS][inverse[slice]]++;
  }
  return count;
}

static gboolean
evaluate_unique(const QcNode *node, QcTensor *const *inputs, QcTensor **outputs, GError **error)
{
  int axis;
  QcArray from = read_slices(node, inputs[0], &axis);
  gint64 size = from.shape.dims[axis];
  g_autoptr(QcTensor) numbers =
      convert(inputs[0], qc_dtype_is_float(from.dtype) ? QC_DTYPE_FLOAT64 : QC_DTYPE_INT64, error);

  if (!numbers)
    return FALSE;
  if (size > QC_MAX_SIZE)
    return qc_fail(error, QC_ERROR_LIMIT, "its input is too long to sort");

  g_autofree gint64 *room = qc_scratch_new(gint64, 4 * size, error);
  if (!room)
    return FALSE;

  gint64 *lists[] = {room, room + size, room + 2 * size, room + 3 * size};
  Slices slices = {qc_tensor_array(numbers), qc_shape_span(&from.shape, axis, axis + 1)};
  gint64 count = group_slices(&slices, qc_node_get_int(node, "sorted", 1) != 0, lists);
  for (guint i = UNIQUE_FIRSTS; i < node->n_outputs; i++) {
    QcArray list = {QC_DTYPE_INT64, {1, {i == UNIQUE_INVERSE ? size : count}}, lists[i]};
    outputs[i] = qc_array_convert(&list, QC_DTYPE_INT64, error);
    if (!outputs[i])
      return FALSE;
  }
  outputs[0] = take_slices(&from, axis, lists[UNIQUE_FIRSTS], count, error);
  return outputs[0] != NULL;
}

const QcOp qc_filter_ops[] = {
    {"Compress", .infer = infer_compress, .evaluate = evaluate_compress, QC_INPUTS(2, 2),
     .any_rank = TRUE},
    {"NonZero", .infer = infer_nonzero, .evaluate = evaluate_nonzero, QC_INPUTS(1, 1),
     .dtype = QC_DTYPE_INT64, .any_rank = TRUE},
    {"Unique", .infer = infer_unique, .evaluate = evaluate_unique, QC_INPUTS(1, 1),
     .extra_outputs = UNIQUE_COUNTS, .any_rank = TRUE},
    {0},
};
