/* ArgMax, ArgMin and TopK. */
#include "graph/ops/qc-gather.h"
#include "graph/ops/qc-heap.h"
#include "graph/ops/qc-math.h"

/* Columns that are worked on together when the axis is not the last. */
#define STRIP 256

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

static inline gint64
line_start(QcSpan span, gint64 line)
{
  return line / span.inner * span.size * span.inner + line % span.inner;
}

/* Compares whole rows at a time, for an axis that is not the last. */
static QC_MULTIVERSION(void, find_winners,
                       (gint64 * winners, const float *x, QcSpan span, gint64 width, float sign),
                       (winners, x, span, width, sign))
{
  float best[STRIP];
  gint32 places[STRIP] = {0};

  for (gint64 i = 0; i < width; i++)
    best[i] = -INFINITY;
  for (gint32 row = 0; row < span.size; row++, x += span.inner) {
    for (gint64 i = 0; i < width; i++) {
      gboolean wins = sign * x[i] > best[i];
      places[i] += wins * (row - places[i]);
      best[i] = qc_select(wins, sign * x[i], best[i]);
    }
  }
  for (gint64 i = 0; i < width; i++)
    winners[i] = places[i];
}

static QC_MULTIVERSION(gint64, find_winner, (const float *x, gint64 size, float sign),
                       (x, size, sign))
{
  float best = qc_fold_extreme(x, size, -sign * INFINITY, sign);

  for (gint64 i = 0; i < size; i++)
    if (x[i] == best)
      return i;
  return 0;
}

static void
find_float_winners(gint64 *winners, const float *x, QcSpan span, float sign)
{
  for (gint64 outer = 0; outer < span.outer; outer++, x += span.size * span.inner) {
    if (span.inner == 1)
      winners[outer] = find_winner(x, span.size, sign);
    for (gint64 first = 0; span.inner > 1 && first < span.inner; first += STRIP)
      find_winners(winners + outer * span.inner + first, x + first, span,
                   MIN(STRIP, span.inner - first), sign);
  }
}

static gboolean
run_extreme(const QcNode *node, const QcArray *inputs, const QcArray *outputs, GError **error)
{
  int axis = qc_node_axis(node, 0);
  QcSpan span = qc_shape_span(&inputs->shape, axis, axis + 1);
  float sign = qc_node_is(node, "ArgMax") ? 1 : -1;
  gboolean last = qc_node_get_int(node, "select_last_index", 0) != 0;

  if (inputs->dtype == QC_DTYPE_FLOAT32 && !last) {
    find_float_winners(outputs->data, inputs->data, span, sign);
    return TRUE;
  }
  for (gint64 line = 0; line < span.outer * span.inner; line++) {
    gint64 first = line_start(span, line), winner = 0;
    double best = -INFINITY;
    for (gint64 i = 0; i < span.size; i++) {
      double value = sign * qc_array_get(inputs, first + i * span.inner);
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

/* Keeps the best `k` of a line in a heap with the worst of them on top, which most elements then
 * lose to at once. So keys and indices are negated. NaN counts as the largest number. */
static void
keep_best(QcRanked *heap, gint64 k, const QcArray *input, gint64 first, QcSpan span, double sign)
{
  QcArray array = *input;

  for (gint64 i = 0; i < span.size; i++) {
    double value = qc_array_get(&array, first + i * span.inner);
    if (i >= k && -sign * value >= heap[0].key)
      continue;

    QcRanked item = {-sign * (isnan(value) ? INFINITY : value), -i};
    if (i < k)
      heap[i] = item;
    else if (item.key < heap[0].key)
      qc_heap_sift(heap, k, 0, item);
    if (i == k - 1)
      qc_heap_build(heap, k);
  }
}

static gboolean
run_top(const QcNode *node, const QcArray *inputs, const QcArray *outputs, GError **error)
{
  int axis = qc_node_axis(node, -1);
  QcSpan span = qc_shape_span(&inputs->shape, axis, axis + 1);
  QcSpan chosen = qc_shape_span(&outputs->shape, axis, axis + 1);
  double sign = qc_node_get_int(node, "largest", 1) ? 1 : -1;
  g_autofree QcRanked *heap = qc_scratch_new(QcRanked, chosen.size, error);

  for (gint64 line = 0; heap && chosen.size > 0 && line < span.outer * span.inner; line++) {
    gint64 from = line_start(span, line), to = line_start(chosen, line);

    keep_best(heap, chosen.size, inputs, from, span, sign);
    for (gint64 left = chosen.size; left > 0; left--) {
      gint64 index = -qc_heap_pop(heap, left).index, place = to + (left - 1) * span.inner;
      qc_copy_elements(outputs, place, inputs, from + index * span.inner, 1);
      ((gint64 *)outputs[1].data)[place] = index;
    }
  }
  return heap != NULL;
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
