#include "runtime/qc-lower-weights.h"

#include <math.h>

static QcTensor *
new_vector(QcDType dtype, gint64 count)
{
  return qc_tensor_alloc(dtype, &(QcShape){1, {count}}, NULL);
}

static gboolean
read_float(QcConvStep *conv, const QcNode *node, const QcLayer *layer)
{
  const QcValue *bias = qc_node_input(node, 2);

  conv->weights = qc_value_dequantize_constant(node->inputs[1], NULL);
  conv->bias = bias ? qc_value_dequantize_constant(bias, NULL)
                    : new_vector(QC_DTYPE_FLOAT32, layer->n_outputs);
  return conv->weights && conv->bias;
}

/* uint8 weights become int8 by the same shift as their zero points. */
static gboolean
read_integer_weights(QcConvStep *conv, const QcValue *weights, gint64 n_outputs)
{
  const QcQuantParams *params = weights->quantization;
  int shift = params->dtype == QC_DTYPE_UINT8 ? 128 : 0;

  for (gint64 channel = 0; channel < n_outputs; channel++) {
    int zero_point = params->zero_points[channel % params->n_scales] - shift;
    if (zero_point && !conv->weight_zero_points)
      conv->weight_zero_points = g_new0(gint8, n_outputs);
    if (zero_point)
      conv->weight_zero_points[channel] = (gint8)zero_point;
  }

  conv->weights = shift ? qc_tensor_alloc(QC_DTYPE_INT8, &weights->shape, NULL)
                        : qc_tensor_ref(weights->constant);
  if (shift && conv->weights) {
    const guint8 *from = qc_tensor_array(weights->constant).data;
    gint8 *to = qc_tensor_array(conv->weights).data;
    for (gint64 i = 0, count = qc_shape_count(&weights->shape); i < count; i++)
      to[i] = (gint8)(from[i] - shift);
  }
  return conv->weights != NULL;
}

/* Whether the stored integers are already in units of the sums. */
static gboolean
bias_is_exact(const QcQuantParams *params, const float *units, gint64 count)
{
  if (!params || params->dtype != QC_DTYPE_INT32 || !qc_quant_params_is_symmetric(params))
    return FALSE;
  for (gint64 i = 0; i < count; i++)
    if (!(fabsf(params->scales[i % params->n_scales] - units[i]) <= 1e-6f * units[i]))
      return FALSE;
  return TRUE;
}

static gboolean
read_integer_bias(QcConvStep *conv, const QcValue *bias, gint64 count)
{
  if (bias && bias_is_exact(bias->quantization, conv->multipliers, count)) {
    conv->bias = qc_tensor_ref(bias->constant);
    return TRUE;
  }

  conv->bias = new_vector(QC_DTYPE_INT32, count);
  if (!bias || !conv->bias)
    return conv->bias != NULL;
  g_autoptr(QcTensor) real = qc_value_dequantize_constant(bias, NULL);
  if (!real)
    return FALSE;

  const float *reals = qc_tensor_array(real).data;
  gint32 *sums = qc_tensor_array(conv->bias).data;
  for (gint64 i = 0; i < count; i++) {
    double sum = nearbyint((double)reals[i] / conv->multipliers[i]);
    if (!(fabs(sum) <= G_MAXINT32))
      return FALSE;
    sums[i] = (gint32)sum;
  }
  return TRUE;
}

