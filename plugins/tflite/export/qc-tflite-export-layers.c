/* Convolutions and matrix products. Every layer with weights becomes a convolution: many NPUs'
 * compilers and older runtimes take no scale for each channel in FULLY_CONNECTED. */
#include "qc-tflite-export.h"

#include "base/qc-error.h"
#include "qgraph/qc-layer.h"
#include "qgraph/qc-quantized-graph.h"

#include <math.h>

#define LARGEST_WEIGHT 127
/* A bias may fill half of int32; the rest is left to the sums. */
#define LARGEST_BIAS 0x1p30
#define LEAST_WEIGHT_SCALE 0x1p-40

/* The orders that take OIHW to OHWI, and O1HW to 1HWO or IOHW to OHWI. */
static const int outputs_first[] = {0, 2, 3, 1}, first_axis_last[] = {1, 2, 3, 0};

typedef struct {
  const QcNode *node;
  QcLayer layer;
  TflView input;
  QcQuantParams *target; /* NULL in float */
  TflView weights;       /* int8 or float, as the graph has them */
} Layer;

static gboolean
has_int8_weights(const Layer *layer)
{
  const QcQuantParams *params = layer->node->inputs[1]->quantization;

  return params && params->dtype == QC_DTYPE_INT8 && qc_quant_params_is_symmetric(params) &&
         (params->axis < 0 || params->axis == layer->layer.scale_axis);
}

static void
start_layer(TflExport *self, const QcFusedNode *fused, Layer *layer)
{
  const QcValue *weights = fused->node->inputs[1];

  layer->input = tfl_export_get(self, fused->node->inputs[0]);
  layer->target =
      weights->quantization ? tfl_export_target(self, &layer->input, fused->output) : NULL;
  if (layer->target && !has_int8_weights(layer))
    tfl_export_refuse(self, "its weights are not symmetric int8; quantize for platform litert");
  if (weights->quantization && layer->input.tensor->quantization && !layer->target &&
      !self->float_layer)
    self->float_layer = fused->node->name;
  layer->weights = has_int8_weights(layer)
                       ? tfl_view_new(tfl_export_constant(self, "weights", weights->constant),
                                      &weights->shape, tfl_plain_order)
                       : tfl_export_get(self, weights);
}

static TflTensor *
read_input(TflExport *self, const Layer *layer, TflTensor *tensor)
{
  return layer->target ? tensor : tfl_export_convert(self, tensor, NULL);
}

static QcQuantParams *
new_channel_params(QcDType dtype, gint64 count, int axis)
{
  return qc_quant_params_new("", dtype, count, count > 1 ? axis : -1);
}

/* Gives arranged weights their scales. A float layer keeps them in int8 too, for their size. */
static TflTensor *
finish_weights(TflExport *self, const Layer *layer, TflTensor *weights, int output_axis)
{
  const QcQuantParams *given = layer->node->inputs[1]->quantization;

  g_free(weights->name);
  weights->name = g_strconcat(self->stem, "_weights", NULL);
  if (!has_int8_weights(layer))
    return weights;

  gint64 count = given->n_scales > 1 ? layer->layer.n_outputs : 1;
  weights->quantization = new_channel_params(QC_DTYPE_INT8, count, output_axis);
  for (gint64 channel = 0; channel < count; channel++)
    weights->quantization->scales[channel] = given->scales[channel % given->n_scales];
  return layer->target ? weights : tfl_export_convert(self, weights, NULL);
}

