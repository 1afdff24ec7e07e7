/* Activations, arithmetic, and nodes that move elements. */
#include "qc-paddle-export.h"

#include <float.h>

#define COMPUTED " with operands that are computed"

static const gint64 ones[QC_MAX_RANK] = {1, 1, 1, 1, 1, 1, 1, 1};

static const char *
rename_only(PdExport *self, const QcNode *node, const char *type)
{
  pd_export_simple(self, type);
  return NULL;
}

static const char *
add_scale(PdExport *self, const QcValue *input, float factor, float bias)
{
  PdOp *op = pd_export_op(self, "scale", "X", pd_export_name(self, input), "Out",
                          pd_export_name(self, self->node->outputs[0]));

  pd_op_set_float(op, "scale", factor);
  pd_op_set_float(op, "bias", bias);
  pd_op_set_bool(op, "bias_after_scale", TRUE);
  return NULL;
}

static const char *
copy(PdExport *self, const QcNode *node, const char *unused)
{
  float step = qc_node_get_float(node, PD_STEP, 0);

  if (step <= 0)
    return add_scale(self, node->inputs[0], 1, 0);
  pd_export_rounding(self, step);
  return NULL;
}

static const char *
clamp(PdExport *self, const QcNode *node, const char *unused)
{
  float min, max;

  if (!qc_node_get_clamp(node, &min, &max))
    return COMPUTED;
  if (min == 0 && max > FLT_MAX)
    return rename_only(self, node, "relu");
  /* Newer Paddle ignores the threshold, but Paddle-Lite needs it. */
  if (min == 0 && max == 6) {
    pd_op_set_float(pd_export_simple(self, "relu6"), "threshold", 6);
    return NULL;
  }

  PdOp *op = pd_export_simple(self, "clip");
  pd_op_set_float(op, "min", MAX(min, -FLT_MAX));
  pd_op_set_float(op, "max", MIN(max, FLT_MAX));
  return NULL;
}

static const char *
leaky_relu(PdExport *self, const QcNode *node, const char *type)
{
  pd_op_set_float(pd_export_simple(self, type), "alpha", qc_node_get_float(node, "alpha", 0.01f));
  return NULL;
}

static const char *
hard_sigmoid(PdExport *self, const QcNode *node, const char *type)
{
  PdOp *op = pd_export_simple(self, type);

  pd_op_set_float(op, "slope", qc_node_get_float(node, "alpha", 0.2f));
  pd_op_set_float(op, "offset", qc_node_get_float(node, "beta", 0.5f));
  return NULL;
}

static const char *
hard_swish(PdExport *self, const QcNode *node, const char *type)
{
  PdOp *op = pd_export_simple(self, type);

  pd_op_set_float(op, "threshold", 6);
  pd_op_set_float(op, "scale", 6);
  pd_op_set_float(op, "offset", 3);
  return NULL;
}

static const char *
prelu(PdExport *self, const QcNode *node, const char *type)
{
  const QcValue *slopes = node->inputs[1];
  gint64 count = qc_shape_count(&slopes->shape);
  int axis = 1 - (node->inputs[0]->shape.rank - slopes->shape.rank);

  if (!pd_value_floats(slopes) || (count != 1 && (axis < 0 || slopes->shape.dims[axis] != count)))
    return " without a stored slope for each channel";

  PdOp *op = pd_export_simple(self, type);
  pd_slot_add(op->inputs, "Alpha",
              pd_export_parameter(self, slopes->name, "", QC_DTYPE_FLOAT32, &(QcShape){1, {count}},
                                  pd_value_floats(slopes)));
  pd_op_set_string(op, "mode", count == 1 ? "all" : "channel");
  return NULL;
}

static const char *
softmax(PdExport *self, const QcNode *node, const char *type)
{
  pd_op_set_int(pd_export_simple(self, type), "axis", qc_node_get_int(node, "axis", -1));
  return NULL;
}

static gboolean
is_number_for(const QcValue *value, const QcValue *other)
{
  return pd_value_floats(value) && qc_shape_count(&value->shape) == 1 &&
         value->shape.rank <= other->shape.rank;
}

