/* Reductions, Softmax, and the normalisations that are written out with them. */
#include "qc-tflite-export.h"

#include "graph/qc-builder.h"

static int
get_axis(const QcNode *node, gint64 fallback)
{
  gint64 axis = qc_node_get_int(node, "axis", fallback);

  return (int)(axis < 0 ? axis + node->inputs[0]->shape.rank : axis);
}

/* A bit for each axis from `first` on. */
static guint
axes_from(const TflView *view, int first)
{
  return (1U << view->shape.rank) - (1U << first);
}

/* The result keeps the axes, with a size of 1. */
static TflView
reduce(TflExport *self, TflCode code, const TflView *view, guint axes, QcQuantParams *params)
{
  TflTensor *input = tfl_export_arrange(self, view, view->order);
  TflView result = *view;
  gint64 places[QC_MAX_RANK] = {0};
  int count = 0;

  for (int place = 0; place < view->shape.rank; place++) {
    if (axes >> view->order[place] & 1) {
      places[count++] = place;
      result.shape.dims[view->order[place]] = 1;
    }
  }
  if (count == 0)
    return result;
  if (!params)
    input = tfl_export_convert(self, input, NULL);

  QcShape stored = tfl_shape_in_order(&result.shape, view->order);
  TflOperator *op =
      tfl_export_emit(self, code, &stored, params, input, tfl_export_list(self, places, count));
  op->options[0] = TRUE;
  result.tensor = tfl_operator_result(op);
  return result;
}

static TflView
combine(TflExport *self, TflCode code, TflView a, TflView b)
{
  return tfl_export_binary(self, code, &a, &b, NULL, NULL);
}

static TflView
map(TflExport *self, TflCode code, TflView view)
{
  view.tensor = tfl_export_map(self, code, NULL, tfl_export_convert(self, view.tensor, NULL), NULL);
  return view;
}

static TflView
find_length(TflExport *self, const TflView *view, guint axes)
{
  TflView squares = map(self, TFL_SQUARE, *view);

  return map(self, TFL_SQRT, reduce(self, TFL_SUM, &squares, axes, NULL));
}

/* Also a pool whose one window is the whole image. */
static gboolean
is_global_pool(const QcNode *node)
{
  const QcShape *input = &node->inputs[0]->shape, *output = &node->outputs[0]->shape;
  QcWindow window;

  if (g_str_has_prefix(node->op->name, "Global"))
    return node->op->kind != QC_OP_GENERIC;
  return node->op->kind == QC_OP_AVERAGE_POOL && qc_node_get_window(node, &window) &&
         qc_shape_product(output, 2, output->rank) == 1 && !window.pad_begin[0] &&
         !window.pad_begin[1] &&
         (gint64)window.kernel[0] * window.kernel[1] == qc_shape_product(input, 2, input->rank) &&
         window.kernel[1] == input->dims[input->rank - 1];
}

static guint
find_reduced_axes(const QcNode *node)
{
  guint axes = 0;

  for (int axis = 0; axis < node->inputs[0]->shape.rank; axis++) {
    QcAxisLink link = node->op->link(node, 0, axis);
    axes |= (guint)(link.axis < 0 || link.mixed) << axis;
  }
  return axes;
}

/* An extreme is one of the inputs, and so keeps their levels. */
static TflView
export_reduce(TflExport *self, const QcFusedNode *fused, TflCode code, const TflView *view,
              guint axes)
{
  QcQuantParams *params = code == TFL_REDUCE_MAX || code == TFL_REDUCE_MIN
                              ? view->tensor->quantization
                              : tfl_export_target(self, view, fused->output);
  TflView result = reduce(self, code, view, axes, code == TFL_REDUCE_PROD ? NULL : params);
  float min, max;

  if (fused->clamp && qc_node_get_clamp(fused->clamp, &min, &max))
    result.tensor = tfl_export_clamp(self, result.tensor, min, max);
  return result;
}

static TflView
export_extreme_index(TflExport *self, const QcNode *node, TflCode code, const TflView *view)
{
  TflTensor *input = tfl_export_arrange(self, view, view->order);
  int axis = get_axis(node, 0);
  gint64 place = tfl_view_place(view, axis);
  QcShape stored = {0};
  TflView result = *view;

  if (qc_node_get_int(node, "select_last_index", 0))
    tfl_export_refuse(self, "it selects the last index");
  for (int i = 0; i < input->shape.rank; i++)
    if (i != place)
      stored.dims[stored.rank++] = input->shape.dims[i];

  TflOperator *op =
      tfl_export_emit(self, code, &stored, NULL, input, tfl_export_list(self, &place, 1));
  op->options[0] = tfl_dtype_to_code(QC_DTYPE_INT64);
  result.tensor = tfl_operator_result(op);
  result.tensor->dtype = QC_DTYPE_INT64;
  result.shape.dims[axis] = 1;
  return result;
}

