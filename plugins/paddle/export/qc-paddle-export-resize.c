/* Resize. ONNX spaces its samples by the scale, Paddle-Lite by the ratio of the sizes, and Paddle
 * by whichever it is given. A node is written only where all three take the same samples. */
#include "qc-paddle-export.h"

#include <math.h>

#define HEIGHT_AXIS 2
#define POSITION_TOLERANCE 1e-3

/* Where Paddle can sample. */
typedef enum {
  GRID_ASYMMETRIC,
  GRID_HALF_PIXEL,
  GRID_ALIGN_CORNERS,
  GRID_NONE,
} Grid;

static gboolean
is_nearest(const QcNode *node)
{
  return g_str_equal(qc_node_get_string(node, "mode", "nearest"), "nearest");
}

/* The scales of the height and the width, or NULL if the node has sizes. */
static const float *
get_scales(const QcNode *node)
{
  const QcValue *scales = qc_node_input(node, 2);
  gsize count;

  if (!qc_value_floats(scales) || qc_shape_count(&scales->shape) != 4 ||
      qc_node_get_ints(node, "axes", &count))
    return NULL;
  return qc_value_floats(scales) + HEIGHT_AXIS;
}

static gboolean
are_whole(const float *scales)
{
  return scales && scales[0] == floorf(scales[0]) && scales[1] == floorf(scales[1]);
}

/* The grid that the node's attributes describe. */
static Grid
read_grid(const QcNode *node)
{
  const char *name = qc_node_get_string(node, "coordinate_transformation_mode", "half_pixel");
  const char *rounding = qc_node_get_string(node, "nearest_mode", "round_prefer_floor");
  gboolean nearest = is_nearest(node);

  if (g_str_equal(name, "align_corners"))
    return !nearest || g_str_equal(rounding, "round_prefer_ceil") ? GRID_ALIGN_CORNERS : GRID_NONE;
  if (g_str_equal(name, "asymmetric"))
    return !nearest || g_str_equal(rounding, "floor") ? GRID_ASYMMETRIC : GRID_NONE;
  if (!g_str_has_suffix(name, "half_pixel"))
    return GRID_NONE;
  if (!nearest)
    return GRID_HALF_PIXEL;
  /* With a whole scale, the nearest centre is the pixel that flooring picks. */
  return g_str_has_prefix(rounding, "round") && are_whole(get_scales(node)) ? GRID_ASYMMETRIC
                                                                            : GRID_NONE;
}

/* Paddle's arithmetic, in float32, since the nearest pixel depends on how it rounds. */
static float
find_position(Grid grid, gboolean nearest, gint64 input, gint64 output, gint64 index)
{
  int corners = grid == GRID_ALIGN_CORNERS;
  float ratio = output > 1 ? (float)(input - corners) / (float)(output - corners) : 0;
  float position = ratio * (float)index;

  if (nearest)
    position = (float)floor(corners ? position + 0.5 : position);
  else if (grid == GRID_HALF_PIXEL)
    position = (float)(ratio * ((double)index + 0.5) - 0.5);
  return CLAMP(position, 0, (float)(input - 1));
}

static gboolean
samples_alike(const QcNode *node, Grid grid, int axis)
{
  gint64 input = node->inputs[0]->shape.dims[axis], output = node->outputs[0]->shape.dims[axis];
  g_autofree QcResizeTap *taps = g_try_new(QcResizeTap, output);

  if (!taps || !qc_node_get_resize_taps(node, axis, taps))
    return FALSE;
  /* For a lone half-pixel sample, the Arm kernel takes the middle and the others the first pixel.
   */
  if (grid == GRID_HALF_PIXEL && output == 1 && input > 1)
    return FALSE;
  for (gint64 i = 0; i < output; i++) {
    double wanted = taps[i].low + (double)taps[i].weight;
    if (fabs(find_position(grid, is_nearest(node), input, output, i) - wanted) > POSITION_TOLERANCE)
      return FALSE;
  }
  return TRUE;
}

