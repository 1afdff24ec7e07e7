/* The ways in which Paddle and Paddle-Lite mark quantization, as a quantized graph.
 *
 * Paddle passes integers between its quantize and dequantize ops. Here the parameters go to the
 * activation that is quantized and to the weights, so the ops that dequantize an activation have
 * nothing left to do. */
#include "qc-paddle-import.h"

#include "model/qc-model-graph.h"

#include <math.h>

static float
quantized_max(gint64 bits)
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
quantize_activation(PdImport *self, QcValue *x, float scale, gboolean reaches_128)
{
  QcValue *known = g_hash_table_lookup(self->quantized, x);

  if (x->dtype != QC_DTYPE_FLOAT32)
    return pd_import_fail(self, "it quantizes a tensor that is not float32");
  if (!isfinite(scale) || scale < 0)
    return pd_import_fail(self, "its scale is not a positive number");
  /* Paddle records 0 for a tensor that calibration never saw active. */
  scale = MAX(scale, 1e-12f);
  if (self->error || (known && known->quantization->scales[0] == scale))
    return known;

  g_autoptr(QcQuantParams) params = qc_quant_params_new(self->name, QC_DTYPE_INT8, 1, -1);
  params->scales[0] = scale;
  if (!reaches_128 && !is_never_negative(x))
    params->min = -PD_QUANTIZED_MAX;
  QcValue *result = qc_graph_add_requantize(self->graph, x, params);
  g_hash_table_insert(self->quantized, x, result);
  g_hash_table_insert(self->graph->metadata, g_strdup(QC_KEY_PLATFORM), g_strdup(PD_PLATFORM_NAME));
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
  return quantize_activation(self, x, *threshold / PD_QUANTIZED_MAX,
                             pd_op_get_int(self->op, "round_type", !is_linear) == 0);
}

QcValue *
pd_import_layer_input(PdImport *self, QcValue *x)
{
  const QcNode *node = x->producer;
  const QcValue *unflattened = node && node->op->kind == QC_OP_RESHAPE ? node->inputs[0] : NULL;
  float scale =
      pd_op_get_float(self->op, "Input0_scale", pd_op_get_float(self->op, "X0_scale", NAN));
  QcValue *quantized = NULL;

  if (pd_op_get_int(self->op, "enable_int8", FALSE))
    quantized = quantize_activation(self, x, scale, FALSE);
  /* Quantizing again changes nothing, but shows that the layer can run on integers. */
  else if (unflattened && unflattened->producer && unflattened->quantization)
    quantized = quantize_activation(self, x, unflattened->quantization->scales[0], TRUE);
  return quantized ? quantized : x;
}

/* Paddle also stores whole numbers as floats. NULL after a failure. */
static QcTensor *
read_integers(PdImport *self, const QcValue *weights)
{
  const float *numbers = qc_value_floats(weights);
  gint64 count = numbers ? qc_shape_count(&weights->shape) : 0;

  if (weights->constant && (weights->dtype == QC_DTYPE_INT8 || weights->dtype == QC_DTYPE_INT16))
    return qc_tensor_ref(weights->constant);

  g_autofree gint8 *integers = g_new(gint8, count);
  gboolean are_whole = count > 0;
  for (gint64 i = 0; i < count && are_whole; i++) {
    are_whole =
        numbers[i] >= G_MININT8 && numbers[i] <= G_MAXINT8 && numbers[i] == rintf(numbers[i]);
    integers[i] = (gint8)(are_whole ? numbers[i] : 0);
  }
  if (are_whole)
    return qc_tensor_from(QC_DTYPE_INT8, &weights->shape, integers);
  pd_import_fail(self, "its quantized weights are not stored 8-bit whole numbers");
  return NULL;
}

/* The scales are `thresholds` divided by `divisor`. */
static QcValue *
add_weights(PdImport *self, QcValue *stored, const float *thresholds, gsize count, float divisor,
            gint64 axis)
{
  gboolean has_axis = axis >= 0 && axis < stored->shape.rank;

  if (count != 1 && !(count > 0 && has_axis && stored->shape.dims[axis] == (gint64)count))
    return pd_import_fail(self, "its weights have %zu scales, not one or one for each channel",
                          count);
  g_autoptr(QcTensor) integers = read_integers(self, stored);
  if (!integers)
    return NULL;

  g_autoptr(QcQuantParams) params = qc_quant_params_new(stored->name, qc_tensor_get_dtype(integers),
                                                        count, count > 1 ? (int)axis : -1);
  for (gsize i = 0; i < count; i++) {
    float scale = thresholds[i] / divisor;
    if (!isfinite(scale) || scale < 0)
      return pd_import_fail(self, "a scale of its weights is not a positive number");
    params->scales[i] = MAX(scale, PD_LEAST_WEIGHT_SCALE);
  }

  QcValue *weights = qc_graph_derive_value(self->graph, stored->name, "weights");
  weights->dtype = QC_DTYPE_FLOAT32;
  weights->shape = stored->shape;
  qc_value_set_quantization(weights, params);
  g_hash_table_insert(self->weights, weights, g_steal_pointer(&integers));
  return weights;
}