static TflView
export_softmax(TflExport *self, const QcNode *node, TflCode code, const TflView *view)
{
  gboolean integer = code == TFL_SOFTMAX && tfl_export_target(self, view, node->outputs[0]);
  g_autoptr(QcQuantParams) params = integer ? tfl_params_fixed(code) : NULL;
  int order[QC_MAX_RANK];

  tfl_view_order_ending_in(view, get_axis(node, -1), order);
  TflTensor *input = tfl_export_arrange(self, view, order);
  if (!integer)
    input = tfl_export_convert(self, input, NULL);
  TflOperator *op = tfl_export_emit(self, code, &input->shape, params, input, NULL);
  op->options[0] = tfl_word_from_float(1);
  return tfl_view_new(tfl_operator_result(op), &view->shape, order);
}

static TflView
standardize(TflExport *self, const QcNode *node, const TflView *view, guint axes)
{
  TflView centred = combine(self, TFL_SUB, *view, reduce(self, TFL_MEAN, view, axes, NULL));
  TflView squares = map(self, TFL_SQUARE, centred);
  TflView variance = reduce(self, TFL_MEAN, &squares, axes, NULL);
  TflTensor *epsilon =
      tfl_export_number(self, qc_node_get_float(node, "epsilon", 1e-5F), variance.tensor);

  variance.tensor = tfl_export_map(self, TFL_ADD, NULL, variance.tensor, epsilon);
  return combine(self, TFL_MUL, centred, map(self, TFL_RSQRT, variance));
}

static TflView
export_layer_norm(TflExport *self, const QcNode *node, const TflView *view)
{
  TflView result = standardize(self, node, view, axes_from(view, get_axis(node, -1)));

  result = combine(self, TFL_MUL, result, tfl_export_get(self, node->inputs[1]));
  if (qc_node_input(node, 2))
    result = combine(self, TFL_ADD, result, tfl_export_get(self, node->inputs[2]));
  return result;
}

/* An instance is a group of one channel. Old opsets have a scale and a bias for each group. */
static TflView
export_group_norm(TflExport *self, const QcNode *node, const TflView *view)
{
  const QcShape *shape = &view->shape;
  gint64 groups = qc_node_get_int(node, "num_groups", shape->dims[1]);
  QcShape split = {
      4,
      {shape->dims[0], groups, shape->dims[1] / groups, qc_shape_product(shape, 2, shape->rank)}};
  TflView result = tfl_export_view_reshape(self, view, &split);

  result = standardize(self, node, &result, axes_from(&result, 2));
  for (guint port = 1; port <= 2; port++) {
    TflView given = tfl_export_get(self, node->inputs[port]);
    QcShape sizes = {3, {groups, qc_shape_count(&given.shape) / groups, 1}};
    result = combine(self, port == 1 ? TFL_MUL : TFL_ADD, result,
                     tfl_export_view_reshape(self, &given, &sizes));
  }
  return result;
}

static TflView
export_unit_length(TflExport *self, const QcNode *node, const TflView *view)
{
  TflView length = find_length(self, view, 1U << get_axis(node, -1));

  length.tensor = tfl_export_map(self, TFL_MAXIMUM, NULL, length.tensor,
                                 tfl_export_number(self, FLT_MIN, length.tensor));
  return combine(self, TFL_DIV, *view, length);
}

static gboolean
reduce_view(TflExport *self, const QcFusedNode *fused, TflView *view)
{
  const QcNode *node = fused->node;
  TflCode code;

  if (!tfl_schema_find_onnx(node->op->name, &code))
    code = TFL_CUSTOM;
  if (is_global_pool(node))
    *view = export_reduce(self, fused, node->op->kind == QC_OP_MAX_POOL ? TFL_REDUCE_MAX : TFL_MEAN,
                          view, axes_from(view, 2));
  else if (code != TFL_CUSTOM && g_str_has_prefix(node->op->name, "Reduce"))
    *view = export_reduce(self, fused, code, view, find_reduced_axes(node));
  else if (qc_node_is(node, "ReduceL2"))
    *view = find_length(self, view, find_reduced_axes(node));
  else if (code == TFL_ARG_MAX || code == TFL_ARG_MIN)
    *view = export_extreme_index(self, node, code, view);
  else if (code == TFL_SOFTMAX || code == TFL_LOG_SOFTMAX)
    *view = export_softmax(self, node, code, view);
  else if (qc_node_is(node, "LayerNormalization") && node->n_outputs == 1)
    *view = export_layer_norm(self, node, view);
  else if (qc_node_is(node, "InstanceNormalization") || qc_node_is(node, "GroupNormalization"))
    *view = export_group_norm(self, node, view);
  else if (qc_node_is(node, "LpNormalization") && qc_node_get_int(node, "p", 2) == 2)
    *view = export_unit_length(self, node, view);
  else
    return FALSE;
  return TRUE;
}

gboolean
tfl_export_reduction(TflExport *self, const QcFusedNode *fused)
{
  TflView view = tfl_export_get(self, fused->node->inputs[0]);

  if (!reduce_view(self, fused, &view))
    return FALSE;
  if (fused->node->inputs[0]->dtype != QC_DTYPE_FLOAT32)
    tfl_export_refuse(self, "it computes with %s", qc_dtype_name(fused->node->inputs[0]->dtype));
  tfl_export_bind(self, fused->output, tfl_export_view_reshape(self, &view, &fused->output->shape));
  return TRUE;
}
