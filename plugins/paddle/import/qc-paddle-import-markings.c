/* The ways in which Paddle and Paddle-Lite mark quantization, as QuantizeLinear and
 * DequantizeLinear nodes.
 *
 * Paddle passes integers between its quantize and dequantize ops. Here activations are rounded and
 * made real at once, and weights are dequantized ahead of their layer, so the ops that dequantize
 * an activation have nothing left to do. */
#include "qc-paddle-import.h"
#include "qc-paddle-weights.h"

#include <math.h>

static float
highest_code(gint64 bits)
{
  return (float)((1 << (CLAMP(bits, 2, 16) - 1)) - 1);
}

static gboolean
is_never_negative(const QcValue *x)
{
  const QcNode *node = x->producer;
  float min, max;

  return node && node->op->kind == QC_OP_CLAMP && qc_node_get_clamp(node, &min, &max) && min >= 0;
}

static QcValue *
round_activation(PdImport *self, QcValue *x, float step, gboolean reaches_128)
{
  QcValue *known = g_hash_table_lookup(self->roundings, x);

  if (!isfinite(step) || step < 0)
    return pd_import_fail(self, "its scale is not a positive number");
  /* Paddle records 0 for a tensor that calibration never saw active. */
  step = MAX(step, 1e-12f);
  if (known && *pd_value_floats(known->producer->inputs[1]) == step)
    return known;

  QcValue *scale = pd_import_scalar(self, step);
  QcValue *zero = pd_import_constant(self, QC_DTYPE_INT8, &(QcShape){0}, &(gint8){0});
  QcValue *real = reaches_128 || is_never_negative(x)
                      ? x
                      : pd_import_clip(self, x, -PD_HIGHEST_CODE * step, PD_HIGHEST_CODE * step);
  QcValue *codes =
      pd_import_finish(self, pd_import_start(self, "QuantizeLinear", real, scale, zero));
  QcValue *result =
      pd_import_finish(self, pd_import_start(self, "DequantizeLinear", codes, scale, zero));
  g_hash_table_insert(self->roundings, x, result);
  g_hash_table_insert(self->graph->metadata, g_strdup(PD_KEY_PLATFORM), g_strdup(PD_PLATFORM_NAME));
  return result;
}

/* The elements of a float parameter; NULL after a failure. */
static const float *
read_floats(PdImport *self, const PdOp *op, const char *slot, gsize *count)
{
  const PdVariable *variable = pd_program_find(self->program, pd_slot_get(op->inputs, slot, 0));
  QcArray array = variable && variable->tensor ? qc_tensor_array(variable->tensor) : (QcArray){0};

  *count = array.dtype == QC_DTYPE_FLOAT32 ? qc_shape_count(&array.shape) : 0;
  if (*count == 0)
    pd_import_fail(self, "the %s of %s is not a stored list of floats", slot, op->type);
  return *count ? array.data : NULL;
}

static QcValue *
quantize(PdImport *self, QcValue *x, const char *slot)
{
  gboolean is_linear = pd_op_is(self->op, "quantize_linear");
  gsize count;

  if (pd_op_get_int(self->op, "only_observer", FALSE))
    return x;
  const float *threshold = read_floats(self, self->op, slot, &count);
  if (!threshold || count != 1 || pd_op_get_int(self->op, "bit_length", 8) != 8)
    return pd_import_fail(self, "activations must have 8 bits and one scale");
  return round_activation(self, x, *threshold / PD_HIGHEST_CODE,
                          pd_op_get_int(self->op, "round_type", !is_linear) == 0);
}

QcValue *
pd_import_layer_input(PdImport *self, QcValue *x)
{
  const QcNode *reshape =
      x->producer && x->producer->op->kind == QC_OP_RESHAPE ? x->producer : NULL;
  const QcNode *before = reshape && reshape->inputs[0] ? reshape->inputs[0]->producer : NULL;
  float step =
      pd_op_get_float(self->op, "Input0_scale", pd_op_get_float(self->op, "X0_scale", NAN));
  QcValue *rounded = NULL;

  if (pd_op_get_int(self->op, "enable_int8", FALSE))
    rounded = round_activation(self, x, step, FALSE);
  /* Rounding again changes nothing, but shows that the layer can run on integers. */
  else if (before && before->op->kind == QC_OP_DEQUANTIZE && !before->inputs[0]->constant)
    rounded = round_activation(self, x, *pd_value_floats(before->inputs[1]), TRUE);
  return rounded ? rounded : x;
}

