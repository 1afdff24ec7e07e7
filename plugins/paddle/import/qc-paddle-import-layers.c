/* Convolutions, matrix products, pools, normalisation and resizing. */
#include "qc-paddle-import.h"

#include <math.h>

static gboolean
check_image(PdImport *self, const QcValue *x)
{
  const char *layout = pd_op_get_string(self->op, "data_format", "");

  if (x->shape.rank != 4 || g_str_equal(pd_op_get_string(self->op, "data_layout", layout), "NHWC"))
    pd_import_fail(self, "its input must have the axes NCHW");
  return !self->error;
}

static void
copy_ints(const PdOp *op, const char *from, QcNode *node, const char *to)
{
  gsize count;
  const gint64 *values = pd_op_get_ints(op, from, &count);

  if (count > 0)
    qc_node_set_ints(node, to, values, count);
}

static void
copy_window(const PdOp *op, QcNode *node)
{
  const char *algorithm = pd_op_get_string(op, "padding_algorithm", "");
  gsize count;
  const gint64 *pads = pd_op_get_ints(op, "paddings", &count);

  copy_ints(op, "strides", node, "strides");
  /* Paddle ignores the dilations then. */
  if (g_str_equal(algorithm, "SAME")) {
    qc_node_set_string(node, "auto_pad", "SAME_UPPER");
    return;
  }
  copy_ints(op, "dilations", node, "dilations");
  if (g_str_equal(algorithm, "VALID"))
    return;
  if (count == 2)
    qc_node_set_ints(node, "pads", (gint64[]){pads[0], pads[1], pads[0], pads[1]}, 4);
  else if (count == 4)
    qc_node_set_ints(node, "pads", (gint64[]){pads[0], pads[2], pads[1], pads[3]}, 4);
  else
    copy_ints(op, "paddings", node, "pads");
}

/* Users choose layers by name, so a layer is named after its result in Paddle. That tensor itself
 * loses its name once batch normalisation is folded. */
static QcValue *
finish_layer(PdImport *self, QcNode *node)
{
  g_free(node->name);
  node->name = g_strdup(self->name);
  return pd_import_finish(self, node);
}

/* Paddle's `output_size` lengthens the result, as `output_padding` does. */
static void
pad_to_size(PdImport *self, QcNode *node)
{
  gsize count;
  const gint64 *size = pd_op_get_ints(self->op, "output_size", &count);
  const QcShape *shape = &pd_import_finish(self, node)->shape;

  if (count == 2 && !self->error && shape->dims[2] > 0 && shape->dims[3] > 0 && size[0] > 0 &&
      size[1] > 0)
    qc_node_set_ints(node, "output_padding",
                     (gint64[]){size[0] - shape->dims[2], size[1] - shape->dims[3]}, 2);
  else
    copy_ints(self->op, "output_padding", node, "output_padding");
}

static QcValue *
convolve(PdImport *self, QcValue *x, const char *op)
{
  gboolean transposed = !g_str_equal(op, "Conv");

  if (!check_image(self, x))
    return NULL;
  if (pd_import_input(self, "ResidualData", 0) || pd_import_input(self, "SecondInput", 0))
    return pd_import_fail(self, "a fused addition is not supported");

  QcValue *input = pd_import_layer_input(self, x);
  QcValue *weights = pd_import_weights(self, "Filter", transposed);
  QcNode *node = pd_import_start(self, op, input, weights, pd_import_bias(self));
  copy_window(self->op, node);
  qc_node_set_int(node, "group", pd_op_get_int(self->op, "groups", 1));
  if (transposed)
    pad_to_size(self, node);
  return pd_import_fused_activation(self, finish_layer(self, node), "act_type");
}

/* Paddle-Lite's float kernels apply an fc's activation as they add its bias. Without a bias, only
 * the Arm kernel for a single row applies it. */
