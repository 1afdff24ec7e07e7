/* Convolutions, matrix products, pools, resizing and reductions. */
#include "qc-tflite-import.h"

/* Over the height and the width. */
typedef struct {
  TflPadding padding;
  gint64 kernel[2], strides[2], dilations[2];
} Window;

static Window
read_window(const gint32 *options, gint64 height, gint64 width)
{
  return (Window){.padding = options[TFL_WINDOW_PADDING],
                  .kernel = {height, width},
                  .strides = {options[TFL_WINDOW_STRIDE_H], options[TFL_WINDOW_STRIDE_W]},
                  .dilations = {1, 1}};
}

/* SAME puts the odd one at the end. -1 where it depends on a size that is free. */
static gint64
count_padding(const Window *window, int axis, gint64 size)
{
  gint64 stride = MAX(window->strides[axis], 1);
  gint64 reach = (MAX(window->kernel[axis], 1) - 1) * MAX(window->dilations[axis], 1) + 1;

  if (window->padding != TFL_PADDING_SAME)
    return 0;
  if (size < 0 && stride > 1)
    return -1;
  return MAX(reach - 1 - (MAX(size, 1) - 1) % stride, 0);
}

/* Listed pads are preferred, since ONNX Runtime takes no automatic ones with a dilation. */
static void
set_window(QcNode *node, const Window *window)
{
  const gint64 *dims = node->inputs[0]->shape.dims;
  gint64 rows = count_padding(window, 0, dims[2]), columns = count_padding(window, 1, dims[3]);

  qc_node_set_ints(node, "kernel_shape", window->kernel, 2);
  qc_node_set_ints(node, "strides", window->strides, 2);
  if (window->dilations[0] != 1 || window->dilations[1] != 1)
    qc_node_set_ints(node, "dilations", window->dilations, 2);
  if (rows < 0 || columns < 0)
    qc_node_set_string(node, "auto_pad", "SAME_UPPER");
  else
    qc_node_set_ints(node, "pads",
                     (gint64[]){rows / 2, columns / 2, rows - rows / 2, columns - columns / 2}, 4);
}

static QcValue *
read_weights(TflImport *self, guint index, TflLayout layout)
{
  const TflTensor *tensor = tfl_operator_input(self->op, index);

  return tensor ? tfl_import_tensor(self, tensor, layout) : tfl_import_input(self, index);
}

static void
feed_bias(TflImport *self, QcNode *node, guint index)
{
  if (tfl_operator_input(self->op, index))
    qc_node_set_input(node, 2, read_weights(self, index, TFL_LAYOUT_STORED));
}

static QcValue *
import_convolution(TflImport *self)
{
  gboolean depthwise = self->op->code == TFL_DEPTHWISE_CONV_2D;
  const gint32 *options = self->op->options;
  QcValue *input = tfl_import_input(self, 0);
  QcValue *weights =
      read_weights(self, 1, depthwise ? TFL_LAYOUT_LAST_AXIS_FIRST : TFL_LAYOUT_CHANNELS_FIRST);
  QcNode *node = tfl_import_node(self, "Conv", input, weights);
  Window window = read_window(options, weights->shape.dims[2], weights->shape.dims[3]);

  window.dilations[0] = options[depthwise ? TFL_DEPTHWISE_DILATION_H : TFL_CONV_DILATION_H];
  window.dilations[1] = options[depthwise ? TFL_DEPTHWISE_DILATION_W : TFL_CONV_DILATION_W];
  set_window(node, &window);
  qc_node_set_int(node, "group", MAX(input->shape.dims[1] / MAX(weights->shape.dims[1], 1), 1));
  feed_bias(self, node, 2);
  return tfl_import_activate(self, tfl_import_finish(self, node),
                             depthwise ? TFL_DEPTHWISE_ACTIVATION : TFL_CONV_ACTIVATION);
}

