/* Standard operators that are a few others put together. */
#include "graph/ops/qc-expansion.h"

static gboolean
expand_mean_variance(QcGraph *graph, QcNode *node, int opset, GError **error)
{
  static const gint64 all_but_channels[] = {0, 2, 3};
  QcExpansion in = {graph, node};
  gsize count;
  const gint64 *axes = qc_node_get_ints(node, "axes", &count);

  if (!axes) {
    axes = all_but_channels;
    count = G_N_ELEMENTS(all_but_channels);
  }
  QcValue *x = node->inputs[0];
  QcValue *centred = qc_expand(in, "Sub", x, qc_expand_mean(in, x, axes, count));
  QcValue *variance = qc_expand_mean(in, qc_expand(in, "Mul", centred, centred), axes, count);
  QcValue *deviation = qc_expand_float(in, "Add", qc_expand(in, "Sqrt", variance, NULL),
                                       qc_node_get_float(node, "epsilon", 1e-9f));
  return qc_expansion_finish(in, qc_expand(in, "Div", centred, deviation));
}

static gboolean
expand_swiglu(QcGraph *graph, QcNode *node, int opset, GError **error)
{
  QcExpansion in = {graph, node};
  QcValue *gate = qc_expand(in, "Swish", node->inputs[0], NULL);

  qc_node_set_float(gate->producer, "alpha", qc_node_get_float(node, "alpha", 1));
  return qc_expansion_finish(in, qc_expand(in, "Mul", gate, node->inputs[1]));
}

static gboolean
expand_geglu(QcGraph *graph, QcNode *node, int opset, GError **error)
{
  QcExpansion in = {graph, node};
  QcValue *gate = qc_expand(in, "Gelu", node->inputs[0], NULL);

  qc_node_copy_attributes(gate->producer, node);
  return qc_expansion_finish(in, qc_expand(in, "Mul", gate, node->inputs[1]));
}

/* Pad crops where its pads are negative. Division truncates, so the odd row goes at the end. */
static gboolean
expand_centre_crop(QcGraph *graph, QcNode *node, int opset, GError **error)
{
  QcExpansion in = {graph, node};
  gsize count;
  const gint64 *axes = qc_node_get_ints(node, "axes", &count);
  QcValue *sizes = qc_expand(in, "Shape", node->inputs[0], NULL);

  if (axes)
    sizes = qc_expand_ints(in, "Gather", sizes, axes, count);

  QcValue *wanted = qc_expand_cast(in, node->inputs[1], QC_DTYPE_INT64);
  QcValue *growth = qc_expand(in, "Sub", wanted, sizes);
  QcValue *before = qc_expand(in, "Div", growth, qc_expand_scalar(in, 2));
  QcValue *pads = qc_expand(in, "Concat", before, qc_expand(in, "Sub", growth, before));
  QcValue *result = qc_expand(in, "Pad", node->inputs[0], pads);
  qc_node_set_int(pads->producer, "axis", 0);
  if (axes)
    qc_node_feed_ints(graph, result->producer, 3, "axes", axes, count);
  return qc_expansion_finish(in, result);
}

const QcOp qc_composite_ops[] = {
    {"CenterCropPad", QC_INPUTS(2, 2), .upgrade = expand_centre_crop},
    {"GeGLU", QC_INPUTS(2, 2), .upgrade = expand_geglu},
    {"MeanVarianceNormalization", QC_INPUTS(1, 1), .upgrade = expand_mean_variance},
    {"SwiGLU", QC_INPUTS(2, 2), .upgrade = expand_swiglu},
    {0},
};
