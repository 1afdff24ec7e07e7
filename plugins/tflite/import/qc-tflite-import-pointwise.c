/* Arithmetic and activations. */
#include "qc-tflite-import.h"

#include <math.h>

static QcValue *
import_counterpart(TflImport *self)
{
  QcNode *node =
      tfl_import_node(self, tfl_schema_get(self->op->code)->onnx, tfl_import_input(self, 0), NULL);

  for (guint i = 1; i < self->op->inputs->len; i++)
    qc_node_set_input(node, i, tfl_import_input(self, i));
  return tfl_import_finish(self, node);
}

static QcValue *
import_arithmetic(TflImport *self)
{
  return tfl_import_activate(self, import_counterpart(self), 0);
}

static QcValue *
import_clamp(TflImport *self)
{
  TflCode code = self->op->code;
  float max = code == TFL_RELU ? INFINITY : code == TFL_RELU6 ? 6 : 1;

  return tfl_import_clamp(self, tfl_import_input(self, 0), code == TFL_RELU_N1_TO_1 ? -1 : 0, max);
}

/* Inputs come dequantized, and outputs are rounded as they are bound. */
static QcValue *
import_conversion(TflImport *self)
{
  return tfl_import_input(self, 0);
}

/* A cast sees the integers, and not what they stand for. */
static QcValue *
import_cast(TflImport *self)
{
  const TflTensor *stored = tfl_operator_input(self->op, 0), *output = self->op->outputs->pdata[0];
  const QcQuantParams *params = stored ? stored->quantization : NULL;
  QcValue *input = tfl_import_input(self, 0);

  if (output->quantization)
    return tfl_import_fail(self, QC_ERROR_UNSUPPORTED, "its result is quantized");
  if (params && input->dtype == QC_DTYPE_FLOAT32) {
    input = tfl_import_apply(self, "Div", input, tfl_import_float(self, params->scales[0]));
    input = tfl_import_apply(self, "Round", input, NULL);
    input =
        tfl_import_apply(self, "Add", input, tfl_import_float(self, (float)params->zero_points[0]));
  }
  return tfl_import_apply_with(self, "Cast", input, NULL, "to",
                               output->dtype == QC_DTYPE_FLOAT16 ? QC_DTYPE_FLOAT32
                                                                 : output->dtype);
}

/* ONNX divides integers towards 0, but its Mod has the divisor's sign. */
static QcValue *
divide_down(TflImport *self, QcValue *a, QcValue *b)
{
  if (a->dtype == QC_DTYPE_FLOAT32)
    return tfl_import_apply(self, "Floor", tfl_import_apply(self, "Div", a, b), NULL);

  QcValue *multiple = tfl_import_apply(self, "Sub", a, tfl_import_apply(self, "Mod", a, b));
  return tfl_import_apply(self, "Div", multiple, b);
}

static QcValue *
import_floor_div(TflImport *self)
{
  QcValue *a = tfl_import_input(self, 0), *b = tfl_import_input(self, 1);

  return divide_down(self, a, b);
}

static QcValue *
import_floor_mod(TflImport *self)
{
  QcValue *a = tfl_import_input(self, 0), *b = tfl_import_input(self, 1);

  return tfl_import_apply(self, "Sub", a,
                          tfl_import_apply(self, "Mul", divide_down(self, a, b), b));
}

static QcValue *
apply_number(TflImport *self, const char *op, QcValue *value, float number)
{
  return tfl_import_apply(self, op, value, tfl_import_float(self, number));
}

static QcValue *
import_gelu(TflImport *self)
{
  QcValue *x = tfl_import_input(self, 0), *odd;

  if (self->op->options[0]) {
    QcValue *square = tfl_import_apply(self, "Mul", x, x);
    QcValue *factor = apply_number(self, "Add", apply_number(self, "Mul", square, 0.044715F), 1);
    QcValue *cubic = tfl_import_apply(self, "Mul", x, factor);
    odd = tfl_import_apply(self, "Tanh", apply_number(self, "Mul", cubic, sqrtf(2 / G_PI)), NULL);
  } else {
    odd = tfl_import_apply(self, "Erf", apply_number(self, "Div", x, G_SQRT2), NULL);
  }
  return apply_number(self, "Mul",
                      tfl_import_apply(self, "Mul", x, apply_number(self, "Add", odd, 1)), 0.5F);
}