/* The padding is that of the convolution which would take the output back to the input. */
static QcValue *
transpose_convolution(TflImport *self, QcNode *node, const Window *window, const gint64 sizes[2])
{
  gint64 pads[4], extra[2];

  for (int axis = 0; axis < 2; axis++) {
    gint64 input_size = node->inputs[0]->shape.dims[2 + axis];
    gint64 full = (input_size - 1) * window->strides[axis] + window->kernel[axis];
    if (input_size < 0)
      return tfl_import_fail(self, QC_ERROR_UNSUPPORTED, "its input's size is free");
    pads[axis] = count_padding(window, axis, sizes[axis]) / 2;
    pads[2 + axis] = MAX(full - pads[axis] - sizes[axis], 0);
    extra[axis] = MAX(pads[axis] + sizes[axis] - full, 0);
  }
  qc_node_set_ints(node, "strides", window->strides, 2);
  qc_node_set_ints(node, "pads", pads, 4);
  qc_node_set_ints(node, "output_padding", extra, 2);
  return tfl_import_finish(self, node);
}

static QcValue *
import_transposed_convolution(TflImport *self)
{
  QcValue *weights = read_weights(self, 1, TFL_LAYOUT_LAST_AXIS_FIRST);
  QcNode *node = tfl_import_node(self, "ConvTranspose", tfl_import_input(self, 2), weights);
  Window window = read_window(self->op->options, weights->shape.dims[2], weights->shape.dims[3]);
  gint64 shape[2 * QC_MAX_RANK];

  tfl_import_input_ints(self, 0, shape);
  feed_bias(self, node, 3);
  return tfl_import_activate(self, transpose_convolution(self, node, &window, shape + 1),
                             TFL_CONV_ACTIVATION);
}

/* MediaPipe's own operator. Its options are three words, in which SAME padding is 1. */
static QcValue *
import_mediapipe_transposed_convolution(TflImport *self)
{
  QcValue *weights = read_weights(self, 1, TFL_LAYOUT_LAST_AXIS_FIRST);
  QcNode *node = tfl_import_node(self, "ConvTranspose", tfl_import_input(self, 0), weights);
  const TflTensor *output = self->op->outputs->pdata[0];
  gint32 options[3];

  if (g_bytes_get_size(self->op->custom_options) < sizeof options)
    return tfl_import_fail(self, QC_ERROR_INVALID_MODEL, "its options are missing");
  memcpy(options, g_bytes_get_data(self->op->custom_options, NULL), sizeof options);
  options[TFL_WINDOW_PADDING] =
      options[TFL_WINDOW_PADDING] == 1 ? TFL_PADDING_SAME : TFL_PADDING_VALID;

  Window window = read_window(options, weights->shape.dims[2], weights->shape.dims[3]);
  feed_bias(self, node, 2);
  return transpose_convolution(self, node, &window, output->shape.dims + 1);
}

static QcValue *
import_fully_connected(TflImport *self)
{
  QcValue *input = tfl_import_input(self, 0), *weights = tfl_import_input(self, 1);
  QcShape shape = input->shape;

  if (self->op->options[TFL_DENSE_WEIGHTS_FORMAT])
    return tfl_import_fail(self, QC_ERROR_UNSUPPORTED, "its weights are shuffled");
  if (shape.rank != 2 || shape.dims[1] != weights->shape.dims[1])
    input = tfl_import_reshape(self, input, &(QcShape){2, {-1, weights->shape.dims[1]}});

  QcNode *node = tfl_import_node(self, "Gemm", input, weights);
  qc_node_set_int(node, "transB", 1);
  feed_bias(self, node, 2);
  QcValue *rows = tfl_import_activate(self, tfl_import_finish(self, node), TFL_DENSE_ACTIVATION);
  if (!self->op->options[TFL_DENSE_KEEP_AXES] || shape.rank < 1 || shape.rank == 2)
    return rows;
  shape.dims[shape.rank - 1] = weights->shape.dims[0];
  return tfl_import_reshape(self, tfl_import_round(self, rows, self->op->outputs->pdata[0]),
                            &shape);
}

static QcValue *
read_matrices(TflImport *self, guint index)
{
  QcValue *value = tfl_import_input(self, index);
  int rank = value->shape.rank;
  gint64 perm[QC_MAX_RANK];

  if (!self->op->options[index] || rank < 2)
    return value;
  for (int axis = 0; axis < rank; axis++)
    perm[axis] = axis < rank - 2 ? axis : 2 * rank - 3 - axis;
  return tfl_import_transpose(self, value, perm, rank);
}

