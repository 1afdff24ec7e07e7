/* Nodes that move or reduce elements. */
#include "qc-paddle-export.h"

static const gint64 ones[QC_MAX_RANK] = {1, 1, 1, 1, 1, 1, 1, 1};

static gint64
get_axis(const QcNode *node)
{
  gint64 axis = qc_node_get_int(node, "axis", 0);

  return axis < 0 ? axis + node->inputs[0]->shape.rank : axis;
}

static const char *
concat(PdExport *self, const QcNode *node, const char *type)
{
  PdOp *op = pd_export_simple(self, type);

  for (guint i = 1; i < node->n_inputs; i++)
    pd_slot_add(op->inputs, "X", pd_export_name(self, node->inputs[i]));
  pd_op_set_int(op, "axis", get_axis(node));
  return NULL;
}

static const char *
split(PdExport *self, const QcNode *node, const char *type)
{
  PdOp *op = pd_export_simple(self, type);
  g_autofree gint64 *sections = g_new(gint64, node->n_outputs);

  for (guint i = 0; i < node->n_outputs; i++) {
    sections[i] = node->outputs[i] ? node->outputs[i]->shape.dims[get_axis(node)] : QC_DYNAMIC;
    if (sections[i] < 0)
      return " into parts of dynamic size";
    if (i > 0)
      pd_slot_add(op->outputs, "Out", pd_export_name(self, node->outputs[i]));
  }
  pd_op_set(op, "sections", PD_INTS, sections, node->n_outputs);
  pd_op_set_int(op, "num", 0);
  pd_op_set_int(op, "axis", get_axis(node));
  return NULL;
}

/* Fills a list from a constant input, and leaves it where the input is absent. */
static gboolean
read_operand(const QcNode *node, guint index, gint64 values[QC_MAX_RANK], gint64 *count)
{
  const QcValue *value = qc_node_input(node, index);

  if (!value || !value->constant || qc_shape_count(&value->shape) > QC_MAX_RANK)
    return !value;

  QcArray array = qc_tensor_array(value->constant);
  *count = qc_shape_count(&array.shape);
  for (gint64 i = 0; i < *count; i++)
    values[i] =
        array.dtype == QC_DTYPE_INT64 ? ((gint64 *)array.data)[i] : ((gint32 *)array.data)[i];
  return TRUE;
}

static void
set_axes(PdOp *op, const char *name, gint64 *axes, gint64 count, int rank)
{
  for (gint64 i = 0; i < count; i++)
    axes[i] += axes[i] < 0 ? rank : 0;
  pd_op_set(op, name, PD_INTS, axes, count);
}

static PdOp *
add_slice(PdExport *self, const char *type, gint64 *axes, const gint64 *starts, const gint64 *ends,
          gint64 count)
{
  const QcNode *node = self->node;
  PdOp *op = pd_export_op(self, type, "Input", pd_export_name(self, node->inputs[0]), "Out",
                          pd_export_name(self, node->outputs[0]));

  set_axes(op, "axes", axes, count, node->inputs[0]->shape.rank);
  pd_op_set(op, "starts", PD_INTS, starts, count);
  pd_op_set(op, "ends", PD_INTS, ends, count);
  pd_op_set(op, "infer_flags", PD_INTS, ones, count);
  pd_op_set(op, "decrease_axis", PD_INTS, NULL, 0);
  return op;
}

static const char *
slice(PdExport *self, const QcNode *node, const char *unused)
{
  gint64 starts[QC_MAX_RANK], ends[QC_MAX_RANK], steps[QC_MAX_RANK], count = 0;
  gint64 axes[] = {0, 1, 2, 3, 4, 5, 6, 7};

  memcpy(steps, ones, sizeof steps);
  if (!read_operand(node, 1, starts, &count) || !read_operand(node, 2, ends, &count) ||
      !read_operand(node, 3, axes, &count) || !read_operand(node, 4, steps, &count))
    return PD_COMPUTED;
  for (gint64 i = 0; i < count; i++)
    if (steps[i] < 0)
      return " that runs backwards";

  gboolean strided = memcmp(steps, ones, sizeof steps) != 0;
  PdOp *op = add_slice(self, strided ? "strided_slice" : "slice", axes, starts, ends, count);
  if (strided)
    pd_op_set(op, "strides", PD_INTS, steps, count);
  return NULL;
}

/* Older exports of a channel shuffle pick each half like this. */
static const char *
gather(PdExport *self, const QcNode *node, const char *type)
{
  gint64 axis = get_axis(node), index[QC_MAX_RANK] = {0}, count;

  if (node->inputs[1]->shape.rank != 0 || !read_operand(node, 1, index, &count))
    return " of anything but one stored index";

  PdOp *op =
      add_slice(self, type, &axis, index, &(gint64){*index == -1 ? G_MAXINT32 : *index + 1}, 1);
  pd_op_set(op, "decrease_axis", PD_INTS, &axis, 1);
  return NULL;
}