static gboolean
loses_activation(const PdOp *fc, const QcValue *x)
{
  gboolean is_one_row =
      x->shape.dims[0] <= 1 && qc_shape_product(&x->shape, 1, x->shape.rank - 1) == 1;

  if (pd_slot_get(fc->inputs, "Bias", 0) || pd_op_get_int(fc, "enable_int8", FALSE))
    return FALSE;
  return !is_one_row ||
         !g_str_has_suffix(pd_op_get_string(fc, PD_KERNEL_ATTRIBUTE, ""), PD_FLOAT_ON_ARM);
}

/* `mul` and `fc` join all of the input's axes but the first few. */
static QcValue *
connect_fully(PdImport *self, QcValue *x, const char *slot)
{
  gint64 kept =
      pd_op_get_int(self->op, "in_num_col_dims", pd_op_get_int(self->op, "x_num_col_dims", 1));
  gint64 sizes[QC_MAX_RANK] = {0};

  if (kept < 1 || kept >= x->shape.rank || pd_op_get_int(self->op, "y_num_col_dims", 1) != 1 ||
      pd_op_get_int(self->op, "padding_weights", FALSE))
    return pd_import_fail(self, "its way of flattening the inputs is not supported");
  sizes[kept] = -1;
  if (x->shape.rank > kept + 1)
    x = kept == 1 ? pd_import_apply_along(self, "Flatten", x, 1)
                  : pd_import_apply(self, "Reshape", x, pd_import_ints(self, sizes, kept + 1));
  x = pd_import_layer_input(self, x);

  QcValue *weights = pd_import_weights(self, slot, 1), *bias = pd_import_bias(self);
  QcValue *result =
      finish_layer(self, pd_import_start(self, kept == 1 ? "Gemm" : "MatMul", x, weights, NULL));
  if (bias)
    result = pd_import_apply(self, "Add", result, bias);
  if (loses_activation(self->op, x))
    return result;
  return pd_import_fused_activation(self, result, "activation_type");
}

static QcValue *
swap_last_axes(PdImport *self, QcValue *x)
{
  gint64 order[QC_MAX_RANK];
  int rank = x->shape.rank;

  for (int axis = 0; axis < rank; axis++)
    order[axis] = axis < rank - 2 ? axis : 2 * rank - 3 - axis;
  return rank < 2 ? x : pd_import_transpose(self, x, order, rank);
}

static QcValue *
multiply_matrices(PdImport *self, QcValue *x, const char *unused)
{
  const PdOp *op = self->op;
  gboolean swaps_y = pd_op_get_int(op, "trans_y", pd_op_get_int(op, "transpose_Y", FALSE)) != 0;
  QcValue *y = pd_import_weights(self, "Y", !swaps_y);
  float alpha = pd_op_get_float(op, "alpha", 1);

  if (!y)
    return NULL;
  if (pd_op_get_int(op, "trans_x", pd_op_get_int(op, "transpose_X", FALSE)))
    x = swap_last_axes(self, x);
  x = pd_import_layer_input(self, x);

  gboolean is_plain = x->shape.rank == 2 && y->shape.rank == 2;
  QcNode *node = pd_import_start(self, is_plain ? "Gemm" : "MatMul", x,
                                 swaps_y && !is_plain ? swap_last_axes(self, y) : y, NULL);
  if (is_plain)
    qc_node_set_int(node, "transB", swaps_y);
  QcValue *result = finish_layer(self, node);
  return alpha == 1 ? result : pd_import_apply(self, "Mul", result, pd_import_scalar(self, alpha));
}

