/* Softmax, LogSoftmax and Hardmax. */
#include "graph/ops/qc-math.h"
#include "graph/ops/qc-ops.h"

/* Columns that are worked on together when the axis is not the last. */
#define STRIP 256

static gboolean
infer_softmax(QcNode *node, GError **error)
{
  int axis;

  node->outputs[0]->shape = node->inputs[0]->shape;
  return qc_check_floats(node, error) && qc_node_read_axis(node, -1, &axis, error);
}

static QC_MULTIVERSION_512(normalize_row,
                           (float *restrict y, const float *restrict x, gint64 size,
                            gboolean logarithm),
                           (y, x, size, logarithm))
{
  float peak = qc_fold_extreme(x, size, -INFINITY, 1), sum;

  for (gint64 i = 0; i < size; i++)
    y[i] = qc_exp(x[i] - peak);
  QC_SUM(sum, size, y[i]);

  float factor = logarithm ? logf(sum) : 1 / sum;
  for (gint64 i = 0; i < size; i++)
    y[i] = logarithm ? x[i] - peak - factor : y[i] * factor;
}

static QC_MULTIVERSION_512(normalize_strip,
                           (float *restrict y, const float *restrict x, QcSpan span, gint64 width,
                            gboolean logarithm),
                           (y, x, span, width, logarithm))
{
  float peaks[STRIP], sums[STRIP] = {0};
  gint64 end = span.size * span.inner;

  memcpy(peaks, x, width * sizeof *x);
  for (gint64 row = 0; row < end; row += span.inner)
    for (gint64 i = 0; i < width; i++)
      peaks[i] = MAX(x[row + i], peaks[i]);
  for (gint64 row = 0; row < end; row += span.inner)
    for (gint64 i = 0; i < width; i++)
      sums[i] += y[row + i] = qc_exp(x[row + i] - peaks[i]);
  for (gint64 i = 0; i < width; i++)
    sums[i] = logarithm ? logf(sums[i]) : 1 / sums[i];
  for (gint64 row = 0; row < end; row += span.inner)
    for (gint64 i = 0; i < width; i++)
      y[row + i] = logarithm ? x[row + i] - peaks[i] - sums[i] : y[row + i] * sums[i];
}

/* Rows too short for a vector, such as a detector's two classes, are turned into columns. */
static void
normalize_short_rows(float *y, const float *x, QcSpan span, gboolean logarithm)
{
  float columns[QC_LANES * STRIP], results[QC_LANES * STRIP];

  for (gint64 first = 0; first < span.outer; first += STRIP) {
    gint64 width = MIN(STRIP, span.outer - first), start = first * span.size;
    for (gint64 column = 0; column < span.size; column++)
      for (gint64 i = 0; i < width; i++)
        columns[column * STRIP + i] = x[start + i * span.size + column];
    normalize_strip(results, columns, (QcSpan){1, span.size, STRIP}, width, logarithm);
    for (gint64 column = 0; column < span.size; column++)
      for (gint64 i = 0; i < width; i++)
        y[start + i * span.size + column] = results[column * STRIP + i];
  }
}

static gboolean
run_softmax(const QcNode *node, const QcArray *inputs, const QcArray *outputs, GError **error)
{
  int axis = qc_node_axis(node, -1);
  QcSpan span = qc_shape_span(&inputs->shape, axis, axis + 1);
  gboolean logarithm = qc_node_is(node, "LogSoftmax");

  if (span.inner == 1 && span.size > 0 && span.size <= QC_LANES) {
    normalize_short_rows(outputs->data, inputs->data, span, logarithm);
    return TRUE;
  }
  for (gint64 outer = 0; span.size > 0 && outer < span.outer; outer++) {
    const float *x = (const float *)inputs->data + outer * span.size * span.inner;
    float *y = (float *)outputs->data + outer * span.size * span.inner;

    if (span.inner == 1)
      normalize_row(y, x, span.size, logarithm);
    else
      for (gint64 first = 0; first < span.inner; first += STRIP)
        normalize_strip(y + first, x + first, span, MIN(STRIP, span.inner - first), logarithm);
  }
  return TRUE;
}

static gboolean
run_hardmax(const QcNode *node, const QcArray *inputs, const QcArray *outputs, GError **error)
{
  int axis = qc_node_axis(node, -1);
  QcSpan span = qc_shape_span(&inputs->shape, axis, axis + 1);
  const float *x = inputs->data;

  qc_fill(outputs->data, &(float){0}, sizeof(float), qc_shape_count(&outputs->shape));
  for (gint64 line = 0; span.size > 0 && line < span.outer * span.inner; line++) {
    gint64 first = line / span.inner * span.size * span.inner + line % span.inner, best = first;
    for (gint64 i = 1; i < span.size; i++)
      best = x[first + i * span.inner] > x[best] ? first + i * span.inner : best;
    ((float *)outputs->data)[best] = 1;
  }
  return TRUE;
}

/* Before opset 13, all the axes from "axis" on were normalised as one. */
static gboolean
upgrade_softmax(QcGraph *graph, QcNode *node, int opset, GError **error)
{
  QcValue *input = node->inputs[0];
  gint64 given = qc_node_get_int(node, "axis", 1);
  int axis;

  if (node->opset >= 13)
    return TRUE;
  qc_node_set_int(node, "axis", given);
  if (given == -1 || (qc_resolve_axis(given, input->shape.rank, &axis, NULL) &&
                      qc_size_of_axes(&input->shape, axis + 1, input->shape.rank) == 1))
    return TRUE;

  QcNode *shape = qc_graph_derive_node(graph, "Shape", node->name, "shape", input, NULL);
  qc_node_set_int(qc_graph_prepend_node(graph, node, 0, "Flatten", "rows"), "axis", given);
  qc_node_set_int(node, "axis", 1);
  qc_node_set_input(qc_graph_append_node(graph, node, 0, "Reshape", "reshape"), 1,
                    shape->outputs[0]);
  return TRUE;
}

static QcAxisLink
link_softmax(const QcNode *node, guint input, int axis)
{
  return qc_link_along(input, axis, qc_node_axis(node, -1));
}

static void
permute_softmax(QcGraph *graph, QcNode *node, const int *place)
{
  qc_permute_axis(node, -1, place);
}

#define SOFTMAX(name, run)                                  \
  name, QC_OP_GENERIC, infer_softmax, run, QC_INPUTS(1, 1), \
      .upgrade = upgrade_softmax, .link = link_softmax, .permute = permute_softmax

const QcOp qc_softmax_ops[] = {
    {SOFTMAX("Hardmax", run_hardmax)},
    {SOFTMAX("LogSoftmax", run_softmax)},
    {SOFTMAX("Softmax", run_softmax)},
    {0},
};