static QcValue *
import_batch_matmul(TflImport *self)
{
  QcValue *left = read_matrices(self, 0);

  return tfl_import_apply(self, "MatMul", left, read_matrices(self, 1));
}

static QcValue *
import_pool(TflImport *self)
{
  const gint32 *options = self->op->options;
  QcNode *node =
      tfl_import_node(self, tfl_schema_get(self->op->code)->onnx, tfl_import_input(self, 0), NULL);
  Window window = read_window(options, options[TFL_POOL_HEIGHT], options[TFL_POOL_WIDTH]);

  set_window(node, &window);
  return tfl_import_activate(self, tfl_import_finish(self, node), TFL_POOL_ACTIVATION);
}

static QcValue *
import_resize(TflImport *self)
{
  gboolean linear = self->op->code == TFL_RESIZE_BILINEAR;
  const gint32 *options = self->op->options;
  gboolean corners = options[linear ? TFL_BILINEAR_ALIGN_CORNERS : TFL_NEAREST_ALIGN_CORNERS];
  gboolean half_pixel = options[linear ? TFL_BILINEAR_HALF_PIXEL : TFL_NEAREST_HALF_PIXEL];
  QcValue *input = tfl_import_input(self, 0);
  QcValue *kept = tfl_import_slice(self, tfl_import_apply(self, "Shape", input, NULL), 0, 0, 2);
  QcValue *sizes =
      tfl_import_apply_with(self, "Concat", kept, tfl_import_input_indices(self, 1), "axis", 0);
  QcNode *node = tfl_import_node(self, "Resize", input, NULL);

  qc_node_set_input(node, 3, sizes);
  qc_node_set_string(node, "mode", linear ? "linear" : "nearest");
  qc_node_set_string(node, "coordinate_transformation_mode",
                     corners      ? "align_corners"
                     : half_pixel ? "half_pixel"
                                  : "asymmetric");
  if (!linear)
    qc_node_set_string(node, "nearest_mode", corners || half_pixel ? "round_prefer_ceil" : "floor");
  return tfl_import_finish(self, node);
}

static QcValue *
import_global_average(TflImport *self)
{
  self->layout = TFL_LAYOUT_CHANNELS_FIRST;
  QcValue *mean = tfl_import_apply(self, "GlobalAveragePool", tfl_import_input(self, 0), NULL);

  if (self->op->options[0])
    return mean;
  self->layout = TFL_LAYOUT_STORED;
  return tfl_import_apply(self, "Flatten",
                          tfl_import_round(self, mean, self->op->outputs->pdata[0]), NULL);
}

static QcValue *
import_reduction(TflImport *self)
{
  const TflTensor *input = tfl_operator_input(self->op, 0);
  gboolean keeps_axes = self->op->options[0];
  gint64 axes[2 * QC_MAX_RANK];
  int count = tfl_import_input_ints(self, 1, axes);

  if (self->op->code == TFL_MEAN && input && input->shape.rank == 4 && count == 2 &&
      MIN(axes[0], axes[1]) == 1 && MAX(axes[0], axes[1]) == 2)
    return import_global_average(self);
  if (!keeps_axes)
    self->layout = TFL_LAYOUT_STORED;
  if (count == 0)
    return tfl_import_input(self, 0);
  for (int i = 0; i < count; i++)
    axes[i] = tfl_import_axis(self, axes[i]);

  QcNode *node =
      tfl_import_node(self, tfl_schema_get(self->op->code)->onnx, tfl_import_input(self, 0), NULL);
  qc_node_set_int(node, "keepdims", keeps_axes);
  qc_node_set_ints(node, "axes", axes, count);
  return tfl_import_finish(self, node);
}

static QcValue *
cast_to_output(TflImport *self, QcValue *value, guint index)
{
  const TflTensor *output = self->op->outputs->pdata[index];

  return tfl_import_apply_with(self, "Cast", value, NULL, "to", output->dtype);
}

static QcValue *
import_extreme_index(TflImport *self)
{
  QcNode *node =
      tfl_import_node(self, tfl_schema_get(self->op->code)->onnx, tfl_import_input(self, 0), NULL);
  gint64 axis[2 * QC_MAX_RANK];

  tfl_import_input_ints(self, 1, axis);
  qc_node_set_int(node, "axis", axis[0]);
  qc_node_set_int(node, "keepdims", 0);
  return cast_to_output(self, tfl_import_finish(self, node), 0);
}