static PdOp *
add_with_shape(PdExport *self, const char *type)
{
  return pd_export_unused(self, pd_export_simple(self, type), "XShape");
}

static void
change_rank(PdExport *self, const char *type, const char *input, const char *output)
{
  PdOp *op = pd_export_op(self, type, "X", input, "Out", output);

  pd_op_set(pd_export_unused(self, op, "XShape"), "axes", PD_INTS, &(gint64){2}, 1);
}

void
pd_export_pad(PdExport *self, const char *input, const char *output, const gint64 *pads,
              const char *mode, float value)
{
  if (self->dialect == PD_DIALECT_LITE) {
    PdOp *op = pd_export_op(self, "pad2d", "X", input, "Out", output);
    pd_op_set(op, "paddings", PD_INTS, pads, 4);
    pd_op_set_string(op, "mode", mode);
    pd_op_set_string(op, "data_format", "NCHW");
    pd_op_set_float(op, "pad_value", value);
    return;
  }

  /* Paddle 3 has dropped pad2d, so there an image is padded as a volume of depth 1. */
  const char *stem = self->node->outputs[0]->name;
  const char *deep = pd_program_add_variable(self->program, stem, ".deep")->name;
  const char *padded = pd_program_add_variable(self->program, stem, ".padded")->name;
  change_rank(self, "unsqueeze2", input, deep);
  PdOp *op = pd_export_op(self, "pad3d", "X", deep, "Out", padded);
  pd_op_set(op, "paddings", PD_INTS, (gint64[]){pads[2], pads[3], pads[0], pads[1], 0, 0}, 6);
  pd_op_set_string(op, "mode", g_str_equal(mode, "edge") ? "replicate" : mode);
  pd_op_set_string(op, "data_format", "NCDHW");
  pd_op_set_float(op, "value", value);
  change_rank(self, "squeeze2", padded, output);
}

static const char *
pad(PdExport *self, const QcNode *node, const char *unused)
{
  const char *mode = qc_node_get_string(node, "mode", "constant");
  const float *value = qc_node_input(node, 2) ? qc_value_floats(node->inputs[2]) : &(float){0};
  gint64 pads[QC_MAX_RANK], count = 0;

  if (node->inputs[0]->shape.rank != 4 || qc_node_input(node, 3))
    return " with a list of axes, or on other shapes than NCHW";
  if (!read_operand(node, 1, pads, &count) || count != 8 || !value)
    return PD_COMPUTED;
  if (pads[0] || pads[1] || pads[4] || pads[5] || (pads[2] | pads[3] | pads[6] | pads[7]) < 0 ||
      g_str_equal(mode, "wrap"))
    return " that wraps, crops, or adds channels";
  pd_export_pad(self, pd_export_name(self, node->inputs[0]), pd_export_name(self, node->outputs[0]),
                (gint64[]){pads[2], pads[6], pads[3], pads[7]}, mode, *value);
  return NULL;
}

static const char *
shuffle_pixels(PdExport *self, const QcNode *node, const char *type)
{
  if (!g_str_equal(qc_node_get_string(node, "mode", "DCR"), "CRD"))
    return " in mode DCR";
  pd_op_set_int(pd_export_simple(self, type), "upscale_factor",
                qc_node_get_int(node, "blocksize", 1));
  return NULL;
}

/* Whether a dynamic size of a node's result is that of its input, which Paddle writes as 0. */
static gboolean
keeps_size(const QcNode *node, int axis)
{
  const QcValue *from = node->inputs[0], *to = node->outputs[0];
  const QcTensor *sizes = qc_node_is(node, "Reshape") ? qc_node_constant(node, 1) : NULL;

  if (axis >= from->shape.rank || from->shape.dims[axis] != QC_DYNAMIC)
    return FALSE;
  if (sizes && ((const gint64 *)qc_tensor_array(sizes).data)[axis] == 0)
    return TRUE;
  if (from->symbols[axis])
    return from->symbols[axis] == to->symbols[axis];
  /* An input's batch size has no symbol of its own. */
  return axis == 0 && to->symbols[axis];
}

