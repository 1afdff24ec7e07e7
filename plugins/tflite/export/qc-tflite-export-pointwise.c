/* Single pointwise nodes. Of these only sums, differences and products run in int8. */
#include "qc-tflite-export.h"

#include "graph/qc-builder.h"

#include <math.h>

static gboolean
has_fused_activation(TflCode code)
{
  return code == TFL_ADD || code == TFL_SUB || code == TFL_MUL || code == TFL_DIV;
}

static gboolean
is_comparison(TflCode code)
{
  return code == TFL_EQUAL || code == TFL_LESS || code == TFL_LESS_EQUAL || code == TFL_GREATER ||
         code == TFL_GREATER_EQUAL;
}

static TflView
with_rank(TflExport *self, const TflView *view, int rank)
{
  QcShape shape = {rank, {1, 1, 1, 1, 1, 1, 1, 1}};

  memcpy(shape.dims + rank - view->shape.rank, view->shape.dims,
         view->shape.rank * sizeof *shape.dims);
  return tfl_export_view_reshape(self, view, &shape);
}

static TflTensor *
quantize_by_extremes(TflExport *self, TflTensor *constant)
{
  const float *numbers = qc_tensor_array(constant->constant).data;
  float min = 0, max = 0;

  for (gint64 i = 0, count = qc_shape_count(&constant->shape); i < count; i++) {
    min = fminf(min, numbers[i]);
    max = fmaxf(max, numbers[i]);
  }
  g_autoptr(QcQuantParams) params = tfl_params_covering(min, max);
  return tfl_export_convert(self, constant, params);
}

static TflTensor *
read_operand(TflExport *self, const TflView *view, const int *order, gboolean integer)
{
  TflTensor *tensor = tfl_export_arrange(self, view, order);

  if (!integer)
    return tfl_export_convert(self, tensor, NULL);
  return tensor->quantization ? tensor : quantize_by_extremes(self, tensor);
}

TflView
tfl_export_binary(TflExport *self, TflCode code, const TflView *a, const TflView *b,
                  QcQuantParams *params, const QcNode *clamp)
{
  int rank = MAX(a->shape.rank, b->shape.rank);
  TflView first = with_rank(self, a, rank), second = with_rank(self, b, rank);
  gboolean second_leads =
      first.tensor->constant ||
      (!second.tensor->constant && qc_shape_count(&second.shape) > qc_shape_count(&first.shape));
  TflView result = second_leads ? second : first;

  for (int axis = 0; axis < rank; axis++)
    result.shape.dims[axis] = MAX(first.shape.dims[axis], second.shape.dims[axis]);

  QcShape stored = tfl_shape_in_order(&result.shape, result.order);
  TflTensor *left = read_operand(self, &first, result.order, params != NULL);
  TflTensor *right = read_operand(self, &second, result.order, params != NULL);
  TflOperator *op = tfl_export_emit(self, code, &stored, params, left, right);
  result.tensor = has_fused_activation(code) ? tfl_export_activate(self, op, 0, clamp)
                                             : tfl_operator_result(op);
  if (is_comparison(code))
    result.tensor->dtype = QC_DTYPE_BOOL;
  return result;
}

static gboolean
can_be_integer(const TflView *view)
{
  return view->tensor->quantization ||
         (view->tensor->constant && view->tensor->dtype == QC_DTYPE_FLOAT32);
}

static TflView
export_combination(TflExport *self, const QcNode *node, TflCode code, const QcNode *clamp)
{
  const QcValue *output = (clamp ? clamp : node)->outputs[0];
  TflView result = tfl_export_get(self, node->inputs[0]);

  for (guint i = 1; i < node->n_inputs; i++) {
    TflView next = tfl_export_get(self, node->inputs[i]);
    gboolean integer = (code == TFL_ADD || code == TFL_SUB || code == TFL_MUL) &&
                       can_be_integer(&result) && can_be_integer(&next);
    result = tfl_export_binary(self, code, &result, &next,
                               integer ? self->params->pdata[output->id] : NULL, clamp);
  }
  return result;
}

static TflTensor *
apply(TflExport *self, TflCode code, TflTensor *tensor)
{
  return tfl_export_map(self, code, NULL, tensor, NULL);
}

static TflTensor *
apply_number(TflExport *self, TflCode code, TflTensor *tensor, float number)
{
  return tfl_export_map(self, code, NULL, tensor, tfl_export_number(self, number, tensor));
}