static QcValue *
import_hard_swish(TflImport *self)
{
  QcValue *x = tfl_import_input(self, 0);
  QcNode *gate = tfl_import_node(self, "HardSigmoid", x, NULL);

  qc_node_set_float(gate, "alpha", 1 / 6.0F);
  return tfl_import_apply(self, "Mul", x, tfl_import_finish(self, gate));
}

static QcValue *
import_leaky_relu(TflImport *self)
{
  QcNode *node = tfl_import_node(self, "LeakyRelu", tfl_import_input(self, 0), NULL);

  qc_node_set_float(node, "alpha", tfl_word_to_float(self->op->options[0]));
  return tfl_import_finish(self, node);
}

static QcValue *
import_not_equal(TflImport *self)
{
  QcValue *a = tfl_import_input(self, 0), *b = tfl_import_input(self, 1);

  return tfl_import_apply(self, "Not", tfl_import_apply(self, "Equal", a, b), NULL);
}

static QcValue *
import_rsqrt(TflImport *self)
{
  return tfl_import_apply(self, "Reciprocal",
                          tfl_import_apply(self, "Sqrt", tfl_import_input(self, 0), NULL), NULL);
}

/* The older SELECT would apply a vector of conditions to the first axis, and not the last. */
static QcValue *
import_select(TflImport *self)
{
  QcValue *condition = tfl_import_input(self, 0), *chosen = tfl_import_input(self, 1);
  QcNode *node = tfl_import_node(self, "Where", condition, chosen);

  if (condition->shape.rank == 1 && chosen->shape.rank > 1)
    return tfl_import_fail(self, QC_ERROR_UNSUPPORTED, "its conditions choose whole rows");
  qc_node_set_input(node, 2, tfl_import_input(self, 2));
  return tfl_import_finish(self, node);
}

static QcValue *
import_square(TflImport *self)
{
  QcValue *x = tfl_import_input(self, 0);

  if (self->op->code == TFL_SQUARED_DIFFERENCE)
    x = tfl_import_apply(self, "Sub", x, tfl_import_input(self, 1));
  return tfl_import_apply(self, "Mul", x, x);
}