static gboolean
sums_fit(const QcConvStep *conv, const QcLayer *layer)
{
  QcArray weights = qc_tensor_array(conv->weights);
  const gint32 *bias = qc_tensor_array(conv->bias).data;
  gint64 depth = layer->n_inputs / layer->groups * layer->taps, largest_bias = 0;
  gint64 input_reach = MAX(conv->input_zero_point, 255 - conv->input_zero_point);

  for (gint64 channel = 0; channel < layer->n_outputs; channel++)
    largest_bias = MAX(largest_bias, ABS((gint64)bias[channel]));
  if (largest_bias + depth * 255 * input_reach <= G_MAXINT32)
    return TRUE;

  g_autofree gint64 *reach = g_new0(gint64, layer->n_outputs);
  const gint8 *weight = weights.data;
  for (gint64 first = 0; first < weights.shape.dims[0]; first++) {
    for (gint64 second = 0; second < weights.shape.dims[1]; second++) {
      gint64 output, input;
      qc_layer_get_channels(layer, first, second, &output, &input);
      int zero_point = conv->weight_zero_points ? conv->weight_zero_points[output] : 0;
      for (gint64 tap = 0; tap < layer->taps; tap++)
        reach[output] += abs(*weight++ - zero_point) * input_reach;
    }
  }
  for (gint64 channel = 0; channel < layer->n_outputs; channel++)
    if (reach[channel] + ABS((gint64)bias[channel]) > G_MAXINT32)
      return FALSE;
  return TRUE;
}

static gboolean
read_integer(QcConvStep *conv, const QcNode *node, const QcLayer *layer, const QcQuantParams *input)
{
  const QcQuantParams *params = node->inputs[1]->quantization;

  if (!params || qc_dtype_size(params->dtype) != 1 ||
      (params->axis >= 0 && params->axis != layer->scale_axis))
    return FALSE;

  conv->input_zero_point = qc_unsigned_zero_point(input);
  conv->multipliers = g_new(float, layer->n_outputs);
  for (gint64 channel = 0; channel < layer->n_outputs; channel++) {
    conv->multipliers[channel] = input->scales[0] * params->scales[channel % params->n_scales];
    if (!isfinite(conv->multipliers[channel]))
      return FALSE;
  }
  return read_integer_weights(conv, node->inputs[1], layer->n_outputs) &&
         read_integer_bias(conv, qc_node_input(node, 2), layer->n_outputs) && sums_fit(conv, layer);
}

static gboolean
reshape(QcTensor **tensor, const QcShape *shape)
{
  g_autoptr(QcTensor) old = *tensor;

  *tensor = qc_tensor_new(qc_tensor_get_dtype(old), shape->dims, shape->rank,
                          qc_tensor_get_bytes(old), NULL);
  return *tensor != NULL;
}

/* Repeats each group's run of per-channel values once for each phase. */
static gpointer
repeat_for_phases(gconstpointer values, gsize item, const QcLayer *layer, gint64 phases)
{
  gsize run = layer->n_outputs / layer->groups * item;
  guint8 *repeated = values ? g_try_malloc_n(layer->groups * phases, run) : NULL;

  for (gint64 i = 0; repeated && i < layer->groups * phases; i++)
    memcpy(repeated + i * run, (const guint8 *)values + i / phases * run, run);
  return repeated;
}

static gboolean
repeat_channel_parameters(QcConvStep *conv, const QcLayer *layer, gint64 phases)
{
  g_autofree float *multipliers = conv->multipliers;
  g_autofree gint8 *zero_points = conv->weight_zero_points;
  g_autoptr(QcTensor) bias = g_steal_pointer(&conv->bias);
  gint64 count = layer->n_outputs * phases;
  gpointer repeated = repeat_for_phases(qc_tensor_array(bias).data, 4, layer, phases);

  conv->multipliers = repeat_for_phases(multipliers, sizeof(float), layer, phases);
  conv->weight_zero_points = repeat_for_phases(zero_points, 1, layer, phases);
  if (repeated) {
    g_autoptr(GBytes) bytes = g_bytes_new_take(repeated, count * 4);
    conv->bias = qc_tensor_new(qc_tensor_get_dtype(bias), &count, 1, bytes, NULL);
  }
  return conv->bias && !multipliers == !conv->multipliers &&
         !zero_points == !conv->weight_zero_points;
}

/* Tap k of a transposed convolution reaches phase (k * dilation) % stride, from the input that lies
 * (k * dilation) / stride places back. */