/* Paddle stores whole numbers as floats. */
static QcValue *
to_codes(PdImport *self, QcValue *weights)
{
  const float *numbers = pd_value_floats(weights);

  if (weights->constant && (weights->dtype == QC_DTYPE_INT8 || weights->dtype == QC_DTYPE_INT16))
    return weights;
  if (!numbers)
    return pd_import_fail(self, "its quantized weights are not stored numbers");

  gint64 count = qc_shape_count(&weights->shape);
  g_autofree gint8 *codes = g_new(gint8, count);
  for (gint64 i = 0; i < count; i++) {
    if (!(numbers[i] >= G_MININT8 && numbers[i] <= G_MAXINT8) || numbers[i] != rintf(numbers[i]))
      return pd_import_fail(self, "its quantized weights are not 8-bit whole numbers");
    codes[i] = (gint8)numbers[i];
  }
  g_autoptr(QcTensor) tensor = pd_tensor_new(QC_DTYPE_INT8, &weights->shape, codes);
  g_autofree char *name = g_strconcat(weights->name, "_quantized", NULL);
  return qc_graph_add_constant(self->graph, name, tensor);
}

/* The steps are `scales` divided by `divisor`. */
static QcValue *
dequantize(PdImport *self, QcValue *weights, const float *scales, gsize count, float divisor,
           gint64 axis)
{
  QcValue *codes =
      count ? to_codes(self, weights) : pd_import_fail(self, "its weights have no scale");
  g_autofree float *steps = g_new(float, count);
  g_autofree gint16 *zeros = g_new0(gint16, count);
  QcShape shape = {count > 1, {count}};

  if (!codes)
    return NULL;
  for (gsize i = 0; i < count; i++) {
    if (!isfinite(scales[i] / divisor) || scales[i] / divisor < 0)
      return pd_import_fail(self, "a scale of its weights is not a positive number");
    steps[i] = MAX(scales[i] / divisor, PD_LEAST_WEIGHT_STEP);
  }

  QcValue *scale = pd_import_constant(self, QC_DTYPE_FLOAT32, &shape, steps);
  QcNode *node = pd_import_start(self, "DequantizeLinear", codes, scale,
                                 pd_import_constant(self, codes->dtype, &shape, zeros));
  if (count > 1)
    qc_node_set_int(node, "axis", axis);
  return pd_import_finish(self, node);
}

static QcValue *
dequantize_by(PdImport *self, const PdOp *op, QcValue *weights, gint64 axis)
{
  gboolean is_linear = pd_op_is(op, "dequantize_linear");
  gsize count;
  const float *thresholds = read_floats(self, op, is_linear ? "Scale" : "Scales", &count);

  return dequantize(self, weights, thresholds, count,
                    highest_code(pd_op_get_int(op, is_linear ? "bit_length" : "quant_bits", 8)),
                    axis);
}

static const float *
get_scales(const PdOp *op, const char *stem, const char *suffix, gsize *count)
{
  g_autofree char *name = g_strconcat(stem, suffix, NULL);

  return pd_op_get_floats(op, name, count);
}

QcValue *
pd_import_weights(PdImport *self, const char *slot, int axis)
{
  QcValue *weights = pd_import_require(self, slot);
  const PdOp *op = self->op, *next = pd_import_next_op(self);
  gsize count;

  if (!weights)
    return NULL;
  if (pd_op_is(next, "fake_channel_wise_dequantize_max_abs"))
    return dequantize_by(self, next, weights, axis);
  if (pd_op_is(next, "fake_dequantize_max_abs"))
    return weights->constant ? dequantize(self, weights, &(float){PD_HIGHEST_CODE}, 1,
                                          pd_op_get_float(next, "max_range", NAN), axis)
                             : weights;

  const float *steps =
      pd_op_get_int(op, "enable_int8", FALSE)
          ? get_scales(op, slot, "0_scale", &count)
          : get_scales(op, pd_slot_get(op->inputs, slot, 0), PD_WEIGHT_ONLY_SUFFIX, &count);
  return steps ? dequantize(self, weights, steps, count, 1, axis) : weights;
}

