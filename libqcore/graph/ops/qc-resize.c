/* Resize, and Upsample, which it replaced. */
#include "graph/ops/qc-resize.h"

#include <math.h>

enum {
  ROI = 1,
  SCALES,
  SIZES,
};

enum {
  STRETCH,
  NOT_LARGER,
  NOT_SMALLER,
};

#define GRID "coordinate_transformation_mode"

static const char *const filter_names[] = {"nearest", "linear", "cubic", NULL};
static const char *const grid_names[] = {
    "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
    "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize", NULL};
static const char *const rounding_names[] = {"round_prefer_floor", "round_prefer_ceil", "floor",
                                             "ceil", NULL};
static const char *const policy_names[] = {"stretch", "not_larger", "not_smaller", NULL};

/* FALSE when the numbers are not known. The input's length has been checked. */
static gboolean
read_floats(const QcNode *node, guint index, float *values)
{
  const QcTensor *tensor = qc_value_elements(qc_node_input(node, index));

  if (tensor)
    qc_convert(values, QC_DTYPE_FLOAT32, qc_tensor_array(tensor).data, qc_tensor_get_dtype(tensor),
               qc_shape_count(qc_tensor_shape(tensor)));
  return tensor != NULL;
}

static gboolean
read_scales(const QcNode *node, const QcInts *axes, QcResize *resize, GError **error)
{
  float scales[QC_MAX_RANK] = {0};

  if (!qc_check_vector(node, SCALES, axes->count, error))
    return FALSE;
  gboolean known = read_floats(node, SCALES, scales);
  for (int i = 0; i < axes->count; i++) {
    QcResizeAxis *axis = &resize->axes[axes->items[i]];
    if (known && !(scales[i] > 0 && scales[i] * MAX(axis->input, 1) < 0x1p31f))
      return qc_invalid(error, "a scale is out of range");
    axis->scale = scales[i];
    if (scales[i] != 1)
      axis->output = known && axis->input >= 0 ? (gint64)(scales[i] * axis->input) : QC_DYNAMIC;
  }
  return TRUE;
}

static void
keep_aspect_ratio(const QcInts *axes, int policy, QcResize *resize)
{
  float scale = resize->axes[axes->items[0]].scale;

  for (int i = 1; i < axes->count; i++) {
    float other = resize->axes[axes->items[i]].scale;
    scale =
        policy == NOT_LARGER || scale == 0 || other == 0 ? MIN(scale, other) : MAX(scale, other);
  }
  for (int i = 0; i < axes->count; i++) {
    QcResizeAxis *axis = &resize->axes[axes->items[i]];
    axis->scale = scale;
    axis->output = scale > 0 ? (gint64)roundf(scale * axis->input) : QC_DYNAMIC;
  }
}

static gboolean
read_sizes(const QcNode *node, const QcInts *axes, QcResize *resize, GError **error)
{
  QcInts sizes;
  int policy;

  if (!qc_check_vector(node, SIZES, axes->count, error) ||
      !qc_node_read_ints(node, SIZES, &sizes, error) ||
      !qc_node_read_choice(node, "keep_aspect_ratio_policy", policy_names, &policy, error))
    return FALSE;
  for (int i = 0; i < axes->count; i++) {
    QcResizeAxis *axis = &resize->axes[axes->items[i]];
    gint64 size = sizes.items[i];

    if (!qc_is_unknown(size) && (size < 1 || size > QC_MAX_SIZE || axis->input == 0))
      return qc_invalid(error, "it cannot resize to %" G_GINT64_FORMAT, size);
    axis->output = MAX(size, QC_DYNAMIC);
    if (size != qc_value_size(node->inputs[0], axes->items[i]))
      axis->scale = size > 0 && axis->input > 0 ? (float)size / axis->input : 0;
  }
  if (policy != STRETCH && axes->count > 0)
    keep_aspect_ratio(axes, policy, resize);
  return TRUE;
}

static gboolean
read_crop(const QcNode *node, const QcInts *axes, QcResize *resize, GError **error)
{
  float bounds[2 * QC_MAX_RANK] = {0};

  if (resize->grid != QC_GRID_CROP || !qc_node_input(node, ROI))
    return TRUE;
  if (!qc_check_vector(node, ROI, 2 * axes->count, error))
    return FALSE;
  /* The node must wait for a region that depends on the data, as it does for such sizes. */
  resize->waits_for_region = !read_floats(node, ROI, bounds);
  for (int i = 0; i < axes->count; i++) {
    resize->axes[axes->items[i]].crop_start = bounds[i];
    resize->axes[axes->items[i]].crop_end = bounds[axes->count + i];
  }
  return TRUE;
}