static void
scatter_tap(const QcArray *from, const QcArray *to, const QcLayer *layer, const QcWindow *window,
            int row, int column)
{
  gint64 outputs = layer->n_outputs / layer->groups, inputs = layer->n_inputs / layer->groups;
  gint64 height = to->shape.dims[2], width = to->shape.dims[3];
  gint64 y = (gint64)row * window->dilation[0], x = (gint64)column * window->dilation[1];
  gint64 phases = (gint64)window->stride[0] * window->stride[1];
  gint64 phase = y % window->stride[0] * window->stride[1] + x % window->stride[1];
  gint64 place = (height - 1 - y / window->stride[0]) * width + width - 1 - x / window->stride[1];
  gint64 tap = (gint64)row * window->kernel[1] + column;

  for (gint64 input = 0; input < layer->n_inputs; input++) {
    gint64 first_output = (input / inputs * phases + phase) * outputs;
    gint64 target = (first_output * inputs + input % inputs) * height * width + place;
    gint64 source = input * outputs * layer->taps + tap;
    for (gint64 output = 0; output < outputs; output++) {
      if (from->dtype == QC_DTYPE_FLOAT32)
        ((float *)to->data)[target] = ((const float *)from->data)[source];
      else
        ((guint8 *)to->data)[target] = ((const guint8 *)from->data)[source];
      target += inputs * height * width;
      source += layer->taps;
    }
  }
}

static gboolean
put_outputs_first(QcConvStep *conv, const QcLayer *layer, const QcWindow *window)
{
  g_autoptr(QcTensor) original = g_steal_pointer(&conv->weights);
  gint64 phases = (gint64)window->stride[0] * window->stride[1];
  QcShape shape = {4, {layer->n_outputs * phases, layer->n_inputs / layer->groups}};

  for (int axis = 0; axis < 2; axis++) {
    shape.dims[2 + axis] =
        (window->kernel[axis] - 1) * window->dilation[axis] / window->stride[axis] + 1;
    conv->window.kernel[axis] = shape.dims[2 + axis];
  }
  conv->weights = qc_tensor_alloc(qc_tensor_get_dtype(original), &shape, NULL);
  if (!conv->weights || !repeat_channel_parameters(conv, layer, phases))
    return FALSE;

  QcArray from = qc_tensor_array(original), to = qc_tensor_array(conv->weights);
  gint64 depth = qc_shape_product(&shape, 1, 4);
  for (gint64 channel = 0; conv->weight_zero_points && channel < shape.dims[0]; channel++)
    memset((gint8 *)to.data + channel * depth, conv->weight_zero_points[channel], depth);
  for (int row = 0; row < window->kernel[0]; row++)
    for (int column = 0; column < window->kernel[1]; column++)
      scatter_tap(&from, &to, layer, window, row, column);
  return TRUE;
}

static gboolean
arrange(QcConvStep *conv, const QcLayer *layer, const QcWindow *window)
{
  conv->groups = layer->groups;
  if (layer->inputs_first) {
    conv->window = (QcWindow){.stride = {1, 1}, .dilation = {1, 1}};
    return put_outputs_first(conv, layer, window);
  }

  QcShape shape = {
      4, {layer->n_outputs, layer->n_inputs / layer->groups, window->kernel[0], window->kernel[1]}};
  conv->window = *window;
  return reshape(&conv->weights, &shape) && reshape(&conv->bias, &(QcShape){1, {layer->n_outputs}});
}

gboolean
qc_conv_read(QcConvStep *conv, const QcNode *node, const QcLayer *layer, const QcWindow *window,
             const QcQuantParams *input)
{
  gboolean integer = input && read_integer(conv, node, layer, input);

  if (!integer)
    qc_conv_step_clear(conv);
  if ((integer || read_float(conv, node, layer)) && arrange(conv, layer, window))
    return TRUE;
  qc_conv_step_clear(conv);
  return FALSE;
}