const TflImportRule tfl_import_pointwise_rules[] = {
    {import_counterpart, TFL_ABS, .need = TFL_WORKS_EITHER_WAY},
    {import_counterpart, TFL_ADD_N, .need = TFL_WORKS_EITHER_WAY},
    {import_counterpart, TFL_CEIL, .need = TFL_WORKS_EITHER_WAY},
    {import_counterpart, TFL_COS, .need = TFL_WORKS_EITHER_WAY},
    {import_counterpart, TFL_ELU, .need = TFL_WORKS_EITHER_WAY},
    {import_counterpart, TFL_EQUAL, .need = TFL_WORKS_EITHER_WAY},
    {import_counterpart, TFL_EXP, .need = TFL_WORKS_EITHER_WAY},
    {import_counterpart, TFL_FLOOR, .need = TFL_WORKS_EITHER_WAY},
    {import_counterpart, TFL_GREATER, .need = TFL_WORKS_EITHER_WAY},
    {import_counterpart, TFL_GREATER_EQUAL, .need = TFL_WORKS_EITHER_WAY},
    {import_counterpart, TFL_LESS, .need = TFL_WORKS_EITHER_WAY},
    {import_counterpart, TFL_LESS_EQUAL, .need = TFL_WORKS_EITHER_WAY},
    {import_counterpart, TFL_LOG, .need = TFL_WORKS_EITHER_WAY},
    {import_counterpart, TFL_LOGICAL_AND, .need = TFL_WORKS_EITHER_WAY},
    {import_counterpart, TFL_LOGICAL_NOT, .need = TFL_WORKS_EITHER_WAY},
    {import_counterpart, TFL_LOGICAL_OR, .need = TFL_WORKS_EITHER_WAY},
    {import_counterpart, TFL_LOGISTIC, .need = TFL_WORKS_EITHER_WAY},
    {import_counterpart, TFL_MAXIMUM, .need = TFL_WORKS_EITHER_WAY},
    {import_counterpart, TFL_MINIMUM, .need = TFL_WORKS_EITHER_WAY},
    {import_counterpart, TFL_NEG, .need = TFL_WORKS_EITHER_WAY},
    {import_counterpart, TFL_POW, .need = TFL_WORKS_EITHER_WAY},
    {import_counterpart, TFL_PRELU, .need = TFL_WORKS_EITHER_WAY},
    {import_counterpart, TFL_ROUND, .need = TFL_WORKS_EITHER_WAY},
    {import_counterpart, TFL_SELECT_V2, .need = TFL_WORKS_EITHER_WAY},
    {import_counterpart, TFL_SIGN, .need = TFL_WORKS_EITHER_WAY},
    {import_counterpart, TFL_SIN, .need = TFL_WORKS_EITHER_WAY},
    {import_counterpart, TFL_SQRT, .need = TFL_WORKS_EITHER_WAY},
    {import_counterpart, TFL_TANH, .need = TFL_WORKS_EITHER_WAY},
    {import_arithmetic, TFL_ADD, .need = TFL_WORKS_EITHER_WAY},
    {import_arithmetic, TFL_DIV, .need = TFL_WORKS_EITHER_WAY},
    {import_arithmetic, TFL_MUL, .need = TFL_WORKS_EITHER_WAY},
    {import_arithmetic, TFL_SUB, .need = TFL_WORKS_EITHER_WAY},
    {import_clamp, TFL_RELU, .need = TFL_WORKS_EITHER_WAY},
    {import_clamp, TFL_RELU6, .need = TFL_WORKS_EITHER_WAY},
    {import_clamp, TFL_RELU_0_TO_1, .need = TFL_WORKS_EITHER_WAY},
    {import_clamp, TFL_RELU_N1_TO_1, .need = TFL_WORKS_EITHER_WAY},
    {import_conversion, TFL_QUANTIZE, .need = TFL_WORKS_EITHER_WAY},
    {import_conversion, TFL_DEQUANTIZE, .need = TFL_WORKS_EITHER_WAY},
    {import_conversion, TFL_DENSIFY, .need = TFL_WORKS_EITHER_WAY},
    {import_cast, TFL_CAST, .need = TFL_WORKS_EITHER_WAY},
    {import_floor_div, TFL_FLOOR_DIV, .need = TFL_WORKS_EITHER_WAY},
    {import_floor_mod, TFL_FLOOR_MOD, .need = TFL_WORKS_EITHER_WAY},
    {import_gelu, TFL_GELU, .need = TFL_WORKS_EITHER_WAY},
    {import_hard_swish, TFL_HARD_SWISH, .need = TFL_WORKS_EITHER_WAY},
    {import_leaky_relu, TFL_LEAKY_RELU, .need = TFL_WORKS_EITHER_WAY},
    {import_not_equal, TFL_NOT_EQUAL, .need = TFL_WORKS_EITHER_WAY},
    {import_rsqrt, TFL_RSQRT, .need = TFL_WORKS_EITHER_WAY},
    {import_square, TFL_SQUARE, .need = TFL_WORKS_EITHER_WAY},
    {import_square, TFL_SQUARED_DIFFERENCE, .need = TFL_WORKS_EITHER_WAY},
    {import_select, TFL_SELECT, .need = TFL_WORKS_AS_STORED},
    {0},
};