/* Refuses the pools whose result differs between Paddle's own kernels. */
static void
check_last_windows(PdImport *self, const QcNode *pool)
{
  QcWindow window;

  if (self->error || !qc_node_get_window(pool, &window))
    return;
  for (int axis = 0; axis < 2; axis++) {
    gint64 input = pool->inputs[0]->shape.dims[2 + axis];
    gint64 last_start = (pool->outputs[0]->shape.dims[2 + axis] - 1) * window.stride[axis];
    gint64 overhang = last_start + window.kernel[axis] - window.pad_begin[axis] - input;
    if (input < 0)
      continue;
    if (qc_node_get_int(pool, "ceil_mode", FALSE) && overhang < window.pad_end[axis])
      pd_import_fail(self, "its last window lies wholly in the padding, where it has no value");
    if (qc_node_get_int(pool, "count_include_pad", FALSE) &&
        overhang > MIN(window.pad_begin[axis], window.pad_end[axis]))
      pd_import_fail(self, "its last window reaches past the padding that it counts, so its result "
                           "differs between Paddle's kernels");
  }
}

static QcValue *
pool(PdImport *self, QcValue *x, const char *unused)
{
  gboolean is_max = g_str_equal(pd_op_get_string(self->op, "pooling_type", ""), "max");
  gboolean adaptive = pd_op_get_int(self->op, "adaptive", FALSE) != 0;
  gsize count;
  const gint64 *size = pd_op_get_ints(self->op, "ksize", &count), *dims = x->shape.dims;

  if (!check_image(self, x))
    return NULL;
  if (pd_op_get_int(self->op, "global_pooling", FALSE) ||
      (adaptive && count == 2 && size[0] == 1 && size[1] == 1))
    return pd_import_apply(self, is_max ? "GlobalMaxPool" : "GlobalAveragePool", x, NULL);
  if (count != 2 || size[0] < 1 || size[1] < 1)
    return pd_import_fail(self, "its ksize is not two sizes");
  if (adaptive && (dims[2] < 1 || dims[3] < 1 || dims[2] % size[0] || dims[3] % size[1]))
    return pd_import_fail(self, "an adaptive pool's size must divide its input's");

  QcNode *node = pd_import_start(self, is_max ? "MaxPool" : "AveragePool", x, NULL, NULL);
  gint64 cell[] = {dims[2] / size[0], dims[3] / size[1]};
  qc_node_set_ints(node, "kernel_shape", adaptive ? cell : size, 2);
  if (adaptive) {
    qc_node_set_ints(node, "strides", cell, 2);
  } else {
    copy_window(self->op, node);
    qc_node_set_int(node, "ceil_mode", pd_op_get_int(self->op, "ceil_mode", FALSE));
  }
  if (!is_max)
    qc_node_set_int(node, "count_include_pad", !pd_op_get_int(self->op, "exclusive", TRUE));

  QcValue *result = pd_import_finish(self, node);
  check_last_windows(self, node);
  return result;
}

static QcValue *
normalize_batch(PdImport *self, QcValue *x, const char *unused)
{
  static const char *const slots[] = {"Scale", "Bias", "Mean", "Variance"};
  QcNode *node = pd_import_start(self, "BatchNormalization", x, NULL, NULL);

  if (x->shape.rank > 2 && g_str_equal(pd_op_get_string(self->op, "data_layout", ""), "NHWC"))
    return pd_import_fail(self, "its input must have the channels first");
  for (guint i = 0; i < G_N_ELEMENTS(slots); i++)
    qc_node_set_input(node, i + 1, pd_import_require(self, slots[i]));
  qc_node_set_float(node, "epsilon", pd_op_get_float(self->op, "epsilon", 1e-5f));
  return pd_import_finish(self, node);
}

/* Paddle stores the gains and shifts of all the normalised axes as flat lists. */
static QcValue *
normalize_layer(PdImport *self, QcValue *x, const char *op)
{
  gint64 first = pd_op_get_int(self->op, "begin_norm_axis", 1);
  QcValue *lists[] = {pd_import_require(self, "Scale"), pd_import_input(self, "Bias", 0)};

  if (first < 0 || first >= x->shape.rank)
    return pd_import_fail(self, "its axis does not fit its input");
  for (guint i = 0; i < G_N_ELEMENTS(lists) && first < x->shape.rank - 1; i++)
    if (lists[i])
      lists[i] =
          pd_import_apply(self, "Reshape", lists[i],
                          pd_import_ints(self, x->shape.dims + first, x->shape.rank - first));

  QcNode *node = pd_import_start(self, op, x, lists[0], lists[1]);
  qc_node_set_int(node, "axis", first);
  qc_node_set_float(node, "epsilon", pd_op_get_float(self->op, "epsilon", 1e-5f));
  return pd_import_finish(self, node);
}