/* In the units of the sums where the layer is integer. LiteRT's kernels need one, even of zeros. */
static TflTensor *
add_bias(TflExport *self, const TflTensor *input, const TflTensor *weights, const float *reals,
         gint64 count)
{
  const QcQuantParams *weight_params = weights->quantization;
  g_autofree gint32 *words = g_new0(gint32, count);
  g_autoptr(QcQuantParams) params =
      weight_params ? new_channel_params(QC_DTYPE_INT32, (gint64)weight_params->n_scales, 0) : NULL;

  for (gsize i = 0; params && i < params->n_scales; i++)
    params->scales[i] = input->quantization->scales[0] * weight_params->scales[i];
  for (gint64 i = 0; reals && i < count; i++) {
    double units =
        params ? nearbyint((double)reals[i] / params->scales[params->axis < 0 ? 0 : i]) : 0;
    if (fabs(units) > G_MAXINT32)
      tfl_export_refuse(self, "its bias does not fit in int32");
    words[i] =
        params ? (gint32)fmin(fmax(units, G_MININT32), G_MAXINT32) : tfl_word_from_float(reals[i]);
  }

  g_autoptr(QcTensor) data =
      qc_tensor_from(params ? QC_DTYPE_INT32 : QC_DTYPE_FLOAT32, &(QcShape){1, {count}}, words);
  TflTensor *bias = tfl_export_constant(self, "bias", data);
  bias->quantization = g_steal_pointer(&params);
  return bias;
}

static TflTensor *
add_layer_bias(TflExport *self, const Layer *layer, const TflTensor *input,
               const TflTensor *weights)
{
  const QcValue *given = qc_node_input(layer->node, 2);
  const TflTensor *real = given ? tfl_export_get(self, given).tensor : NULL;

  return add_bias(self, input, weights,
                  real && !self->error ? qc_tensor_array(real->constant).data : NULL,
                  layer->layer.n_outputs);
}

static TflOperator *
emit_convolution(TflExport *self, TflCode code, TflTensor *input, TflTensor *weights,
                 const QcShape *shape, QcQuantParams *params)
{
  TflOperator *op = tfl_export_emit(self, code, shape, params, input, weights);
  gint32 *options = op->options;

  options[TFL_WINDOW_PADDING] = TFL_PADDING_VALID;
  options[TFL_WINDOW_STRIDE_H] = options[TFL_WINDOW_STRIDE_W] = 1;
  if (code == TFL_CONV_2D) {
    options[TFL_CONV_DILATION_H] = options[TFL_CONV_DILATION_W] = 1;
  } else {
    options[TFL_DEPTHWISE_DILATION_H] = options[TFL_DEPTHWISE_DILATION_W] = 1;
    options[TFL_DEPTHWISE_MULTIPLIER] = (gint32)(shape->dims[3] / input->shape.dims[3]);
  }
  return op;
}

static QcShape
image_shape_of(const QcValue *value)
{
  const gint64 *dims = value->shape.dims;

  return (QcShape){4, {dims[0], qc_spatial_size(value, 0), qc_spatial_size(value, 1), dims[1]}};
}

static TflTensor *
arrange_filters(TflExport *self, const TflView *weights, const QcWindow *window, const int *order)
{
  const gint64 *dims = weights->shape.dims;
  TflView filters = tfl_export_view_reshape(
      self, weights, &(QcShape){4, {dims[0], dims[1], window->kernel[0], window->kernel[1]}});

  return tfl_export_arrange(self, &filters, order);
}

static TflTensor *
export_convolution(TflExport *self, const QcFusedNode *fused, const Layer *layer,
                   const QcWindow *window)
{
  gboolean depthwise = layer->layer.groups > 1 && layer->layer.groups == layer->layer.n_inputs;
  QcShape shape = image_shape_of(fused->output);
  gint32 options[TFL_WINDOW_STRIDE_H + 1];
  TflTensor *image = read_input(self, layer, tfl_export_to_image(self, &layer->input));
  TflTensor *input = tfl_export_window(self, image, window, &shape, 0, TRUE, options);
  TflTensor *filters =
      arrange_filters(self, &layer->weights, window, depthwise ? first_axis_last : outputs_first);
  TflTensor *weights = finish_weights(self, layer, filters, depthwise ? 3 : 0);
  TflOperator *op = emit_convolution(self, depthwise ? TFL_DEPTHWISE_CONV_2D : TFL_CONV_2D, input,
                                     weights, &shape, layer->target);

  g_ptr_array_add(op->inputs, add_layer_bias(self, layer, input, weights));
  memcpy(op->options, options, sizeof options);
  op->options[depthwise ? TFL_DEPTHWISE_DILATION_H : TFL_CONV_DILATION_H] = window->dilation[0];
  op->options[depthwise ? TFL_DEPTHWISE_DILATION_W : TFL_CONV_DILATION_W] = window->dilation[1];
  return tfl_export_activate(self, op, depthwise ? TFL_DEPTHWISE_ACTIVATION : TFL_CONV_ACTIVATION,
                             fused->clamp);
}