static gboolean
read_resize(const QcNode *node, const QcShape *input, QcResize *resize, GError **error)
{
  QcInts axes;

  *resize = (QcResize){
      .antialias = qc_node_get_int(node, "antialias", 0) != 0,
      .exclude_outside = qc_node_get_int(node, "exclude_outside", 0) != 0,
      .cubic_coefficient = qc_node_get_float(node, "cubic_coeff_a", -0.75f),
      .outside_value = qc_node_get_float(node, "extrapolation_value", 0),
  };
  for (int axis = 0; axis < input->rank; axis++)
    resize->axes[axis] = (QcResizeAxis){input->dims[axis], input->dims[axis], 1, 0, 1};
  if (!qc_node_read_choice(node, "mode", filter_names, &resize->filter, error) ||
      !qc_node_read_choice(node, GRID, grid_names, &resize->grid, error) ||
      !qc_node_read_choice(node, "nearest_mode", rounding_names, &resize->rounding, error) ||
      !qc_node_read_axes(node, G_MAXUINT, input->rank, &axes, error))
    return FALSE;
  if (!qc_node_input(node, SCALES) == !qc_node_input(node, SIZES))
    return qc_invalid(error, "it needs either scales or sizes");
  qc_ints_default_to_range(&axes, input->rank);
  if (!read_crop(node, &axes, resize, error))
    return FALSE;
  if (qc_node_input(node, SIZES))
    return read_sizes(node, &axes, resize, error);
  return read_scales(node, &axes, resize, error);
}

static gboolean
infer_resize(QcNode *node, GError **error)
{
  QcShape shape = node->inputs[0]->shape;
  QcResize resize;

  if (!read_resize(node, &shape, &resize, error))
    return FALSE;
  for (int axis = 0; axis < shape.rank; axis++)
    shape.dims[axis] = resize.waits_for_region ? QC_DYNAMIC : resize.axes[axis].output;
  node->outputs[0]->shape = shape;
  return TRUE;
}

static gboolean
run_resize(const QcNode *node, const QcArray *inputs, const QcArray *outputs, GError **error)
{
  QcResize resize;

  return read_resize(node, &inputs->shape, &resize, error) &&
         qc_resize_run(&resize, inputs, outputs, error);
}

gboolean
qc_node_get_resize_taps(const QcNode *node, int axis, QcResizeTap *taps)
{
  QcResize resize;

  return read_resize(node, &node->inputs[0]->shape, &resize, NULL) &&
         qc_resize_get_taps(&resize, axis, taps);
}

static QcAxisLink
link_resize(const QcNode *node, guint input, int axis)
{
  QcResize resize;

  if (input > 0 || !read_resize(node, &node->inputs[0]->shape, &resize, NULL))
    return QC_NO_LINK;
  return (QcAxisLink){axis, !qc_resize_keeps_axis(&resize, axis)};
}

/* Before opset 11 there was one grid, and the nearest element was rounded up only when shrinking.
 */
static void
upgrade_from_scales_only(QcGraph *graph, QcNode *node)
{
  const QcAttribute *listed = qc_node_get_attribute(node, "scales", QC_ATTRIBUTE_FLOATS);
  gboolean shrinks = FALSE;

  if (listed)
    qc_node_feed_floats(graph, node, 1, "scales", listed->data, listed->count);
  qc_node_remove_attribute(node, "scales");

  QcValue *scales = qc_node_input(node, 1);
  const float *factors = qc_value_floats(scales);
  for (gint64 i = 0; factors && i < qc_shape_count(&scales->shape); i++)
    shrinks |= factors[i] < 1;
  qc_node_set_input(node, SCALES, scales);
  qc_node_set_input(node, ROI, NULL);
  node->op = qc_op_find("Resize");
  if (strcmp(qc_node_get_string(node, "mode", ""), "bilinear") == 0)
    qc_node_set_string(node, "mode", "linear");
  qc_node_set_string(node, GRID, "asymmetric");
  qc_node_set_string(node, "nearest_mode", shrinks ? "ceil" : "floor");
  node->opset = 11;
}

static gboolean
upgrade_resize(QcGraph *graph, QcNode *node, int opset, GError **error)
{
  if (node->opset < 11 || qc_node_is(node, "Upsample"))
    upgrade_from_scales_only(graph, node);

  const char *grid = qc_node_get_string(node, GRID, "");
  for (guint i = ROI; i < node->n_inputs; i++)
    if (node->inputs[i] && (qc_shape_count(&node->inputs[i]->shape) == 0 ||
                            (i == ROI && strcmp(grid, grid_names[QC_GRID_CROP]) != 0)))
      qc_node_set_input(node, i, NULL);
  /* Opset 13 dropped this grid, which is half a pixel on from the usual one. */
  if (strcmp(grid, grid_names[QC_GRID_TF_HALF_PIXEL]) == 0 &&
      strcmp(qc_node_get_string(node, "mode", "nearest"), "nearest") == 0 &&
      strcmp(qc_node_get_string(node, "nearest_mode", ""), "floor") == 0) {
    qc_node_set_string(node, GRID, "half_pixel");
    qc_node_set_string(node, "nearest_mode", "round_prefer_ceil");
  }
  return TRUE;
}

const QcOp qc_resize_ops[] = {
    {"Resize", QC_OP_RESIZE, infer_resize, run_resize, QC_INPUTS(1, 4), .size_input = SIZES,
     .upgrade = upgrade_resize, .link = link_resize},
    {"Upsample", QC_INPUTS(1, 2), .upgrade = upgrade_resize},
    {0},
};
