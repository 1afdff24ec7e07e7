/* Ops that move elements, and arithmetic on sizes, which is int32 in Paddle and int64 here. */
#include "qc-paddle-import.h"

static QcValue *
attribute_ints(PdImport *self, const char *name)
{
  gsize count;
  const gint64 *values = pd_op_get_ints(self->op, name, &count);

  return pd_import_ints(self, values, count);
}

QcValue *
pd_import_cast(PdImport *self, QcValue *x, QcDType dtype)
{
  if (x->dtype == dtype)
    return x;

  QcNode *node = pd_import_start(self, "Cast", x, NULL, NULL);
  qc_node_set_int(node, "to", dtype);
  return pd_import_finish(self, node);
}

static QcValue *
reshape_to(PdImport *self, QcValue *x, const gint64 *sizes, gsize rank)
{
  return pd_import_apply(self, "Reshape", x, pd_import_ints(self, sizes, rank));
}

QcValue *
pd_import_sizes(PdImport *self, const char *list_slot, const char *tensor_slot)
{
  QcValue *part = pd_import_input(self, tensor_slot, 0);

  if (!pd_import_input(self, list_slot, 0))
    return part ? pd_import_cast(self, part, QC_DTYPE_INT64) : NULL;

  QcNode *node = pd_import_start(self, "Concat", NULL, NULL, NULL);
  for (guint i = 0; (part = pd_import_input(self, list_slot, i)); i++) {
    part = pd_import_cast(self, part, QC_DTYPE_INT64);
    qc_node_set_input(node, i,
                      part->shape.rank == 1 ? part : reshape_to(self, part, (gint64[]){1}, 1));
  }
  qc_node_set_int(node, "axis", 0);
  return pd_import_finish(self, node);
}

static QcValue *
find_sizes(PdImport *self, const char *list_slot, const char *tensor_slot, const char *attribute)
{
  QcValue *sizes = pd_import_sizes(self, list_slot, tensor_slot);

  return sizes ? sizes : attribute_ints(self, attribute);
}

static QcValue *
reshape(PdImport *self, QcValue *x, const char *unused)
{
  return pd_import_apply(self, "Reshape", x, find_sizes(self, "ShapeTensor", "Shape", "shape"));
}

static QcValue *
flatten(PdImport *self, QcValue *x, const char *unused)
{
  return pd_import_apply_along(self, "Flatten", x, pd_op_get_int(self->op, "axis", 1));
}

/* -1 for an axis that `x` does not have. */
static int
resolve_axis(const QcValue *x, gint64 axis)
{
  if (axis < -x->shape.rank || axis >= x->shape.rank)
    return -1;
  return (int)(axis < 0 ? axis + x->shape.rank : axis);
}

static QcValue *
flatten_range(PdImport *self, QcValue *x, const char *unused)
{
  int first = resolve_axis(x, pd_op_get_int(self->op, "start_axis", 1));
  int last = resolve_axis(x, pd_op_get_int(self->op, "stop_axis", -1)), rank = first + 1;
  gint64 sizes[QC_MAX_RANK] = {0};

  if (first < 0 || last < first)
    return pd_import_fail(self, "its axes do not fit its input");
  if (first == 1 && last == x->shape.rank - 1)
    return pd_import_apply_along(self, "Flatten", x, 1);
  sizes[first] = -1;
  for (int axis = last + 1; axis < x->shape.rank; axis++)
    sizes[rank++] = x->shape.dims[axis];
  return reshape_to(self, x, sizes, rank);
}

/* What `x` is made from by adding just that axis, or NULL. */
static QcValue *
without_added_axis(const QcValue *x, gint64 axis)
{
  const QcNode *node = x->producer;
  const QcTensor *axes = qc_node_is(node, "Unsqueeze") ? qc_node_constant(node, 1) : NULL;

  return axes && qc_shape_count(qc_tensor_shape(axes)) == 1 &&
                 *(const gint64 *)qc_tensor_array(axes).data == axis
             ? node->inputs[0]
             : NULL;
}

/* Paddle passes over an axis whose size is not 1. A graph's ranks are fixed, so an output keeps an
 * axis of dynamic size, as MTCNN's first stage needs; elsewhere that size must turn out to be 1. */