/* TRANSPOSE_CONV has no groups, so the weights between different ones are written out as zeros. */
static TflView
join_groups(TflExport *self, const Layer *layer)
{
  const QcLayer *sizes = &layer->layer;
  const TflTensor *grouped = layer->weights.tensor;
  QcShape shape = {3, {sizes->n_inputs, sizes->n_outputs, sizes->taps}};
  g_autoptr(QcTensor) data = sizes->groups > 1 && !self->error
                                 ? qc_tensor_alloc(grouped->dtype, &shape, &self->error)
                                 : NULL;

  if (!data)
    return layer->weights;

  gsize run = sizes->n_outputs / sizes->groups * sizes->taps * qc_dtype_size(grouped->dtype);
  const guint8 *from = qc_tensor_array(grouped->constant).data;
  guint8 *to = qc_tensor_array(data).data;
  for (gint64 input = 0; input < sizes->n_inputs; input++) {
    gint64 group = input / (sizes->n_inputs / sizes->groups);
    memcpy(to + (input * sizes->groups + group) * run, from + input * run, run);
  }
  return tfl_view_new(tfl_export_constant(self, "weights", data), &shape, tfl_plain_order);
}

static gboolean
has_same_padding(const QcWindow *window, const QcShape *input, const QcShape *output)
{
  for (int axis = 0; axis < 2; axis++)
    if (output->dims[1 + axis] != input->dims[1 + axis] * window->stride[axis] ||
        window->pad_begin[axis] != MAX(window->kernel[axis] - window->stride[axis], 0) / 2)
      return FALSE;
  return TRUE;
}

/* Padding other than SAME is cut off afterwards. */
static TflTensor *
export_transposed(TflExport *self, const QcFusedNode *fused, const Layer *layer,
                  const QcWindow *window)
{
  TflTensor *input = read_input(self, layer, tfl_export_to_image(self, &layer->input));
  QcShape shape = image_shape_of(fused->output), whole = shape;
  gboolean same = has_same_padding(window, &input->shape, &shape);
  gint64 starts[4] = {0};

  for (int axis = 0; axis < 2; axis++) {
    gint64 full = (input->shape.dims[1 + axis] - 1) * window->stride[axis] + window->kernel[axis];
    starts[1 + axis] = same ? 0 : window->pad_begin[axis];
    if (!same)
      whole.dims[1 + axis] = MAX(full, starts[1 + axis] + shape.dims[1 + axis]);
    if (window->dilation[axis] != 1 || window->pad_begin[axis] < 0 ||
        whole.dims[1 + axis] >= full + window->stride[axis])
      tfl_export_refuse(self, "it is dilated, or its padding is negative");
  }

  TflView joined = join_groups(self, layer);
  TflTensor *weights =
      finish_weights(self, layer, arrange_filters(self, &joined, window, first_axis_last), 0);
  TflOperator *op =
      tfl_export_emit(self, TFL_TRANSPOSE_CONV, &whole, layer->target, weights, input);
  g_ptr_array_insert(op->inputs, 0, tfl_export_list(self, whole.dims, 4));
  g_ptr_array_add(op->inputs, add_layer_bias(self, layer, input, weights));
  op->options[TFL_WINDOW_PADDING] = same ? TFL_PADDING_SAME : TFL_PADDING_VALID;
  op->options[TFL_WINDOW_STRIDE_H] = window->stride[0];
  op->options[TFL_WINDOW_STRIDE_W] = window->stride[1];
  return tfl_export_slice(self, tfl_export_activate(self, op, TFL_CONV_ACTIVATION, fused->clamp),
                          starts, (gint64[]){1, 1, 1, 1}, &shape);
}

