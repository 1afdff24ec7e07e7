/* Rules that remove a node, or give it its plainest form. */
#include "graph/ops/qc-geometry.h"
#include "graph/passes/qc-rules.h"
#include "graph/qc-subgraph.h"

#include <math.h>

/* A folded constant may have this many elements more than its inputs. */
#define MAX_GROWN_ELEMENTS (1 << 22)
/* All folding together may compute this many elements, and so many for each one of the constants.
 */
#define SPARE_ELEMENTS (1 << 27)
#define FOLDS_PER_CONSTANT 16

static gboolean
same_sizes(const QcValue *a, const QcValue *b)
{
  for (int axis = 0; a->shape.rank == b->shape.rank && axis < a->shape.rank; axis++)
    if (qc_value_size(a, axis) != qc_value_size(b, axis))
      return FALSE;
  return a->shape.rank == b->shape.rank && a->shape.rank >= 0;
}

static gboolean
mixes_nothing(const QcNode *node)
{
  for (int axis = 0; axis < node->inputs[0]->shape.rank; axis++) {
    QcAxisLink link = node->op->link(node, 0, axis);
    if (link.mixed || link.axis != axis)
      return FALSE;
  }
  return TRUE;
}

static gboolean
is_copy(const QcNode *node)
{
  const QcValue *input = node->inputs[0], *output = node->outputs[0];
  QcOpKind kind = node->op->kind;

  if (qc_node_is(node, "Identity") || qc_node_is(node, "Cast"))
    return input->dtype == output->dtype;
  if (node->op->max_inputs == QC_VARIADIC && kind != QC_OP_GENERIC)
    return node->n_inputs == 1;
  if (!same_sizes(input, output))
    return FALSE;
  if (qc_node_keeps_order(node) || qc_node_is(node, "Expand") || qc_node_is(node, "Tile"))
    return TRUE;
  return (kind == QC_OP_SLICE || kind == QC_OP_RESIZE || qc_node_is(node, "Pad")) &&
         mixes_nothing(node);
}

gboolean
qc_rule_drop_copy(QcGraph *graph, QcNode *node)
{
  return is_copy(node) && qc_graph_bypass(graph, node);
}

/* An empty input adds nothing to a Concat, and has no range to calibrate. */
gboolean
qc_rule_drop_empty_parts(QcGraph *graph, QcNode *node)
{
  if (node->op->kind != QC_OP_CONCAT || node->outputs[0]->shape.rank < 0)
    return FALSE;

  int axis = qc_node_axis(node, 0);
  guint n_inputs = node->n_inputs, n_kept = 0;
  for (guint i = 0; i < n_inputs; i++) {
    if (node->inputs[i]->shape.dims[axis] == 0)
      continue;
    if (n_kept < i)
      qc_node_set_input(node, n_kept, node->inputs[i]);
    n_kept++;
  }
  qc_node_trim_inputs(node, MAX(n_kept, 1));
  return node->n_inputs < n_inputs;
}

/* A constant that is expanded to a dynamic batch can instead be broadcast by the node that reads
 * it.
 */
gboolean
qc_rule_drop_expand(QcGraph *graph, QcNode *node)
{
  if (!qc_op_is_pointwise(node->op) || node->n_inputs != 2 || node->op->kind == QC_OP_CLAMP)
    return FALSE;
  for (guint i = 0; i < 2; i++) {
    const QcNode *expand = node->inputs[i]->producer;
    if (qc_node_is(expand, "Expand") && expand->inputs[0]->constant &&
        same_sizes(node->inputs[0], node->inputs[1])) {
      qc_node_set_input(node, i, expand->inputs[0]);
      return TRUE;
    }
  }
  return FALSE;
}

void
qc_graph_renew_fold_budget(QcGraph *graph)
{
  graph->fold_budget = SPARE_ELEMENTS;
  for (guint i = 0; i < graph->values->len; i++) {
    const QcValue *value = graph->values->pdata[i];
    graph->fold_budget += value->constant ? FOLDS_PER_CONSTANT * qc_shape_count(&value->shape) : 0;
  }
}

static gboolean
is_worth_folding(const QcGraph *graph, const QcNode *node)
{
  gint64 budget = MAX_GROWN_ELEMENTS;

  if (node->op->kind == QC_OP_QUANTIZE || node->op->kind == QC_OP_DEQUANTIZE ||
      qc_node_find_subgraph(node))
    return FALSE;
  for (guint i = 0; i < node->n_inputs; i++) {
    if (node->inputs[i] && !node->inputs[i]->constant)
      return FALSE;
    budget += node->inputs[i] ? qc_shape_count(&node->inputs[i]->shape) : 0;
  }
  /* PyTorch writes arange() as NonZero of a constant in old opsets. */
  if (qc_node_is(node, "NonZero"))
    return QC_MAX_RANK * qc_shape_count(&node->inputs[0]->shape) <= MIN(budget, graph->fold_budget);
  for (guint i = 0; i < node->n_outputs; i++)
    if (node->outputs[i] && !qc_shape_is_static(&node->outputs[i]->shape))
      return FALSE;
  return qc_shape_count(&node->outputs[0]->shape) <= MIN(budget, graph->fold_budget);
}