static gboolean
fits_static_sizes(const QcNode *node, Grid grid)
{
  return grid != GRID_NONE && samples_alike(node, grid, HEIGHT_AXIS) &&
         samples_alike(node, grid, HEIGHT_AXIS + 1);
}

static Grid
search_grid(const QcNode *node)
{
  Grid grid = GRID_ASYMMETRIC;

  if (fits_static_sizes(node, read_grid(node)))
    return read_grid(node);
  while (grid != GRID_NONE && !fits_static_sizes(node, grid))
    grid++;
  return grid;
}

static gboolean
scales_equal_size_ratios(const QcNode *node, const float *scales)
{
  const gint64 *input = node->inputs[0]->shape.dims + HEIGHT_AXIS;
  const gint64 *output = node->outputs[0]->shape.dims + HEIGHT_AXIS;

  return 1 / scales[0] == (float)input[0] / (float)output[0] &&
         1 / scales[1] == (float)input[1] / (float)output[1];
}

static const char *
check_dynamic_sizes(const PdExport *self, const QcNode *node, Grid grid)
{
  const gint64 *output = node->outputs[0]->shape.dims + HEIGHT_AXIS;
  const float *scales = get_scales(node);

  if (!scales && (output[0] < 0 || output[1] < 0))
    return " to a size that is computed";
  if (grid == GRID_NONE || qc_node_get_int(node, "antialias", 0) ||
      g_str_equal(qc_node_get_string(node, "mode", ""), "cubic"))
    return " in this mode";
  if (grid == GRID_HALF_PIXEL && (output[0] == 1 || output[1] == 1))
    return " to a size of 1";
  if (scales && !are_whole(scales) && grid != GRID_ALIGN_CORNERS &&
      self->dialect == PD_DIALECT_LITE)
    return " by a fraction, on a dynamic size";
  return NULL;
}

static const char *
resize(PdExport *self, const QcNode *node, const char *unused)
{
  const QcShape *from = &node->inputs[0]->shape, *to = &node->outputs[0]->shape;
  const float *scales = get_scales(node);

  if (from->rank != 4 || from->dims[1] != to->dims[1] ||
      (from->dims[0] > 0 && to->dims[0] > 0 && from->dims[0] != to->dims[0]) ||
      (scales && scales[-HEIGHT_AXIS] != 1))
    return PD_NOT_AN_IMAGE;

  gboolean is_static = from->dims[2] > 0 && from->dims[3] > 0 && to->dims[2] > 0 && to->dims[3] > 0;
  Grid grid = is_static ? search_grid(node) : read_grid(node);
  const char *lack = is_static ? NULL : check_dynamic_sizes(self, node, grid);
  if (lack)
    return lack;
  if (grid == GRID_NONE)
    return " in this mode, or at positions that Paddle does not sample";
  if (is_static && scales && !scales_equal_size_ratios(node, scales))
    scales = NULL;

  PdOp *op = pd_export_simple(self, is_nearest(node) ? "nearest_interp_v2" : "bilinear_interp_v2");
  pd_op_set(op, "scale", PD_FLOATS, scales, scales ? 2 : 0);
  pd_op_set_int(op, "out_h", scales ? -1 : to->dims[2]);
  pd_op_set_int(op, "out_w", scales ? -1 : to->dims[3]);
  pd_op_set_string(op, "interp_method", is_nearest(node) ? "nearest" : "bilinear");
  pd_op_set_string(op, "data_layout", "NCHW");
  pd_op_set_bool(op, "align_corners", grid == GRID_ALIGN_CORNERS);
  pd_op_set_int(op, "align_mode", grid != GRID_HALF_PIXEL);
  return NULL;
}

const PdExportRule pd_resize_exports[] = {
    {"Resize", resize, NULL},
    {0},
};