static const char *
combine(PdExport *self, const QcNode *node, const char *type)
{
  const QcValue *x = node->inputs[0], *y = node->inputs[1];
  gboolean adds = node->op->kind == QC_OP_ADD, multiplies = node->op->kind == QC_OP_MUL;
  gboolean subtracts = g_str_equal(node->op->name, "Sub");

  /* Older kernels stretch only the second input. */
  if ((adds || multiplies) && !qc_shape_equal(&x->shape, &node->outputs[0]->shape)) {
    x = node->inputs[1];
    y = node->inputs[0];
  }
  if (subtracts && is_number_for(x, y))
    return add_scale(self, y, -1, *pd_value_floats(x));
  if (is_number_for(y, x)) {
    float number = *pd_value_floats(y);
    if (adds || subtracts)
      return add_scale(self, x, 1, adds ? number : -number);
    return add_scale(self, x, multiplies ? number : 1 / number, 0);
  }

  PdOp *op = pd_export_op(self, type, "X", pd_export_name(self, x), "Out",
                          pd_export_name(self, node->outputs[0]));
  pd_slot_add(op->inputs, "Y", pd_export_name(self, y));
  pd_op_set_int(op, "axis", -1);
  return NULL;
}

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
  gint64 starts[QC_MAX_RANK], ends[QC_MAX_RANK], axes[] = {0, 1, 2, 3, 4, 5, 6, 7},
                                                 steps[QC_MAX_RANK], count = 0;

  memcpy(steps, ones, sizeof steps);
  if (!read_operand(node, 1, starts, &count) || !read_operand(node, 2, ends, &count) ||
      !read_operand(node, 3, axes, &count) || !read_operand(node, 4, steps, &count))
    return COMPUTED;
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

/* Paddle-Lite insists on the output that training keeps the input's shape in. */
static PdOp *
add_with_shape(PdExport *self, const char *type)
{
  PdOp *op = pd_export_simple(self, type);

  pd_slot_add(op->outputs, "XShape",
              pd_program_add_variable(self->program, self->node->outputs[0]->name, ".shape")->name);
  return op;
}

static const char *
reshape(PdExport *self, const QcNode *node, const char *axes_type)
{
  gint64 groups = qc_node_get_int(node, PD_GROUPS, 0), axes[QC_MAX_RANK], count = 0;
  gsize rank;
  const gint64 *sizes = qc_node_get_ints(node, PD_SIZES, &rank);

  if (groups)
    pd_op_set_int(pd_export_simple(self, "shuffle_channel"), "group", groups);
  else if (sizes)
    pd_op_set(add_with_shape(self, "reshape2"), "shape", PD_INTS, sizes, rank);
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

const PdExportRule pd_tensor_exports[] = {
    {"Add", combine, "elementwise_add"},
    {"Clip", clamp, NULL},
    {"Concat", concat, "concat"},
    {"Div", combine, "elementwise_div"},
    {"Exp", rename_only, "exp"},
    {"Flatten", reshape, NULL},
    {"Gather", gather, "slice"},
    {"HardSigmoid", hard_sigmoid, "hard_sigmoid"},
    {"HardSwish", hard_swish, "hard_swish"},
    {"Identity", copy, NULL},
    {"LeakyRelu", leaky_relu, "leaky_relu"},
    {"Mul", combine, "elementwise_mul"},
    {"PRelu", prelu, "prelu"},
    {"ReduceMean", reduce, "reduce_mean"},
    {"Relu", clamp, NULL},
    {"Reshape", reshape, NULL},
    {"Sigmoid", rename_only, "sigmoid"},
    {"Slice", slice, NULL},
    {"Softmax", softmax, "softmax"},
    {"Split", split, "split"},
    {"Sqrt", rename_only, "sqrt"},
    {"Squeeze", reshape, "squeeze2"},
    {"Sub", combine, "elementwise_sub"},
    {"Tanh", rename_only, "tanh"},
    {"Transpose", transpose, "transpose2"},
    {"Unsqueeze", reshape, "unsqueeze2"},
    {0},
};