gboolean
qc_rule_fold_constants(QcGraph *graph, QcNode *node)
{
  if (!qc_node_knows_outputs(node) && !is_worth_folding(graph, node))
    return FALSE;

  g_autoptr(GPtrArray) results = qc_node_compute(node, NULL);
  if (!results)
    return FALSE;
  for (guint i = 0; i < node->n_outputs; i++) {
    if (node->outputs[i]) {
      graph->fold_budget -= qc_shape_count(qc_tensor_shape(results->pdata[i]));
      qc_node_fix_output(node, i, results->pdata[i]);
    }
  }
  qc_node_detach(node);
  return TRUE;
}

/* Lists the sizes of `to` as Reshape takes them: 0 for one of `from`, and -1 for one other. */
static gboolean
describe_sizes(const QcValue *from, const QcValue *to, gint64 *sizes)
{
  int n_open = 0;

  for (int axis = 0; axis < to->shape.rank; axis++) {
    sizes[axis] = to->shape.dims[axis];
    if (sizes[axis] == 0)
      return FALSE;
    if (sizes[axis] < 0 && axis < from->shape.rank &&
        qc_value_size(from, axis) == qc_value_size(to, axis))
      sizes[axis] = 0;
    n_open += sizes[axis] < 0;
  }
  return to->shape.rank >= 0 && n_open <= 1;
}

/* A row of reshapes becomes one, and computed sizes become constant even where they are dynamic. */
gboolean
qc_rule_shorten_reshape(QcGraph *graph, QcNode *node)
{
  QcValue *source = node->inputs[0];
  gint64 sizes[QC_MAX_RANK];

  if (!qc_node_keeps_order(node))
    return FALSE;
  if (source->producer && qc_node_keeps_order(source->producer) &&
      describe_sizes(source->producer->inputs[0], node->outputs[0], sizes))
    source = source->producer->inputs[0];
  else if (!qc_node_is(node, "Reshape") || qc_node_constant(node, 1) ||
           !describe_sizes(source, node->outputs[0], sizes))
    return FALSE;
  qc_node_become(node, "Reshape");
  qc_node_set_input(node, 0, source);
  qc_node_feed_ints(graph, node, 1, "sizes", sizes, node->outputs[0]->shape.rank);
  return TRUE;
}

/* Sizes that are computed only to pass on a dynamic batch become constant scales. */
gboolean
qc_rule_resize_by_scales(QcGraph *graph, QcNode *node)
{
  const QcValue *input = node->inputs[0], *output = node->outputs[0];
  float scales[QC_MAX_RANK];

  if (node->op->kind != QC_OP_RESIZE || !qc_node_input(node, 3) || qc_node_constant(node, 3) ||
      input->shape.rank < 0 || qc_node_input(node, 1) ||
      strcmp(qc_node_get_string(node, "keep_aspect_ratio_policy", "stretch"), "stretch") != 0)
    return FALSE;
  for (int axis = 0; axis < input->shape.rank; axis++) {
    gint64 from = qc_value_size(input, axis), to = qc_value_size(output, axis);
    scales[axis] = from == to ? 1 : (float)to / from;
    if (from != to && (from < 1 || to < 1 || (gint64)(scales[axis] * from) != to))
      return FALSE;
  }
  qc_node_remove_attribute(node, "axes");
  qc_node_trim_inputs(node, 1);
  qc_node_feed_floats(graph, node, 2, "scales", scales, input->shape.rank);
  return TRUE;
}

gboolean
qc_rule_sum_to_add(QcGraph *graph, QcNode *node)
{
  if (!qc_node_is(node, "Sum") || node->n_inputs < 2)
    return FALSE;

  QcValue *total = node->inputs[0], *last = node->inputs[node->n_inputs - 1];
  for (guint i = 1; i + 1 < node->n_inputs; i++)
    total =
        qc_graph_derive_node(graph, "Add", node->name, "part", total, node->inputs[i])->outputs[0];
  qc_node_become(node, "Add");
  qc_node_trim_inputs(node, 0);
  qc_node_set_input(node, 0, total);
  qc_node_set_input(node, 1, last);
  return TRUE;
}