/* The result's sizes as Paddle takes them; FALSE if more than one would be -1. */
static gboolean
find_sizes(const QcNode *node, gint64 sizes[QC_MAX_RANK])
{
  const QcShape *shape = &node->outputs[0]->shape;
  int n_dynamic = 0, n_open = 0;

  for (int axis = 0; axis < shape->rank; axis++)
    n_dynamic += shape->dims[axis] == QC_DYNAMIC;
  for (int axis = 0; axis < shape->rank; axis++) {
    sizes[axis] = shape->dims[axis];
    if (sizes[axis] == QC_DYNAMIC && n_dynamic > 1 && keeps_size(node, axis))
      sizes[axis] = 0;
    n_open += sizes[axis] == QC_DYNAMIC;
  }
  return n_open <= 1;
}

/* A shuffle is a Reshape to N, groups, C / groups, H, W; a swap of those two axes; and a Reshape
 * back. */
const QcNode *
pd_node_find_shuffle(const QcNode *node)
{
  static const int swapped[] = {0, 2, 1, 3, 4};
  const QcNode *swap = node->op->kind == QC_OP_RESHAPE ? node->inputs[0]->producer : NULL;
  const QcNode *first = swap && qc_node_is(swap, "Transpose") ? swap->inputs[0]->producer : NULL;
  int order[QC_MAX_RANK];

  if (!first || !qc_node_is(first, "Reshape") || swap->inputs[0]->shape.rank != 5)
    return NULL;

  const QcShape *whole = &first->inputs[0]->shape, *parts = &swap->inputs[0]->shape;
  qc_node_get_permutation(swap, order);
  if (whole->rank != 4 || !qc_shape_equal(whole, &node->outputs[0]->shape) ||
      memcmp(order, swapped, sizeof swapped) != 0)
    return NULL;
  gboolean splits_channels =
      parts->dims[1] > 0 && parts->dims[1] * parts->dims[2] == whole->dims[1];
  gboolean keeps_image = whole->dims[2] > 0 && whole->dims[3] > 0 &&
                         parts->dims[3] == whole->dims[2] && parts->dims[4] == whole->dims[3];
  return splits_channels && keeps_image ? first : NULL;
}

static const char *
reshape(PdExport *self, const QcNode *node, const char *axes_type)
{
  const QcNode *shuffle = self->dialect == PD_DIALECT_LITE ? pd_node_find_shuffle(node) : NULL;
  gint64 sizes[QC_MAX_RANK], axes[QC_MAX_RANK], count = 0;

  if (shuffle)
    pd_op_set_int(pd_export_simple(self, "shuffle_channel"), "group",
                  shuffle->outputs[0]->shape.dims[1]);
  else if (find_sizes(node, sizes))
    pd_op_set(add_with_shape(self, "reshape2"), "shape", PD_INTS, sizes,
              node->outputs[0]->shape.rank);
  else if (axes_type && read_operand(node, 1, axes, &count) && count == 1)
    pd_op_set(add_with_shape(self, axes_type), "axes", PD_INTS, axes, count);
  else
    return " to several dynamic sizes";
  return NULL;
}

static const char *
transpose(PdExport *self, const QcNode *node, const char *type)
{
  gint32 order[QC_MAX_RANK];

  qc_node_get_permutation(node, order);
  pd_op_set_int32s(add_with_shape(self, type), "axis", order, node->inputs[0]->shape.rank);
  return NULL;
}

static const char *
reduce(PdExport *self, const QcNode *node, const char *type)
{
  gsize n_stated;
  const gint64 *stated = qc_node_get_ints(node, "axes", &n_stated);
  gint64 axes[QC_MAX_RANK], count = stated ? (gint64)MIN(n_stated, QC_MAX_RANK) : 0;

  for (gint64 i = 0; i < count; i++)
    axes[i] = stated[i];
  if (!read_operand(node, 1, axes, &count) || count == 0)
    return " without a stored list of axes";

  PdOp *op = pd_export_simple(self, type);
  set_axes(op, "dim", axes, count, node->inputs[0]->shape.rank);
  pd_op_set_bool(op, "keep_dim", qc_node_get_int(node, "keepdims", 1) != 0);
  pd_op_set_bool(op, "reduce_all", FALSE);
  return NULL;
}

const PdExportRule pd_shape_exports[] = {
    {"Concat", concat, "concat"},
    {"DepthToSpace", shuffle_pixels, "pixel_shuffle"},
    {"Flatten", reshape, NULL},
    {"Gather", gather, "slice"},
    {"Pad", pad, NULL},
    {"ReduceMax", reduce, "reduce_max"},
    {"ReduceMean", reduce, "reduce_mean"},
    {"ReduceSum", reduce, "reduce_sum"},
    {"Reshape", reshape, NULL},
    {"Slice", slice, NULL},
    {"Split", split, "split"},
    {"Squeeze", reshape, "squeeze2"},
    {"Transpose", transpose, "transpose2"},
    {"Unsqueeze", reshape, "unsqueeze2"},
    {0},
};
