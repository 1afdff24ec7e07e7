/* Convolutions and pools. */
#include "qc-paddle-export.h"

static gboolean
has_static_size(const QcValue *image)
{
  return image->shape.dims[2] > 0 && image->shape.dims[3] > 0;
}

static gboolean
pads_to_same_size(const QcNode *node)
{
  return g_str_has_prefix(qc_node_get_string(node, "auto_pad", ""), "SAME");
}

static gboolean
is_dilated(const QcWindow *window)
{
  return window->dilation[0] != 1 || window->dilation[1] != 1;
}

static gboolean
is_evenly_padded(const QcWindow *window)
{
  return window->pad_begin[0] == window->pad_end[0] && window->pad_begin[1] == window->pad_end[1];
}

/* Whether the padding depends on a size that only the run will know. */
static gboolean
has_dynamic_padding(const QcNode *node)
{
  gsize count;

  return !has_static_size(node->inputs[0]) &&
         (pads_to_same_size(node) || qc_node_get_ints(node, "output_shape", &count));
}

static const char *
set_window(PdOp *op, const QcNode *node, const QcWindow *window)
{
  const int *begin = window->pad_begin, *end = window->pad_end;
  gboolean is_dynamic = has_dynamic_padding(node);

  /* Paddle's SAME is ONNX's SAME_UPPER, and ignores dilations. */
  if (is_dynamic && (node->op->kind == QC_OP_CONV_TRANSPOSE || is_dilated(window) ||
                     !g_str_equal(qc_node_get_string(node, "auto_pad", ""), "SAME_UPPER")))
    return " with this automatic padding, on a dynamic size";
  if (is_evenly_padded(window))
    pd_op_set_pair(op, "paddings", begin[0], begin[1]);
  else
    pd_op_set(op, "paddings", PD_INTS, (gint64[]){begin[0], end[0], begin[1], end[1]}, 4);
  pd_op_set_pair(op, "strides", window->stride[0], window->stride[1]);
  pd_op_set_string(op, "padding_algorithm", is_dynamic ? "SAME" : "EXPLICIT");
  pd_op_set_string(op, "data_format", "NCHW");
  return NULL;
}

/* ONNX's output_shape can lengthen the result too, which Paddle does only by output_padding. */
static const char *
set_output_padding(PdOp *op, const QcNode *node, const QcWindow *window)
{
  gsize count;
  const gint64 *stated = qc_node_get_ints(node, "output_padding", &count);
  gint64 padding[2];

  for (int axis = 0; axis < 2; axis++) {
    gint64 input = node->inputs[0]->shape.dims[2 + axis];
    gint64 unpadded = (input - 1) * window->stride[axis] +
                      (gint64)(window->kernel[axis] - 1) * window->dilation[axis] + 1 -
                      window->pad_begin[axis] - window->pad_end[axis];
    if (input > 0)
      padding[axis] = node->outputs[0]->shape.dims[2 + axis] - unpadded;
    else
      padding[axis] = count == 2 ? stated[axis] : 0;
    if (padding[axis] >= MAX(window->stride[axis], window->dilation[axis]))
      return " whose output is lengthened by a stride or more";
  }
  if (padding[0] || padding[1])
    pd_op_set(op, "output_padding", PD_INTS, padding, 2);
  return NULL;
}

static const char *
convolve(PdExport *self, const QcNode *node, const char *type)
{
  gint64 groups = qc_node_get_int(node, "group", 1);
  const QcShape *weights = &node->inputs[1]->shape;
  QcWindow window;

  if (weights->rank != 4 || !qc_node_get_window(node, &window))
    return PD_NOT_AN_IMAGE;
  if (!pd_layer_has_stored_parameters(node))
    return " whose weights are computed";
  if (node->op->kind == QC_OP_CONV && groups > 1 && weights->dims[0] == groups &&
      weights->dims[1] == 1)
    type = "depthwise_conv2d";

  PdOp *op = pd_export_layer(self, &(PdLayerForm){type, "Input", "Filter", "Output"});
  if (!op)
    return PD_WEIGHTS_ONLY;
  pd_op_set_int(op, "groups", groups);
  pd_op_set_pair(op, "dilations", window.dilation[0], window.dilation[1]);

  const char *lack = set_window(op, node, &window);
  if (!lack && node->op->kind == QC_OP_CONV_TRANSPOSE)
    lack = set_output_padding(op, node, &window);
  return lack;
}