/* Paddle's alpha multiplies a sum, and ONNX's a mean. */
static QcValue *
normalize_response(PdImport *self, QcValue *x, const char *op)
{
  gint64 size = pd_op_get_int(self->op, "n", 5);

  if (!check_image(self, x))
    return NULL;

  QcNode *node = pd_import_start(self, op, x, NULL, NULL);
  qc_node_set_int(node, "size", size);
  qc_node_set_float(node, "alpha", pd_op_get_float(self->op, "alpha", 1e-4f) * (float)size);
  qc_node_set_float(node, "beta", pd_op_get_float(self->op, "beta", 0.75f));
  qc_node_set_float(node, "bias", pd_op_get_float(self->op, "k", 2));
  return pd_import_finish(self, node);
}

static QcValue *
slice_shape(PdImport *self, QcValue *x, gint64 start, gint64 end)
{
  return pd_import_finish(
      self, pd_import_start(self, "Slice", pd_import_apply(self, "Shape", x, NULL),
                            pd_import_ints(self, &start, 1), pd_import_ints(self, &end, 1)));
}

/* The height and width of the result, or NULL where the samples are spaced by the scales. Only
 * Paddle's own _v2 ops do that; the others and Paddle-Lite go by the ratio of the sizes. */
static QcValue *
find_resized_size(PdImport *self, QcValue *x, const float *scales)
{
  QcValue *size = pd_import_sizes(self, "SizeTensor", "OutSize");
  gint64 stated[] = {pd_op_get_int(self->op, "out_h", -1), pd_op_get_int(self->op, "out_w", -1)};

  if (size)
    return size;
  if (scales[0] <= 0)
    return pd_import_ints(self, stated, 2);
  if ((scales[0] == floorf(scales[0]) && scales[1] == floorf(scales[1])) ||
      (g_str_has_suffix(self->op->type, "_v2") && !pd_op_has(self->op, PD_KERNEL_ATTRIBUTE)))
    return NULL;

  QcValue *before = pd_import_cast(self, slice_shape(self, x, 2, 4), QC_DTYPE_FLOAT32);
  QcValue *factors = pd_import_constant(self, QC_DTYPE_FLOAT32, &(QcShape){1, {2}}, scales);
  return pd_import_cast(self, pd_import_apply(self, "Mul", before, factors), QC_DTYPE_INT64);
}

static QcValue *
resize(PdImport *self, QcValue *x, const char *mode)
{
  gsize count;
  const float *factors = pd_op_get_floats(self->op, "scale", &count);
  gboolean nearest = g_str_equal(mode, "nearest");
  gboolean corners = pd_op_get_int(self->op, "align_corners", TRUE) != 0;
  gboolean centres = !nearest && pd_op_get_int(self->op, "align_mode", 1) == 0;

  if (!check_image(self, x))
    return NULL;
  if (pd_import_input(self, "Scale", 0))
    return pd_import_fail(self, "its factors must be an attribute, not a tensor");

  float scales[] = {1, 1, count ? factors[0] : 0, count ? factors[count - 1] : 0};
  QcValue *size = find_resized_size(self, x, scales + 2), *shape = NULL;
  if (size) {
    QcNode *concat = pd_import_start(self, "Concat", slice_shape(self, x, 0, 2), size, NULL);
    qc_node_set_int(concat, "axis", 0);
    shape = pd_import_finish(self, concat);
  }

  QcNode *node = pd_import_start(self, "Resize", x, NULL, NULL);
  if (shape)
    qc_node_set_input(node, 3, shape);
  else
    qc_node_set_input(node, 2,
                      pd_import_constant(self, QC_DTYPE_FLOAT32, &(QcShape){1, {4}}, scales));
  qc_node_set_string(node, "mode", mode);
  qc_node_set_string(node, "coordinate_transformation_mode",
                     corners   ? "align_corners"
                     : centres ? "pytorch_half_pixel"
                               : "asymmetric");
  if (nearest)
    qc_node_set_string(node, "nearest_mode", corners ? "round_prefer_ceil" : "floor");
  return pd_import_finish(self, node);
}

