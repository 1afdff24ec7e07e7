/* Convolutions, matrix products, pools, normalisation and resizing. */
#include "qc-paddle-export.h"

#define NOT_AN_IMAGE " on other shapes than NCHW"
#define WEIGHTS_ONLY " with only its weights quantized, which needs format paddle-lite"

static void
read_ints(const QcNode *node, const char *name, gint64 *values, gsize count, gint64 fallback)
{
  gsize given;
  const gint64 *stated = qc_node_get_ints(node, name, &given);

  for (gsize i = 0; i < count; i++)
    values[i] = stated && given == count ? stated[i] : fallback;
}

static gboolean
copy_pair(const QcNode *node, const char *name, PdOp *op, gint64 fallback)
{
  gint64 pair[2];

  read_ints(node, name, pair, 2, fallback);
  if (op)
    pd_op_set(op, name, PD_INTS, pair, 2);
  return pair[0] != fallback || pair[1] != fallback;
}

static const char *
copy_window(const QcNode *node, PdOp *op)
{
  const char *automatic = qc_node_get_string(node, "auto_pad", "NOTSET");
  gboolean is_same = g_str_has_prefix(automatic, "SAME");
  const gint64 *sizes = node->inputs[0]->shape.dims;
  QcWindow window;
  gint64 pads[4];

  read_ints(node, "pads", pads, 4, 0);
  if (sizes[2] > 0 && sizes[3] > 0 && qc_node_get_window(node, &window)) {
    memcpy(
        pads,
        (gint64[]){window.pad_begin[0], window.pad_begin[1], window.pad_end[0], window.pad_end[1]},
        sizeof pads);
    is_same = FALSE;
  } else if (qc_node_get_ints(node, "output_shape", &(gsize){0}) ||
             (is_same &&
              (node->op->kind == QC_OP_CONV_TRANSPOSE || g_str_equal(automatic, "SAME_LOWER") ||
               copy_pair(node, "dilations", NULL, 1)))) {
    return " with this automatic padding, on a dynamic size";
  }
  if (pads[0] == pads[2] && pads[1] == pads[3])
    pd_op_set_pair(op, "paddings", pads[0], pads[1]);
  else
    pd_op_set(op, "paddings", PD_INTS, (gint64[]){pads[0], pads[2], pads[1], pads[3]}, 4);
  copy_pair(node, "strides", op, 1);
  pd_op_set_string(op, "padding_algorithm", is_same ? "SAME" : "EXPLICIT");
  pd_op_set_string(op, "data_format", "NCHW");
  return NULL;
}

static gboolean
has_stored_parameters(const QcNode *node)
{
  const QcValue *bias = qc_node_input(node, 2);
  g_auto(PdWeights) weights = {0};

  return (pd_value_floats(node->inputs[1]) || pd_weights_read(&weights, node)) &&
         (!bias || (pd_value_floats(bias) && bias->shape.rank == 1 &&
                    bias->shape.dims[0] == node->outputs[0]->shape.dims[1]));
}

static const char *
convolve(PdExport *self, const QcNode *node, const char *type)
{
  gint64 groups = qc_node_get_int(node, "group", 1);
  const QcShape *weights = &node->inputs[1]->shape;

  if (weights->rank != 4)
    return NOT_AN_IMAGE;
  if (!has_stored_parameters(node))
    return " whose weights are computed";
  if (node->op->kind == QC_OP_CONV && groups > 1 && weights->dims[0] == groups &&
      weights->dims[1] == 1)
    type = "depthwise_conv2d";

  PdOp *op = pd_export_layer(self, &(PdLayerForm){type, "Input", "Filter", "Output"});
  if (!op)
    return WEIGHTS_ONLY;
  pd_op_set_int(op, "groups", groups);
  copy_pair(node, "dilations", op, 1);
  if (copy_pair(node, "output_padding", NULL, 0))
    copy_pair(node, "output_padding", op, 0);
  return copy_window(node, op);
}