static QcValue *
import_top(TflImport *self)
{
  QcValue *count = tfl_import_reshape(self, tfl_import_input_indices(self, 1), &(QcShape){1, {1}});
  QcNode *node = tfl_import_node(self, "TopK", tfl_import_input(self, 0), count);

  qc_node_set_output(node, 1, qc_graph_derive_value(self->graph, self->stem, "indices"));
  tfl_import_finish(self, node);
  if (self->op->outputs->len > 1)
    tfl_import_bind(self, 1, cast_to_output(self, node->outputs[1], 1));
  return node->outputs[0];
}

static QcValue *
import_softmax(TflImport *self)
{
  QcValue *input = tfl_import_input(self, 0);
  float beta = self->op->code == TFL_SOFTMAX ? tfl_word_to_float(self->op->options[0]) : 1;

  if (beta != 1)
    input = tfl_import_apply(self, "Mul", input, tfl_import_float(self, beta));
  return tfl_import_apply_with(self, tfl_schema_get(self->op->code)->onnx, input, NULL, "axis",
                               tfl_import_axis(self, -1));
}

static QcValue *
import_l2_normalization(TflImport *self)
{
  QcValue *unit = tfl_import_apply_with(self, "LpNormalization", tfl_import_input(self, 0), NULL,
                                        "axis", tfl_import_axis(self, -1));

  return tfl_import_activate(self, unit, 0);
}

const TflImportRule tfl_import_layer_rules[] = {
    {import_convolution, TFL_CONV_2D, .need = TFL_WORKS_CHANNELS_FIRST},
    {import_convolution, TFL_DEPTHWISE_CONV_2D, .need = TFL_WORKS_CHANNELS_FIRST},
    {import_transposed_convolution, TFL_TRANSPOSE_CONV, .need = TFL_WORKS_CHANNELS_FIRST},
    {import_mediapipe_transposed_convolution, TFL_CUSTOM, TFL_WORKS_CHANNELS_FIRST,
     "Convolution2DTransposeBias"},
    {import_fully_connected, TFL_FULLY_CONNECTED, .need = TFL_WORKS_AS_STORED},
    {import_batch_matmul, TFL_BATCH_MATMUL, .need = TFL_WORKS_AS_STORED},
    {import_pool, TFL_AVERAGE_POOL_2D, .need = TFL_WORKS_CHANNELS_FIRST},
    {import_pool, TFL_MAX_POOL_2D, .need = TFL_WORKS_CHANNELS_FIRST},
    {import_resize, TFL_RESIZE_BILINEAR, .need = TFL_WORKS_CHANNELS_FIRST},
    {import_resize, TFL_RESIZE_NEAREST_NEIGHBOR, .need = TFL_WORKS_CHANNELS_FIRST},
    {import_reduction, TFL_MEAN, .need = TFL_WORKS_EITHER_WAY},
    {import_reduction, TFL_SUM, .need = TFL_WORKS_EITHER_WAY},
    {import_reduction, TFL_REDUCE_MAX, .need = TFL_WORKS_EITHER_WAY},
    {import_reduction, TFL_REDUCE_MIN, .need = TFL_WORKS_EITHER_WAY},
    {import_reduction, TFL_REDUCE_PROD, .need = TFL_WORKS_EITHER_WAY},
    {import_extreme_index, TFL_ARG_MAX, .need = TFL_WORKS_AS_STORED},
    {import_extreme_index, TFL_ARG_MIN, .need = TFL_WORKS_AS_STORED},
    {import_top, TFL_TOPK_V2, .need = TFL_WORKS_AS_STORED},
    {import_softmax, TFL_SOFTMAX, .need = TFL_WORKS_EITHER_WAY},
    {import_softmax, TFL_LOG_SOFTMAX, .need = TFL_WORKS_EITHER_WAY},
    {import_l2_normalization, TFL_L2_NORMALIZATION, .need = TFL_WORKS_EITHER_WAY},
    {0},
};
