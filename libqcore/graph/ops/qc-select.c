/* ArgMax, ArgMin and TopK. */
#include "graph/ops/qc-ops.h"

#include <math.h>
#include <stdlib.h>

static gboolean
infer_extreme(QcNode *node, GError **error)
{
  const QcShape *input = &node->inputs[0]->shape;
  QcShape *output = &node->outputs[0]->shape;
  int along;

  if (!qc_node_read_axis(node, 0, &along, error))
    return FALSE;
  if (input->dims[along] == 0)
    return qc_invalid(error, "axis %d is empty", along);
  output->rank = 0;
  for (int axis = 0; axis < input->rank; axis++)
    if (axis != along || qc_node_get_int(node, "keepdims", 1))
      output->dims[output->rank++] = axis == along ? 1 : input->dims[axis];
  return TRUE;
}

static inline double
read_number(const QcArray *array, gint64 index)
{
  double number;

  if (array->dtype == QC_DTYPE_FLOAT32)
    return ((const float *)array->data)[index];
  qc_convert(&number, QC_DTYPE_FLOAT64, qc_array_at(array, index), array->dtype, 1);
  return number;
}

static inline gint64
line_start(QcSpan span, gint64 line)
{
  return line / span.inner * span.size * span.inner + line % span.inner;
}

static gboolean
run_extreme(const QcNode *node, const QcArray *inputs, const QcArray *outputs, GError **error)
{
  int axis = qc_node_axis(node, 0);
  QcSpan span = qc_shape_span(&inputs->shape, axis, axis + 1);
  double sign = qc_node_is(node, "ArgMax") ? 1 : -1;
  gboolean last = qc_node_get_int(node, "select_last_index", 0) != 0;

  for (gint64 line = 0; line < span.outer * span.inner; line++) {
    gint64 first = line_start(span, line), winner = 0;
    double best = -INFINITY;
    for (gint64 i = 0; i < span.size; i++) {
      double value = sign * read_number(inputs, first + i * span.inner);
      if (value > best || (last && value == best)) {
        best = value;
        winner = i;
      }
    }
    ((gint64 *)outputs->data)[line] = winner;
  }
  return TRUE;
}

static QcAxisLink
link_extreme(const QcNode *node, guint input, int axis)
{
  int along = qc_node_axis(node, 0);

  if (qc_node_get_int(node, "keepdims", 1))
    return qc_link_along(input, axis, along);
  return axis == along ? QC_NO_LINK : (QcAxisLink){axis - (axis > along), FALSE};
}

static gboolean
infer_top(QcNode *node, GError **error)
{
  QcShape shape = node->inputs[0]->shape;
  QcValue *indices = qc_node_output(node, 1);
  QcInts k;
  int axis;

  if (!qc_node_input(node, 1) || !indices)
    return qc_invalid(error, "it needs k, and two outputs");
  indices->dtype = QC_DTYPE_INT64;
  if (shape.rank < 0)
    return TRUE;
  if (!qc_node_read_axis(node, -1, &axis, error) || !qc_check_scalar(node, 1, error) ||
      !qc_node_read_ints(node, 1, &k, error))
    return FALSE;
  if (k.known && (k.items[0] < 0 || (shape.dims[axis] >= 0 && k.items[0] > shape.dims[axis])))
    return qc_invalid(error, "k cannot be %" G_GINT64_FORMAT, k.items[0]);
  shape.dims[axis] = k.known ? k.items[0] : QC_DYNAMIC;
  node->outputs[0]->shape = indices->shape = shape;
  return TRUE;
}

typedef struct {
  double key;
  gint64 index;
} Candidate;

static int
compare_candidates(const void *first, const void *second)
{
  const Candidate *a = first, *b = second;

  if (a->key != b->key)
    return a->key > b->key ? -1 : 1;
  return (a->index > b->index) - (a->index < b->index);
}

static gboolean
run_top(const QcNode *node, const QcArray *inputs, const QcArray *outputs, GError **error)
{
  int axis = qc_node_axis(node, -1);
  QcSpan span = qc_shape_span(&inputs->shape, axis, axis + 1);
  QcSpan chosen = qc_shape_span(&outputs->shape, axis, axis + 1);
  double sign = qc_node_get_int(node, "largest", 1) ? 1 : -1;
  g_autofree Candidate *candidates = g_try_new(Candidate, span.size + 1);

  if (!candidates)
    return qc_fail(error, QC_ERROR_LIMIT, "no memory to sort its input");
  for (gint64 line = 0; line < span.outer * span.inner; line++) {
    gint64 from = line_start(span, line), to = line_start(chosen, line);

    for (gint64 i = 0; i < span.size; i++) {
      double value = read_number(inputs, from + i * span.inner);
      candidates[i] = (Candidate){sign * (isnan(value) ? INFINITY : value), i};
    }
    qsort(candidates, span.size, sizeof *candidates, compare_candidates);
    for (gint64 i = 0; i < chosen.size; i++, to += span.inner) {
      memcpy(qc_array_at(outputs, to), qc_array_at(inputs, from + candidates[i].index * span.inner),
             qc_dtype_size(inputs->dtype));
      ((gint64 *)outputs[1].data)[to] = candidates[i].index;
    }
  }
  return TRUE;
}

static QcAxisLink
link_top(const QcNode *node, guint input, int axis)
{
  return qc_link_along(input, axis, qc_node_axis(node, -1));
}

static gboolean
upgrade_top(QcGraph *graph, QcNode *node, int opset, GError **error)
{
  const QcAttribute *k = qc_node_get_attribute(node, "k", QC_ATTRIBUTE_INT);

  if (k)
    qc_node_feed_ints(graph, node, 1, "k", k->data, 1);
  qc_node_remove_attribute(node, "k");
  return TRUE;
}

#define EXTREME(name)                                                                        \
  name, QC_OP_GENERIC, infer_extreme, run_extreme, QC_INPUTS(1, 1), .dtype = QC_DTYPE_INT64, \
                                                                    .link = link_extreme

const QcOp qc_select_ops[] = {
    {EXTREME("ArgMax")},
    {EXTREME("ArgMin")},
    {"TopK", QC_OP_GENERIC, infer_top, run_top, QC_INPUTS(1, 2), .extra_outputs = 1,
     .any_rank = TRUE, .upgrade = upgrade_top, .link = link_top},
    {0},
};