static const char *
multiply_matrices(PdExport *self, const QcNode *node, const char *unused)
{
  gboolean is_gemm = node->op->kind == QC_OP_GEMM, is_lite = self->dialect == PD_DIALECT_LITE;
  gint64 kept = is_gemm ? 1 : node->inputs[0]->shape.rank - 1;

  if (qc_node_get_int(node, "transA", 0) || qc_node_get_float(node, "alpha", 1) != 1 ||
      qc_node_get_float(node, "beta", 1) != 1 || kept < 1)
    return " with transA, alpha, beta or a vector";
  if (node->inputs[1]->shape.rank != 2 || !has_stored_parameters(node)) {
    if (is_gemm)
      return " whose weights are computed";
    PdOp *op = pd_export_simple(self, "matmul_v2");
    pd_slot_add(op->inputs, "Y", pd_export_name(self, node->inputs[1]));
    pd_op_set_bool(op, "trans_x", FALSE);
    pd_op_set_bool(op, "trans_y", FALSE);
    return NULL;
  }

  PdOp *op = pd_export_layer(self, is_lite ? &(PdLayerForm){"fc", "Input", "W", "Out"}
                                           : &(PdLayerForm){"mul", "X", "Y", "Out"});
  if (!op)
    return WEIGHTS_ONLY;
  pd_op_set_int(op, is_lite ? "in_num_col_dims" : "x_num_col_dims", kept);
  pd_op_set_int(op, "y_num_col_dims", 1);
  return NULL;
}

static const char *
pool(PdExport *self, const QcNode *node, const char *type)
{
  gboolean is_global = g_str_has_prefix(node->op->name, "Global");
  gint64 kernel[2];

  if (node->inputs[0]->shape.rank != 4)
    return NOT_AN_IMAGE;
  if (copy_pair(node, "dilations", NULL, 1) || (node->n_outputs > 1 && node->outputs[1]))
    return " with dilations or indices";

  PdOp *op = pd_export_simple(self, "pool2d");
  read_ints(node, "kernel_shape", kernel, 2, 1);
  pd_op_set(op, "ksize", PD_INTS, kernel, 2);
  pd_op_set_string(op, "pooling_type", type);
  pd_op_set_bool(op, "global_pooling", is_global);
  pd_op_set_bool(op, "adaptive", FALSE);
  pd_op_set_bool(op, "ceil_mode", qc_node_get_int(node, "ceil_mode", 0) != 0);
  pd_op_set_bool(op, "exclusive", !qc_node_get_int(node, "count_include_pad", 0));
  return copy_window(node, op);
}

static const char *
normalize_layer(PdExport *self, const QcNode *node, const char *type)
{
  static const char *const slots[] = {NULL, "Scale", "Bias"};
  const QcShape *shape = &node->inputs[0]->shape;
  int first = (int)(qc_node_get_int(node, "axis", -1) + shape->rank) % shape->rank;
  QcShape list = {1, {qc_shape_product(shape, first, shape->rank)}};
  PdOp *op = pd_export_op(self, type, "X", pd_export_name(self, node->inputs[0]), "Y",
                          pd_export_name(self, node->outputs[0]));

  if (node->n_outputs > 1 || first == 0)
    return " across samples, or with its statistics as outputs";
  for (guint i = 1; i < G_N_ELEMENTS(slots); i++) {
    const QcValue *value = qc_node_input(node, i);
    if (value && (!pd_value_floats(value) || qc_shape_count(&value->shape) != list.dims[0]))
      return " without stored numbers for each element";
    if (value)
      pd_slot_add(op->inputs, slots[i],
                  pd_export_parameter(self, value->name, "", QC_DTYPE_FLOAT32, &list,
                                      pd_value_floats(value)));
  }
  pd_export_unused(self, op, "Mean");
  pd_export_unused(self, op, "Variance");
  pd_op_set_int(op, "begin_norm_axis", first);
  pd_op_set_float(op, "epsilon", qc_node_get_float(node, "epsilon", 1e-5f));
  return NULL;
}