/* With ceil_mode, ONNX drops a last window that starts in the padding, and Paddle keeps it. */
static gboolean
can_start_in_padding(const QcWindow *window)
{
  return window->pad_end[0] + window->stride[0] > window->kernel[0] ||
         window->pad_end[1] + window->stride[1] > window->kernel[1];
}

/* Gives ONNX's number of windows without ceil_mode, for any size of input. */
static void
replace_ceil_mode_by_padding(QcWindow *window)
{
  for (int axis = 0; axis < 2; axis++)
    window->pad_end[axis] =
        MIN(window->pad_end[axis] + window->stride[axis], window->kernel[axis]) - 1;
}

/* Moves the padding that an average counts out of the window, into an op of its own. */
static const char *
pad_with_zeros(PdExport *self, const QcWindow *counted, QcWindow *window)
{
  const QcNode *node = self->node;
  const char *padded =
      pd_program_add_variable(self->program, node->outputs[0]->name, ".padded")->name;
  gint64 pads[] = {counted->pad_begin[0], counted->pad_end[0], counted->pad_begin[1],
                   counted->pad_end[1]};

  pd_export_pad(self, pd_export_name(self, node->inputs[0]), padded, pads, "constant", 0);
  for (int axis = 0; axis < 2; axis++) {
    window->pad_begin[axis] = 0;
    window->pad_end[axis] -= counted->pad_end[axis];
  }
  return padded;
}

static const char *
pool(PdExport *self, const QcNode *node, const char *type)
{
  gboolean is_global = g_str_has_prefix(node->op->name, "Global");
  gboolean ceil_mode = qc_node_get_int(node, "ceil_mode", 0) && !pads_to_same_size(node);
  gboolean counts_padding = qc_node_get_int(node, "count_include_pad", 0) != 0;
  QcWindow stated;

  if (node->inputs[0]->shape.rank != 4 || !qc_node_get_window(node, &stated))
    return PD_NOT_AN_IMAGE;
  if (is_dilated(&stated) || (node->n_outputs > 1 && node->outputs[1]))
    return " with dilations or indices";
  if (counts_padding && has_dynamic_padding(node))
    return " that counts automatic padding, on a dynamic size";
  if (is_global)
    stated.kernel[0] = stated.kernel[1] = 1;

  gboolean is_padded = FALSE, is_padded_more_at_end = FALSE;
  for (int axis = 0; axis < 2; axis++) {
    if (MAX(stated.pad_begin[axis], stated.pad_end[axis]) >= stated.kernel[axis])
      return " whose padding is as wide as its window";
    is_padded |= stated.pad_begin[axis] > 0 || stated.pad_end[axis] > 0;
    is_padded_more_at_end |= stated.pad_end[axis] > stated.pad_begin[axis];
  }

  /* Paddle's kernels differ in what they divide by where a window ends further from the input than
   * the first one starts. They all agree on an average that counts no padding. */
  gboolean is_divisor_ambiguous = counts_padding && (ceil_mode || is_padded_more_at_end);
  const char *input = pd_export_name(self, node->inputs[0]);
  QcWindow window = stated;
  /* Paddle's oneDNN kernels fail on ceil_mode with uneven padding. */
  if (ceil_mode && (can_start_in_padding(&stated) || !is_evenly_padded(&stated))) {
    replace_ceil_mode_by_padding(&window);
    ceil_mode = FALSE;
  }
  if (is_divisor_ambiguous && is_padded)
    input = pad_with_zeros(self, &stated, &window);

  PdOp *op =
      pd_export_op(self, "pool2d", "X", input, "Out", pd_export_name(self, node->outputs[0]));
  pd_op_set_pair(op, "ksize", window.kernel[0], window.kernel[1]);
  pd_op_set_string(op, "pooling_type", type);
  pd_op_set_bool(op, "global_pooling", is_global);
  pd_op_set_bool(op, "adaptive", FALSE);
  pd_op_set_bool(op, "ceil_mode", ceil_mode);
  pd_op_set_bool(op, "exclusive", !counts_padding || is_divisor_ambiguous);
  return set_window(op, node, &window);
}

const PdExportRule pd_window_exports[] = {
    {"AveragePool", pool, "avg"},
    {"Conv", convolve, "conv2d"},
    {"ConvTranspose", convolve, "conv2d_transpose"},
    {"GlobalAveragePool", pool, "avg"},
    {"GlobalMaxPool", pool, "max"},
    {"MaxPool", pool, "max"},
    {0},
};