static QcValue *
squeeze(PdImport *self, QcValue *x, const char *unused)
{
  const PdOp *next = pd_import_next_op(self);
  gboolean is_output = pd_op_is(next, "fetch") || pd_op_is(next, "scale");
  gsize n_listed, count = 0;
  const gint64 *listed = pd_op_get_ints(self->op, "axes", &n_listed);
  gint64 axes[QC_MAX_RANK];

  for (int axis = 0; axis < x->shape.rank; axis++) {
    gboolean is_listed = FALSE;
    for (gsize i = 0; i < n_listed; i++)
      is_listed |= resolve_axis(x, listed[i]) == axis;
    gboolean is_one = x->shape.dims[axis] == 1, is_dynamic = x->shape.dims[axis] == QC_DYNAMIC;
    if ((is_one && (is_listed || n_listed == 0)) || (is_dynamic && is_listed && !is_output))
      axes[count++] = axis;
  }
  if (count == 1 && without_added_axis(x, axes[0]))
    return without_added_axis(x, axes[0]);
  return count ? pd_import_apply(self, "Squeeze", x, pd_import_ints(self, axes, count)) : x;
}

/* Each axis counts in the shape that the ones before it have made. */
static QcValue *
unsqueeze(PdImport *self, QcValue *x, const char *unused)
{
  gsize count;
  const gint64 *axes = pd_op_get_ints(self->op, "axes", &count);

  if (count == 0)
    return pd_import_fail(self, "its axes must be an attribute, not a tensor");
  for (gsize i = 0; i < count && !self->error; i++)
    x = pd_import_apply(self, "Unsqueeze", x, pd_import_ints(self, &axes[i], 1));
  return x;
}

static QcValue *
transpose(PdImport *self, QcValue *x, const char *unused)
{
  gsize rank;
  const gint64 *order = pd_op_get_ints(self->op, "axis", &rank);

  return pd_import_transpose(self, x, order, rank);
}

static QcValue *
shuffle_channels(PdImport *self, QcValue *x, const char *attribute)
{
  gint64 groups = pd_op_get_int(self->op, attribute, 1), *dims = x->shape.dims;

  if (x->shape.rank != 4 || groups < 1 || dims[1] < 1 || dims[1] % groups ||
      g_str_equal(pd_op_get_string(self->op, "data_format", ""), "NHWC"))
    return pd_import_fail(self, "its input must be NCHW, with channels that the groups divide");

  gboolean is_sized = dims[2] > 0 && dims[3] > 0;
  gint64 sizes[] = {0, groups, dims[1] / groups, is_sized ? dims[2] : -1, dims[3]};
  QcValue *split = reshape_to(self, x, sizes, is_sized ? 5 : 4);
  QcValue *mixed = pd_import_transpose(self, split, (gint64[]){0, 2, 1, 3, 4}, is_sized ? 5 : 4);
  return is_sized
             ? reshape_to(self, mixed, (gint64[]){0, dims[1], dims[2], dims[3]}, 4)
             : pd_import_apply(self, "Reshape", mixed, pd_import_apply(self, "Shape", x, NULL));
}

static QcValue *
shuffle_pixels(PdImport *self, QcValue *x, const char *op)
{
  QcNode *node = pd_import_start(self, op, x, NULL, NULL);

  if (g_str_equal(pd_op_get_string(self->op, "data_format", ""), "NHWC"))
    return pd_import_fail(self, "its input must have the channels first");
  qc_node_set_int(node, "blocksize", pd_op_get_int(self->op, "upscale_factor", 1));
  qc_node_set_string(node, "mode", "CRD");
  return pd_import_finish(self, node);
}

static gint64
get_axis(PdImport *self)
{
  if (pd_import_input(self, "AxisTensor", 0) || pd_import_input(self, "SectionsTensorList", 0))
    pd_import_fail(self, "its axis and sections must be attributes, not tensors");
  return pd_op_get_int(self->op, "axis", 0);
}

static QcValue *
concat(PdImport *self, QcValue *x, const char *unused)
{
  QcNode *node = pd_import_start(self, "Concat", x, NULL, NULL);

  for (guint i = 1; (x = pd_import_input(self, "X", i)); i++)
    qc_node_set_input(node, i, x);
  qc_node_set_int(node, "axis", get_axis(self));
  return pd_import_finish(self, node);
}

static QcValue *
stack(PdImport *self, QcValue *x, const char *unused)
{
  gint64 axis = pd_op_get_int(self->op, "axis", 0);
  QcNode *node = pd_import_start(self, "Concat", NULL, NULL, NULL);

  for (guint i = 0; (x = pd_import_input(self, "X", i)); i++)
    qc_node_set_input(node, i,
                      pd_import_apply(self, "Unsqueeze", x, pd_import_ints(self, &axis, 1)));
  qc_node_set_int(node, "axis", axis);
  return pd_import_finish(self, node);
}