/* Behind a flattened image, the weights take the image's order and nothing is transposed. */
static void
absorb_flattening(TflExport *self, Layer *layer)
{
  const QcNode *flatten = layer->node->inputs[0]->producer;
  const QcShape rows = layer->input.shape;

  if (!flatten || flatten->op->kind != QC_OP_RESHAPE || rows.rank != 2)
    return;
  TflView image = tfl_export_get(self, flatten->inputs[0]);
  if (image.shape.rank < 3 || image.shape.dims[0] != rows.dims[0])
    return;

  int order[QC_MAX_RANK] = {0};
  for (int place = 0, count = 1; place < image.shape.rank; place++)
    if (image.order[place] != 0)
      order[count++] = image.order[place];
  image.tensor = tfl_export_convert(self, image.tensor, layer->input.tensor->quantization);
  if (rows.dims[0] > 1)
    image.tensor = tfl_export_arrange(self, &image, order);
  layer->input = tfl_view_new(image.tensor, &rows, tfl_plain_order);

  image.shape.dims[0] = layer->layer.n_outputs;
  TflView filters = tfl_export_view_reshape(self, &layer->weights, &image.shape);
  layer->weights = tfl_view_new(tfl_export_arrange(self, &filters, order), &layer->weights.shape,
                                tfl_plain_order);
}

static TflView
export_product(TflExport *self, const QcFusedNode *fused, Layer *layer)
{
  const QcLayer *sizes = &layer->layer;
  int order[QC_MAX_RANK];

  if (sizes->inputs_first)
    layer->weights = tfl_view_transpose(&layer->weights, (int[]){1, 0});
  absorb_flattening(self, layer);
  tfl_view_order_ending_in(&layer->input, layer->input.shape.rank - 1, order);

  QcShape shape = tfl_shape_in_order(&layer->input.shape, order);
  TflView rows = layer->input;
  if (shape.rank != 4) {
    shape = (QcShape){4, {1, 1, qc_shape_count(&shape) / sizes->n_inputs, sizes->n_inputs}};
    if (shape.dims[2] > 1)
      rows.tensor = tfl_export_arrange(self, &rows, order);
  } else {
    rows.tensor = tfl_export_arrange(self, &rows, order);
  }

  TflTensor *input = read_input(self, layer, tfl_export_reshape(self, rows.tensor, &shape));
  TflTensor *filters =
      arrange_filters(self, &layer->weights, &(QcWindow){.kernel = {1, 1}}, outputs_first);
  TflTensor *weights = finish_weights(self, layer, filters, 0);
  shape.dims[3] = sizes->n_outputs;
  TflOperator *op = emit_convolution(self, TFL_CONV_2D, input, weights, &shape, layer->target);
  g_ptr_array_add(op->inputs, add_layer_bias(self, layer, input, weights));
  return tfl_view_new(tfl_export_activate(self, op, TFL_CONV_ACTIVATION, fused->clamp),
                      &fused->output->shape, order);
}

static TflTensor *
read_matrices(TflExport *self, const QcValue *value)
{
  TflView view = tfl_export_get(self, value);

  if (view.shape.rank < 2 || view.shape.rank > 5)
    tfl_export_refuse(self, "its matrices do not have 2 to 5 axes");
  return tfl_export_convert(self, tfl_export_arrange(self, &view, tfl_plain_order), NULL);
}