static QcValue *
dequantize_by(PdImport *self, const PdOp *op, QcValue *weights, gint64 axis)
{
  gboolean is_linear = pd_op_is(op, "dequantize_linear");
  gsize count;
  const float *thresholds = read_floats(self, op, is_linear ? "Scale" : "Scales", &count);

  return add_weights(self, weights, thresholds, count,
                     quantized_max(pd_op_get_int(op, is_linear ? "bit_length" : "quant_bits", 8)),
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
    return weights->constant ? add_weights(self, weights, &(float){PD_QUANTIZED_MAX}, 1,
                                           pd_op_get_float(next, "max_range", NAN), axis)
                             : weights;

  const float *scales =
      pd_op_get_int(op, "enable_int8", FALSE)
          ? get_scales(op, slot, "0_scale", &count)
          : get_scales(op, pd_slot_get(op->inputs, slot, 0), PD_WEIGHT_ONLY_SUFFIX, &count);
  return scales ? add_weights(self, weights, scales, count, 1, axis) : weights;
}

/* Paddle-Lite's opt stores a bias as integers too, with a scale for each. */
QcValue *
pd_import_bias(PdImport *self)
{
  QcValue *bias = pd_import_input(self, "Bias", 0);

  if (bias && bias->dtype != QC_DTYPE_FLOAT32) {
    gsize count;
    const float *scales = get_scales(self->op, pd_slot_get(self->op->inputs, "Bias", 0),
                                     PD_WEIGHT_ONLY_SUFFIX, &count);
    QcValue *factors = pd_import_constant(self, QC_DTYPE_FLOAT32, &(QcShape){1, {count}}, scales);
    bias = pd_import_apply(self, "Mul", pd_import_cast(self, bias, QC_DTYPE_FLOAT32), factors);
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

/* Models from quantization-aware training hold float weights, and quantize them as they run. */
static QcValue *
quantize_weights(PdImport *self, QcValue *x, const char *axis_attribute)
{
  gint64 axis = axis_attribute ? pd_op_get_int(self->op, axis_attribute, 0) : 0;
  gint64 bits = pd_op_get_int(self->op, "bit_length", 8), count = qc_shape_count(&x->shape);
  const float *weights = qc_value_floats(x);

  if (!weights || count == 0 || axis < 0 || axis >= x->shape.rank || bits > 8)
    return pd_import_fail(self, "only stored weights can get their scale as the model runs");

  gint64 n_scales = axis_attribute ? x->shape.dims[axis] : 1;
  gint64 run = qc_shape_product(&x->shape, (int)axis + 1, x->shape.rank);
  g_autofree float *peaks = g_new0(float, n_scales), *integers = g_new(float, count);
  for (gint64 i = 0; i < count; i++)
    peaks[i / run % n_scales] = MAX(peaks[i / run % n_scales], fabsf(weights[i]));
  for (gint64 i = 0; i < count; i++) {
    float peak = peaks[i / run % n_scales];
    integers[i] = peak > 0 ? roundf(weights[i] / peak * quantized_max(bits)) : 0;
  }
  return add_weights(self, pd_import_constant(self, QC_DTYPE_FLOAT32, &x->shape, integers), peaks,
                     n_scales, quantized_max(bits), axis);
}

static QcValue *
pass(PdImport *self, QcValue *x, const char *unused)
{
  return x;
}

/* The layers that read int8 have its scale too, and quantize by that. */
static QcValue *
calib(PdImport *self, QcValue *x, const char *unused)
{
  if (!strstr(pd_op_get_string(self->op, PD_KERNEL_ATTRIBUTE, ""), "/int8_to_fp32/"))
    return x;
  return quantize_activation(self, x, pd_op_get_float(self->op, "scale", NAN), FALSE);
}

const PdImportRule pd_marking_imports[] = {
    {"calib", "Input", "Out", calib, NULL},
    {"dequantize_linear", "X", "Y", dequantize_if_stored, NULL},
    {"fake_channel_wise_dequantize_max_abs", "X", "Out", dequantize_if_stored, NULL},
    {"fake_channel_wise_quantize_dequantize_abs_max", "X", "Out", quantize_weights, "quant_axis"},
    {"fake_dequantize_max_abs", "X", "Out", pass, NULL},
    {"fake_quantize_dequantize_abs_max", "X", "Out", quantize_weights, NULL},
    {"fake_quantize_dequantize_moving_average_abs_max", "X", "Out", quantize, "InScale"},
    {"fake_quantize_moving_average_abs_max", "X", "Out", quantize, "InScale"},
    {"fake_quantize_range_abs_max", "X", "Out", quantize, "InScale"},
    {"moving_average_abs_max_scale", "X", "Out", pass, NULL},
    {"quantize_linear", "X", "Y", quantize, "Scale"},
    {0},
};