static QcValue *
split(PdImport *self, QcValue *x, const char *unused)
{
  int axis = resolve_axis(x, get_axis(self));
  gsize count;
  const gint64 *stated = pd_op_get_ints(self->op, "sections", &count);
  g_autofree gint64 *sections = g_memdup2(stated, count * sizeof *stated);
  guint64 rest = axis < 0 ? 0 : x->shape.dims[axis];

  if (axis < 0)
    return pd_import_fail(self, "its axis does not fit its input");
  for (gsize i = 0; i < count; i++)
    rest -= MAX(sections[i], 0);
  for (gsize i = 0; i < count; i++)
    sections[i] = sections[i] < 0 ? (gint64)rest : sections[i];

  QcNode *node =
      pd_import_start(self, "Split", x, count ? pd_import_ints(self, sections, count) : NULL, NULL);
  const char *name;
  qc_node_set_int(node, "axis", axis);
  for (guint i = 1; (name = pd_slot_get(self->op->outputs, "Out", i)); i++) {
    qc_node_set_output(node, i, qc_graph_add_value(self->graph, NULL));
    pd_import_bind(self, name, node->outputs[i]);
  }
  return pd_import_finish(self, node);
}

static QcValue *
slice(PdImport *self, QcValue *x, const char *unused)
{
  QcValue *starts = find_sizes(self, "StartsTensorList", "StartsTensor", "starts");
  QcValue *ends = find_sizes(self, "EndsTensorList", "EndsTensor", "ends");
  QcNode *node = pd_import_start(self, "Slice", x, starts, ends);
  gsize n_dropped;

  qc_node_set_input(node, 3, attribute_ints(self, "axes"));
  if (pd_op_is(self->op, "strided_slice"))
    qc_node_set_input(node, 4, find_sizes(self, "StridesTensorList", "StridesTensor", "strides"));

  /* Before Paddle had scalars, the last axis stayed. Either form serves as a size. */
  const gint64 *dropped = pd_op_get_ints(self->op, "decrease_axis", &n_dropped);
  QcValue *result = pd_import_finish(self, node);
  if (n_dropped > 0 && n_dropped == (gsize)x->shape.rank && !self->program->is_pir)
    n_dropped--;
  return n_dropped
             ? pd_import_apply(self, "Squeeze", result, pd_import_ints(self, dropped, n_dropped))
             : result;
}

static void
append_slice(PdImport *self, QcNode *concat, QcValue *x, gint64 axis, gint64 start, gint64 end)
{
  QcNode *node = pd_import_start(self, "Slice", x, pd_import_ints(self, &start, 1),
                                 pd_import_ints(self, &end, 1));

  qc_node_set_input(node, 3, pd_import_ints(self, &axis, 1));
  qc_node_set_input(concat, concat->n_inputs, pd_import_finish(self, node));
}

/* x[:, a:b] = y, which is how ReXNet adds a narrower shortcut. */
static QcValue *
replace_slice(PdImport *self, QcValue *x, const char *unused)
{
  QcValue *part = pd_import_require(self, "ValueTensor");
  gsize n_axes;
  const gint64 *axes = pd_op_get_ints(self->op, "axes", &n_axes);
  int axis = n_axes == 1 ? resolve_axis(x, *axes) : -1;
  gint64 start = pd_op_get_int(self->op, "starts", -1), end = pd_op_get_int(self->op, "ends", -1);

  if (!part || axis < 0 || start < 0 || end < start || pd_op_get_int(self->op, "steps", 1) != 1 ||
      g_tree_nnodes(self->op->inputs) != 2 || part->shape.rank != x->shape.rank ||
      part->shape.dims[axis] != MIN(end, x->shape.dims[axis]) - start)
    return pd_import_fail(self, "it must replace a fixed range of one axis by a tensor as large");

  QcNode *node = pd_import_start(self, "Concat", NULL, NULL, NULL);
  if (start > 0)
    append_slice(self, node, x, axis, 0, start);
  qc_node_set_input(node, node->n_inputs, part);
  if (end < x->shape.dims[axis])
    append_slice(self, node, x, axis, end, x->shape.dims[axis]);
  qc_node_set_int(node, "axis", axis);
  return pd_import_finish(self, node);
}