static const char *
normalize_response(PdExport *self, const QcNode *node, const char *type)
{
  gint64 size = qc_node_get_int(node, "size", 1);

  if (node->inputs[0]->shape.rank != 4 || size % 2 == 0)
    return " of an even size, or" NOT_AN_IMAGE;

  PdOp *op = pd_export_unused(self, pd_export_simple(self, type), "MidOut");
  pd_op_set_int(op, "n", size);
  pd_op_set_float(op, "alpha", qc_node_get_float(node, "alpha", 1e-4f) / (float)size);
  pd_op_set_float(op, "beta", qc_node_get_float(node, "beta", 0.75f));
  pd_op_set_float(op, "k", qc_node_get_float(node, "bias", 1));
  return NULL;
}

static gboolean
is_whole(float number)
{
  return number >= 1 && number < 1e6f && number == (float)(int)number;
}

static const char *
resize(PdExport *self, const QcNode *node, const char *unused)
{
  const QcShape *from = &node->inputs[0]->shape, *to = &node->outputs[0]->shape;
  const char *mode = qc_node_get_string(node, "mode", "nearest");
  const char *grid = qc_node_get_string(node, "coordinate_transformation_mode", "half_pixel");
  const char *rounding = qc_node_get_string(node, "nearest_mode", "round_prefer_floor");
  const QcValue *stated = qc_node_input(node, 2);
  const float *factors =
      stated && qc_shape_count(&stated->shape) == 4 ? pd_value_floats(stated) : NULL;
  gboolean nearest = g_str_equal(mode, "nearest"), corners = g_str_equal(grid, "align_corners");
  gboolean centres = g_str_has_suffix(grid, "half_pixel") && !g_str_has_prefix(grid, "tf");
  gboolean floors = g_str_equal(grid, "asymmetric") && (!nearest || g_str_equal(rounding, "floor"));

  if (from->rank != 4 || from->dims[1] != to->dims[1] || (factors && factors[0] != 1))
    return NOT_AN_IMAGE;
  if (!factors && (to->dims[2] < 0 || to->dims[3] < 0))
    return " to a size that is computed";
  /* With a whole factor, the nearest centre is the pixel that flooring picks. */
  if (nearest && centres && g_str_has_prefix(rounding, "round") && factors &&
      is_whole(factors[2]) && is_whole(factors[3]))
    floors = TRUE;
  if (qc_node_get_int(node, "antialias", 0) ||
      !(nearest ? floors || (corners && g_str_equal(rounding, "round_prefer_ceil"))
                : g_str_equal(mode, "linear") && (floors || corners || centres)))
    return " in this mode";

  PdOp *op = pd_export_simple(self, nearest ? "nearest_interp_v2" : "bilinear_interp_v2");
  pd_op_set(op, "scale", PD_FLOATS, factors ? factors + 2 : NULL, factors ? 2 : 0);
  pd_op_set_int(op, "out_h", factors ? -1 : to->dims[2]);
  pd_op_set_int(op, "out_w", factors ? -1 : to->dims[3]);
  pd_op_set_string(op, "interp_method", nearest ? "nearest" : "bilinear");
  pd_op_set_string(op, "data_layout", "NCHW");
  pd_op_set_bool(op, "align_corners", corners);
  pd_op_set_int(op, "align_mode", !centres);
  return NULL;
}

const PdExportRule pd_layer_exports[] = {
    {"AveragePool", pool, "avg"},
    {"Conv", convolve, "conv2d"},
    {"ConvTranspose", convolve, "conv2d_transpose"},
    {"Gemm", multiply_matrices, NULL},
    {"GlobalAveragePool", pool, "avg"},
    {"GlobalMaxPool", pool, "max"},
    {"LRN", normalize_response, "lrn"},
    {"LayerNormalization", normalize_layer, "layer_norm"},
    {"MatMul", multiply_matrices, NULL},
    {"MaxPool", pool, "max"},
    {"Resize", resize, NULL},
    {0},
};