static TflView
export_matmul(TflExport *self, const QcFusedNode *fused)
{
  const QcShape *shape = &fused->output->shape;
  TflTensor *left = read_matrices(self, fused->node->inputs[0]);
  TflTensor *right = read_matrices(self, fused->node->inputs[1]);
  TflTensor *product =
      tfl_operator_result(tfl_export_emit(self, TFL_BATCH_MATMUL, shape, NULL, left, right));
  float min, max;

  if (fused->clamp && qc_node_get_clamp(fused->clamp, &min, &max))
    product = tfl_export_clamp(self, product, min, max);
  return tfl_view_new(product, shape, tfl_plain_order);
}

gboolean
tfl_export_layer(TflExport *self, const QcFusedNode *fused)
{
  const QcNode *node = fused->node;
  QcOpKind kind = node->op->kind;
  Layer layer = {.node = node};
  QcWindow window;

  if (!qc_op_has_weights(node->op))
    return FALSE;
  if (!qc_layer_describe(node, &layer.layer)) {
    if (kind == QC_OP_MATMUL)
      tfl_export_bind(self, fused->output, export_matmul(self, fused));
    else
      tfl_export_refuse(self, "its weights or its bias are computed, scaled or broadcast");
    return TRUE;
  }

  start_layer(self, fused, &layer);
  if (kind == QC_OP_GEMM || kind == QC_OP_MATMUL) {
    tfl_export_bind(self, fused->output, export_product(self, fused, &layer));
  } else if (qc_node_get_window(node, &window)) {
    TflTensor *image = kind == QC_OP_CONV ? export_convolution(self, fused, &layer, &window)
                                          : export_transposed(self, fused, &layer, &window);
    tfl_export_bind(self, fused->output, tfl_export_from_image(self, image, &fused->output->shape));
  } else {
    tfl_export_refuse(self, "it has three spatial axes");
  }
  return TRUE;
}

/* A depthwise convolution of one tap, whose scale for each channel holds the factor exactly. A MUL
 * would round all the factors to one scale. */
TflTensor *
tfl_export_affine(TflExport *self, TflTensor *tensor, const float *factors, const float *offsets,
                  gint64 count, QcQuantParams *params)
{
  gint64 channels = tensor->shape.rank > 0 ? tensor->shape.dims[tensor->shape.rank - 1] : 1;
  QcShape rows = {4, {1, 1, qc_shape_count(&tensor->shape) / channels, channels}};
  TflTensor *input = tensor->shape.rank == 4 ? tensor : tfl_export_reshape(self, tensor, &rows);
  QcQuantParams *weight_params = new_channel_params(QC_DTYPE_INT8, channels, 3);
  g_autofree gint8 *taps = g_new(gint8, channels);
  g_autofree float *biases = g_new(float, channels);

  for (gint64 channel = 0; channel < channels; channel++) {
    double factor = factors[channel % count], offset = offsets ? offsets[channel % count] : 0;
    double least =
        fmax(fabs(offset) / tensor->quantization->scales[0] / LARGEST_BIAS, LEAST_WEIGHT_SCALE);
    weight_params->scales[channel] = (float)fmax(fabs(factor) / LARGEST_WEIGHT, least);
    taps[channel] = (gint8)lrint(factor / weight_params->scales[channel]);
    biases[channel] = (float)offset;
  }

  g_autoptr(QcTensor) data =
      qc_tensor_from(QC_DTYPE_INT8, &(QcShape){4, {1, 1, 1, channels}}, taps);
  TflTensor *weights = tfl_export_constant(self, "factors", data);
  weights->quantization = weight_params;
  TflOperator *op =
      emit_convolution(self, TFL_DEPTHWISE_CONV_2D, input, weights, &input->shape, params);
  g_ptr_array_add(op->inputs, add_bias(self, input, weights, biases, channels));
  return tfl_export_reshape(self, tfl_operator_result(op), &tensor->shape);
}