static QcValue *
pad(PdImport *self, QcValue *x, const char *unused)
{
  const char *mode = pd_op_get_string(self->op, "mode", "constant");
  gboolean is_3d = pd_op_is(self->op, "pad3d");
  gsize count;
  const gint64 *pads = pd_op_get_ints(self->op, "paddings", &count);
  int rank = is_3d ? 5 : 4;
  gint64 all[10] = {0};

  if (count != 2 * (gsize)(rank - 2) ||
      g_str_has_suffix(pd_op_get_string(self->op, "data_format", ""), "C"))
    return pd_import_fail(self, "it must have the channels first, and paddings as an attribute");
  /* Paddle 2 pads an image as a volume of depth 1. */
  QcValue *image = is_3d && !pads[4] && !pads[5] ? without_added_axis(x, 2) : NULL;
  if (image)
    rank--;
  for (gint64 pair = 0; pair < rank - 2; pair++) {
    /* pad3d lists the innermost axis first. */
    gint64 axis = is_3d ? rank - 1 - pair : 2 + pair;
    all[axis] = pads[2 * pair];
    all[rank + axis] = pads[2 * pair + 1];
  }

  float value = pd_op_get_float(self->op, is_3d ? "value" : "pad_value", 0);
  QcNode *node =
      pd_import_start(self, "Pad", image ? image : x, pd_import_ints(self, all, 2 * rank),
                      pd_import_scalar(self, value));
  qc_node_set_string(node, "mode", g_str_equal(mode, "replicate") ? "edge" : mode);
  x = pd_import_finish(self, node);
  return image ? pd_import_apply(self, "Unsqueeze", x, pd_import_ints(self, &(gint64){2}, 1)) : x;
}

static QcDType
get_dtype(const PdImport *self, const char *attribute)
{
  QcDType dtype = pd_dtype_from_code(pd_op_get_int(self->op, attribute, -1));

  return dtype == QC_DTYPE_INT32 ? QC_DTYPE_INT64 : dtype;
}

static QcValue *
cast(PdImport *self, QcValue *x, const char *unused)
{
  return pd_import_cast(self, x, get_dtype(self, "out_dtype"));
}

static QcValue *
measure(PdImport *self, QcValue *x, const char *unused)
{
  return pd_import_apply(self, "Shape", x, NULL);
}

static QcValue *
fill(PdImport *self, QcValue *none, const char *unused)
{
  const char *text = pd_op_get_string(self->op, "str_value", "");
  double number = *text ? g_ascii_strtod(text, NULL) : pd_op_get_float(self->op, "value", 0);
  QcDType dtype = get_dtype(self, "dtype");
  QcValue *value = pd_import_input(self, "ValueTensor", 0);

  if (!value && dtype == QC_DTYPE_INT64 && ABS(number) < 1e18)
    value = pd_import_constant(self, dtype, &(QcShape){0}, &(gint64){number});
  else if (!value)
    value = pd_import_scalar(self, (float)number);
  value = pd_import_cast(self, value, dtype);
  return pd_import_apply(self, "Expand", value,
                         find_sizes(self, "ShapeTensorList", "ShapeTensor", "shape"));
}

const PdImportRule pd_shape_imports[] = {
    {"cast", "X", "Out", cast, NULL},
    {"channel_shuffle", "X", "Out", shuffle_channels, "groups"},
    {"concat", "X", "Out", concat, NULL},
    {"fill_constant", NULL, "Out", fill, NULL},
    {"flatten", "X", "Out", flatten, NULL},
    {"flatten2", "X", "Out", flatten, NULL},
    {"flatten_contiguous_range", "X", "Out", flatten_range, NULL},
    {"pad2d", "X", "Out", pad, NULL},
    {"pad3d", "X", "Out", pad, NULL},
    {"pixel_shuffle", "X", "Out", shuffle_pixels, "DepthToSpace"},
    {"reshape", "X", "Out", reshape, NULL},
    {"reshape2", "X", "Out", reshape, NULL},
    {"set_value", "Input", "Out", replace_slice, NULL},
    {"shape", "Input", "Out", measure, NULL},
    {"shuffle_channel", "X", "Out", shuffle_channels, "group"},
    {"slice", "Input", "Out", slice, NULL},
    {"split", "X", "Out", split, NULL},
    {"squeeze", "X", "Out", squeeze, NULL},
    {"squeeze2", "X", "Out", squeeze, NULL},
    {"stack", "X", "Y", stack, NULL},
    {"strided_slice", "Input", "Out", slice, NULL},
    {"transpose", "X", "Out", transpose, NULL},
    {"transpose2", "X", "Out", transpose, NULL},
    {"unsqueeze", "X", "Out", unsqueeze, NULL},
    {"unsqueeze2", "X", "Out", unsqueeze, NULL},
    {0},
};