static QcValue *
softmax(PdImport *self, QcValue *x, const char *op)
{
  return pd_import_apply_along(self, op, x, pd_op_get_int(self->op, "axis", -1));
}

static QcValue *
reduce(PdImport *self, QcValue *x, const char *op)
{
  QcNode *node = pd_import_start(self, op, x, NULL, NULL);
  gsize count;
  const gint64 *axes = pd_op_get_ints(self->op, "dim", &count);

  if (count > 0 && !pd_op_get_int(self->op, "reduce_all", FALSE)) {
    if (g_str_equal(op, "ReduceSum"))
      qc_node_set_input(node, 1, pd_import_ints(self, axes, count));
    else
      qc_node_set_ints(node, "axes", axes, count);
  }
  qc_node_set_int(node, "keepdims", pd_op_get_int(self->op, "keep_dim", FALSE));
  return pd_import_finish(self, node);
}

static QcValue *
find_largest(PdImport *self, QcValue *x, const char *op)
{
  if (pd_op_get_int(self->op, "flatten", FALSE))
    return pd_import_fail(self, "it must have an axis");

  QcNode *node = pd_import_start(self, op, x, NULL, NULL);
  qc_node_set_int(node, "axis", pd_op_get_int(self->op, "axis", 0));
  qc_node_set_int(node, "keepdims", pd_op_get_int(self->op, "keepdims", FALSE));
  return pd_import_finish(self, node);
}

const PdImportRule pd_layer_imports[] = {
    {"arg_max", "X", "Out", find_largest, "ArgMax"},
    {"batch_norm", "X", "Y", normalize_batch, NULL},
    {"bilinear_interp", "X", "Out", resize, "linear"},
    {"bilinear_interp_v2", "X", "Out", resize, "linear"},
    {"conv2d", "Input", "Output", convolve, "Conv"},
    {"conv2d_transpose", "Input", "Output", convolve, "ConvTranspose"},
    {"depthwise_conv2d", "Input", "Output", convolve, "Conv"},
    {"depthwise_conv2d_transpose", "Input", "Output", convolve, "ConvTranspose"},
    {"fc", "Input", "Out", connect_fully, "W"},
    {"layer_norm", "X", "Y", normalize_layer, "LayerNormalization"},
    {"log_softmax", "X", "Out", softmax, "LogSoftmax"},
    {"lrn", "X", "Out", normalize_response, "LRN"},
    {"matmul", "X", "Out", multiply_matrices, NULL},
    {"matmul_v2", "X", "Out", multiply_matrices, NULL},
    {"mul", "X", "Out", connect_fully, "Y"},
    {"nearest_interp", "X", "Out", resize, "nearest"},
    {"nearest_interp_v2", "X", "Out", resize, "nearest"},
    {"pool2d", "X", "Out", pool, NULL},
    {"reduce_max", "X", "Out", reduce, "ReduceMax"},
    {"reduce_mean", "X", "Out", reduce, "ReduceMean"},
    {"reduce_sum", "X", "Out", reduce, "ReduceSum"},
    {"softmax", "X", "Out", softmax, "Softmax"},
    {"sync_batch_norm", "X", "Y", normalize_batch, NULL},
    {0},
};