/* As max(x, 0) + log(1 + exp(-|x|)), which cannot overflow. */
static TflTensor *
export_softplus(TflExport *self, TflTensor *x)
{
  TflTensor *small = apply(self, TFL_EXP, apply(self, TFL_NEG, apply(self, TFL_ABS, x)));
  TflTensor *excess = apply(self, TFL_LOG, apply_number(self, TFL_ADD, small, 1));

  return tfl_export_map(self, TFL_ADD, NULL, apply(self, TFL_RELU, x), excess);
}

/* NULL for a function that LiteRT lacks. */
static TflTensor *
export_function(TflExport *self, const QcNode *node, TflTensor *x)
{
  TflCode code;
  float min, max;

  if (node->op->kind == QC_OP_CLAMP)
    return qc_node_get_clamp(node, &min, &max) ? tfl_export_clamp(self, x, min, max) : NULL;
  if (qc_node_is(node, "HardSigmoid")) {
    x = apply_number(self, TFL_MUL, x, qc_node_get_float(node, "alpha", 0.2F));
    return tfl_export_clamp(
        self, apply_number(self, TFL_ADD, x, qc_node_get_float(node, "beta", 0.5F)), 0, 1);
  }
  if (qc_node_is(node, "Softplus"))
    return export_softplus(self, x);
  if (qc_node_is(node, "Mish"))
    return tfl_export_map(self, TFL_MUL, NULL, x, apply(self, TFL_TANH, export_softplus(self, x)));
  if (qc_node_is(node, "Reciprocal"))
    return tfl_operator_result(
        tfl_export_emit(self, TFL_DIV, &x->shape, NULL, tfl_export_number(self, 1, x), x));
  if (node->n_inputs > 1 || !tfl_schema_find_onnx(node->op->name, &code) ||
      (code == TFL_ELU && qc_node_get_float(node, "alpha", 1) != 1))
    return NULL;

  TflTensor *result = apply(self, code, x);
  result->dtype = node->outputs[0]->dtype;
  if (tfl_dtype_to_code(result->dtype) < 0)
    tfl_export_refuse(self, "it gives %s", qc_dtype_name(result->dtype));
  return result;
}

static TflView
export_selection(TflExport *self, const QcNode *node)
{
  const QcShape *shape = &node->outputs[0]->shape;
  TflTensor *operands[3];
  TflView views[3];

  for (guint i = 0; i < G_N_ELEMENTS(views); i++) {
    views[i] = tfl_export_get(self, node->inputs[i]);
    views[i] = with_rank(self, &views[i], shape->rank);
    operands[i] = read_operand(self, &views[i], views[0].order, FALSE);
  }

  QcShape stored = tfl_shape_in_order(shape, views[0].order);
  TflOperator *op = tfl_export_emit(self, TFL_SELECT_V2, &stored, NULL, operands[1], operands[2]);
  g_ptr_array_insert(op->inputs, 0, operands[0]);
  return tfl_view_new(tfl_operator_result(op), shape, views[0].order);
}

/* LiteRT's kernels take 8-bit types for quantized values, and few take wider integers. */
static gboolean
takes_type(const QcNode *node, QcDType dtype)
{
  QcOpKind kind = node->op->kind;

  if (dtype == QC_DTYPE_FLOAT32 || qc_node_is(node, "Cast"))
    return TRUE;
  if (dtype == QC_DTYPE_BOOL)
    return !qc_node_is(node, "Pow");
  return (dtype == QC_DTYPE_INT32 || dtype == QC_DTYPE_INT64) &&
         (kind == QC_OP_ADD || kind == QC_OP_MUL || qc_node_is(node, "Sub") ||
          node->outputs[0]->dtype == QC_DTYPE_BOOL || qc_node_is(node, "Where"));
}

gboolean
tfl_export_pointwise(TflExport *self, const QcNode *node, const QcNode *clamp)
{
  TflView view;
  TflCode code;

  if (!qc_op_is_pointwise(node->op))
    return FALSE;
  for (guint i = 0; i < node->n_inputs; i++) {
    const QcValue *input = node->inputs[i];
    if (input && !input->quantization && !takes_type(node, input->dtype))
      tfl_export_refuse(self, "it computes with %s", qc_dtype_name(input->dtype));
  }
  if (qc_node_is(node, "Where")) {
    view = export_selection(self, node);
  } else if (node->op->max_inputs > 1 && tfl_schema_find_onnx(node->op->name, &code)) {
    view = export_combination(self, node, code == TFL_ADD_N ? TFL_ADD : code, clamp);
  } else {
    view = tfl_export_get(self, node->inputs[0]);
    view.tensor = export_function(self, node, tfl_export_convert(self, view.tensor, NULL));
    if (!view.tensor)
      return FALSE;
  }
  tfl_export_bind(self, (clamp ? clamp : node)->outputs[0], view);
  return TRUE;
}