/* Paddle-Lite's opt stores a bias as integers too, with a scale for each. */
QcValue *
pd_import_bias(PdImport *self)
{
  QcValue *bias = pd_import_input(self, "Bias", 0);

  if (bias && bias->dtype != QC_DTYPE_FLOAT32) {
    gsize count;
    const float *steps = get_scales(self->op, pd_slot_get(self->op->inputs, "Bias", 0),
                                    PD_WEIGHT_ONLY_SUFFIX, &count);
    QcNode *cast = pd_import_start(self, "Cast", bias, NULL, NULL);
    qc_node_set_int(cast, "to", QC_DTYPE_FLOAT32);
    bias =
        pd_import_apply(self, "Mul", pd_import_finish(self, cast),
                        pd_import_constant(self, QC_DTYPE_FLOAT32, &(QcShape){1, {count}}, steps));
  }
  if (bias && bias->shape.rank != 1)
    bias = pd_import_apply(self, "Reshape", bias, pd_import_ints(self, (gint64[]){-1}, 1));
  return bias;
}

static QcValue *
dequantize_if_stored(PdImport *self, QcValue *x, const char *unused)
{
  return x->constant ? dequantize_by(self, self->op, x, pd_op_get_int(self->op, "quant_axis", 0))
                     : x;
}

/* Models from quantization-aware training hold float weights, and round them as they run. */
static QcValue *
round_weights(PdImport *self, QcValue *x, const char *axis_attribute)
{
  gint64 axis = axis_attribute ? pd_op_get_int(self->op, axis_attribute, 0) : 0;
  gint64 bits = pd_op_get_int(self->op, "bit_length", 8), count = qc_shape_count(&x->shape);
  const float *weights = pd_value_floats(x);

  if (!weights || count == 0 || axis < 0 || axis >= x->shape.rank || bits > 8)
    return pd_import_fail(self, "only stored weights can get their scale as the model runs");

  gint64 n_scales = axis_attribute ? x->shape.dims[axis] : 1;
  gint64 run = qc_shape_product(&x->shape, (int)axis + 1, x->shape.rank);
  g_autofree float *peaks = g_new0(float, n_scales), *codes = g_new(float, count);
  for (gint64 i = 0; i < count; i++)
    peaks[i / run % n_scales] = MAX(peaks[i / run % n_scales], fabsf(weights[i]));
  for (gint64 i = 0; i < count; i++)
    codes[i] = weights[i] ? roundf(weights[i] / peaks[i / run % n_scales] * highest_code(bits)) : 0;
  return dequantize(self, pd_import_constant(self, QC_DTYPE_FLOAT32, &x->shape, codes), peaks,
                    n_scales, highest_code(bits), axis);
}

static QcValue *
pass(PdImport *self, QcValue *x, const char *unused)
{
  return x;
}

/* The layers that read int8 have its scale too, and round by that. */
static QcValue *
calib(PdImport *self, QcValue *x, const char *unused)
{
  if (!strstr(pd_op_get_string(self->op, PD_KERNEL_ATTRIBUTE, ""), "/int8_to_fp32/"))
    return x;
  return round_activation(self, x, pd_op_get_float(self->op, "scale", NAN), FALSE);
}

const PdImportRule pd_marking_imports[] = {
    {"calib", "Input", "Out", calib, NULL},
    {"dequantize_linear", "X", "Y", dequantize_if_stored, NULL},
    {"fake_channel_wise_dequantize_max_abs", "X", "Out", dequantize_if_stored, NULL},
    {"fake_channel_wise_quantize_dequantize_abs_max", "X", "Out", round_weights, "quant_axis"},
    {"fake_dequantize_max_abs", "X", "Out", pass, NULL},
    {"fake_quantize_dequantize_abs_max", "X", "Out", round_weights, NULL},
    {"fake_quantize_dequantize_moving_average_abs_max", "X", "Out", quantize, "InScale"},
    {"fake_quantize_moving_average_abs_max", "X", "Out", quantize, "InScale"},
    {"fake_quantize_range_abs_max", "X", "Out", quantize, "InScale"},
    {"moving_average_abs_max_scale", "X", "Out", pass, NULL},
    {"quantize_linear", "X", "Y", quantize, "Scale"},
    {0},
};