/* For images with the channels first or last. */
gboolean
qc_rule_mean_to_pool(QcGraph *graph, QcNode *node)
{
  const QcValue *input = node->inputs[0];
  gboolean keep_axes = qc_node_get_int(node, "keepdims", 1) != 0;
  QcInts axes;

  if (!qc_node_is(node, "ReduceMean") || input->dtype != QC_DTYPE_FLOAT32 ||
      input->shape.rank != 4 || !qc_node_read_reduced_axes(node, &axes, NULL) || !axes.known ||
      axes.count != 2 || !qc_ints_contain(&axes, 2) || qc_ints_contain(&axes, 0))
    return FALSE;

  gboolean channels_last = qc_ints_contain(&axes, 1);
  qc_node_become(node, "GlobalAveragePool");
  qc_node_trim_inputs(node, 1);
  if (channels_last)
    qc_node_set_ints(qc_graph_prepend_node(graph, node, 0, "Transpose", "channels_first"), "perm",
                     (const gint64[]){0, 3, 1, 2}, 4);
  if (!keep_axes)
    qc_graph_append_node(graph, node, 0, "Flatten", "flatten");
  else if (channels_last)
    qc_node_set_ints(qc_graph_append_node(graph, node, 0, "Transpose", "channels_last"), "perm",
                     (const gint64[]){0, 2, 3, 1}, 4);
  return TRUE;
}

/* ONNX Runtime ignores a pool's dilations when it works out SAME padding, and gives a smaller
 * output than the specification does. Listed pads mean the same everywhere. */
gboolean
qc_rule_explicit_pool_pads(QcGraph *graph, QcNode *node)
{
  gboolean is_pool = qc_node_is(node, "MaxPool") || qc_node_is(node, "AveragePool");
  QcShape input = node->inputs[0]->shape;
  int n_spatial = input.rank - 2;
  gint64 pads[2 * QC_SPATIAL_AXES];
  gboolean dilated = FALSE;
  QcGeometry geometry;

  if (!is_pool || input.rank < 0 ||
      !g_str_has_prefix(qc_node_get_string(node, "auto_pad", ""), "SAME"))
    return FALSE;
  /* With a stride of 1 the padding is the same for every size, so any will do for a dynamic one. */
  for (int axis = 2; axis < input.rank; axis++)
    input.dims[axis] = MAX(input.dims[axis], 1);
  if (!qc_geometry_resolve(&geometry, node, &input, NULL, NULL))
    return FALSE;
  for (int i = 0; i < n_spatial; i++) {
    const QcWindowAxis *window = &geometry.axes[QC_SPATIAL_AXES - n_spatial + i];
    if (window->stride > 1 && node->inputs[0]->shape.dims[2 + i] == QC_DYNAMIC)
      return FALSE;
    dilated |= window->dilation > 1;
    pads[i] = window->pad_begin;
    pads[n_spatial + i] = window->pad_end;
  }
  if (!dilated)
    return FALSE;
  qc_node_remove_attribute(node, "auto_pad");
  qc_node_remove_attribute(node, "ceil_mode");
  qc_node_set_ints(node, "pads", pads, 2 * n_spatial);
  return TRUE;
}

static void
copy_parameters(QcNode *node, const QcNode *quantize)
{
  for (guint i = 1; i < quantize->n_inputs; i++)
    qc_node_set_input(node, i, quantize->inputs[i]);
}

/* Two Transpose nodes in a row are about to merge, which a Q/DQ pair between them would prevent. */
static gboolean
is_transposed_again(const QcNode *node)
{
  const GPtrArray *readers = node->outputs[0] ? node->outputs[0]->consumers : NULL;

  for (guint i = 0; node->op->kind == QC_OP_TRANSPOSE && readers && i < readers->len; i++)
    if (((QcNode *)readers->pdata[i])->op->kind == QC_OP_TRANSPOSE)
      return TRUE;
  return FALSE;
}

/* QOperator files pool and move quantized values directly. A QDQ file puts such a node between a
 * DequantizeLinear and a QuantizeLinear with the same scale, which gives the same result. */
gboolean
qc_rule_dequantize_moves(QcGraph *graph, QcNode *node)
{
  const QcNode *quantize = node->inputs[0]->producer;
  QcOpKind kind = node->op->kind;

  if (!qc_node_is(quantize, "QuantizeLinear") || !qc_node_constant(quantize, 2) ||
      qc_value_is_weights(node->inputs[0]) || is_transposed_again(node) ||
      !(kind == QC_OP_MAX_POOL || kind == QC_OP_RESIZE || kind == QC_OP_RESHAPE ||
        kind == QC_OP_TRANSPOSE || kind == QC_OP_SLICE || kind == QC_OP_SPLIT ||
        kind == QC_OP_MOVE))
    return FALSE;

  const float *scale = qc_value_floats(quantize->inputs[1]);
  if (!scale || qc_shape_count(&quantize->inputs[1]->shape) != 1 || !isnormal(*scale) || *scale < 0)
    return FALSE;
  copy_parameters(qc_graph_prepend_node(graph, node, 0, "DequantizeLinear", "dequantize"),
                  quantize);
  for (guint i = 0; i < (kind == QC_OP_SPLIT ? node->n_outputs : 1); i++)
    copy_parameters(qc_graph_append_node(graph, node, i, "QuantizeLinear", "quantize"), quantize);
  return TRUE;
}
