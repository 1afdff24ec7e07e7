/* Conv and ConvTranspose, as products with a matrix of patches that has a row for each channel and
 * tap. A volume is taken a slice at a time, which keeps that matrix small. */
#include "graph/ops/qc-geometry.h"

static gboolean
is_transposed(const QcNode *node)
{
  return node->op->kind == QC_OP_CONV_TRANSPOSE;
}

static gint64
times(gint64 size, gint64 factor)
{
  return size < 0 ? QC_DYNAMIC : size * factor;
}

gboolean
qc_conv_infer_shape(QcNode *node, guint bias, GError **error)
{
  const QcShape *weights = &node->inputs[1]->shape;
  QcShape input = node->inputs[0]->shape;
  gint64 groups = qc_node_get_int(node, "group", 1);
  QcGeometry geometry;

  if (!qc_check_rank(node, 1, 3, 2 + QC_SPATIAL_AXES, error))
    return FALSE;
  if (weights->rank < 0)
    return TRUE;
  if (input.rank < 0)
    input = qc_shape_dynamic(weights->rank);
  if (groups < 1 || groups > QC_MAX_SIZE || (weights->dims[0] > 0 && weights->dims[0] % groups))
    return qc_invalid(error, "its channels cannot form %" G_GINT64_FORMAT " groups", groups);

  gint64 leading = weights->dims[0], grouped = times(weights->dims[1], groups);
  gint64 channels = is_transposed(node) ? grouped : leading;
  if (input.rank != weights->rank || qc_shape_count(weights) == 0 ||
      !qc_sizes_agree(input.dims[1], is_transposed(node) ? leading : grouped))
    return qc_fail_shapes(node, 0, 1, error);
  if (!qc_check_vector(node, bias, channels, error) ||
      !qc_geometry_resolve(&geometry, node, &input, weights, error))
    return FALSE;
  node->outputs[0]->shape = qc_geometry_output_shape(&geometry, &input, channels);
  return TRUE;
}

static gboolean
infer_conv(QcNode *node, GError **error)
{
  return qc_check_floats(node, error) && qc_conv_infer_shape(node, 2, error);
}

/* One group of one sample. The geometry is a Conv's: for ConvTranspose, its output is the input. */
typedef struct {
  QcGeometry geometry;
  gint64 n_filters, n_channels; /* in the geometry's output, and in its input */
  const float *weights;
  float *patches, *slice;
} Group;

/* The window for one place along the depth of the output. */
static QcGeometry
slice_geometry(const QcGeometry *whole, gint64 depth)
{
  QcGeometry slice = *whole;

  slice.axes[0].pad_begin -= depth * slice.axes[0].stride;
  slice.output_size /= slice.axes[0].output;
  slice.axes[0].output = 1;
  return slice;
}

static void
convolve_slice(const Group *group, gint64 depth, const float *x, float *y)
{
  QcGeometry slice = slice_geometry(&group->geometry, depth);
  gint64 n_rows = group->n_channels * slice.kernel_size, width = slice.output_size;

  memset(group->patches, 0, n_rows * width * sizeof(float));
  for (gint64 row = 0; row < n_rows; row++)
    qc_geometry_apply_tap(&slice, row % slice.kernel_size, QC_TAP_COPY,
                          group->patches + row * width,
                          x + row / slice.kernel_size * slice.input_size);
  qc_multiply_matrices(group->slice, group->weights, group->patches, FALSE, group->n_filters,
                       n_rows, width);
  for (gint64 filter = 0; filter < group->n_filters; filter++)
    for (gint64 i = 0; i < width; i++)
      y[filter * group->geometry.output_size + depth * width + i] +=
          group->slice[filter * width + i];
}

static void
spread_slice(const Group *group, gint64 depth, const float *x, float *y)
{
  QcGeometry slice = slice_geometry(&group->geometry, depth);
  gint64 n_rows = group->n_channels * slice.kernel_size, width = slice.output_size;

  for (gint64 filter = 0; filter < group->n_filters; filter++)
    memcpy(group->slice + filter * width, x + filter * group->geometry.output_size + depth * width,
           width * sizeof(float));
  qc_multiply_matrices(group->patches, group->weights, group->slice, FALSE, n_rows,
                       group->n_filters, width);
  for (gint64 row = 0; row < n_rows; row++)
    qc_geometry_apply_tap(&slice, row % slice.kernel_size, QC_TAP_SPREAD,
                          y + row / slice.kernel_size * slice.input_size,
                          group->patches + row * width);
}

static void
swap_ends(QcGeometry *geometry)
{
  QcGeometry given = *geometry;

  geometry->input_size = given.output_size;
  geometry->output_size = given.input_size;
  for (int i = 0; i < QC_SPATIAL_AXES; i++) {
    geometry->axes[i].input = given.axes[i].output;
    geometry->axes[i].output = given.axes[i].input;
  }
}

static gboolean
run_conv(const QcNode *node, const QcArray *inputs, const QcArray *outputs, GError **error)
{
  const QcArray *bias = qc_optional_input(node, inputs, 2);
  gint64 n_groups = qc_node_get_int(node, "group", 1);
  Group group = {.n_filters = inputs[1].shape.dims[0] / n_groups,
                 .n_channels = inputs[1].shape.dims[1]};
  QcSpan from = qc_shape_span(&inputs->shape, 1, 2), to = qc_shape_span(&outputs->shape, 1, 2);

  if (!qc_geometry_resolve(&group.geometry, node, &inputs[0].shape, &inputs[1].shape, error))
    return FALSE;
  if (is_transposed(node))
    swap_ends(&group.geometry);

  gint64 n_rows = group.n_channels * group.geometry.kernel_size;
  QcShape room = {2, {n_rows + group.n_filters, slice_geometry(&group.geometry, 0).output_size}};
  g_autofree float *matrices = qc_scratch_new(float, qc_shape_count(&room), error);
  g_autofree float *transposed =
      matrices ? qc_scratch_new(float, n_rows *group.n_filters, error) : NULL;
  if (!transposed)
    return FALSE;
  group.patches = matrices;
  group.slice = matrices + n_rows * room.dims[1];

  for (gint64 plane = 0; plane < to.outer * to.size; plane++)
    qc_fill(qc_array_at(outputs, plane * to.inner),
            bias ? qc_array_at(bias, plane % to.size) : &(float){0}, sizeof(float), to.inner);
  for (gint64 i = 0; i < to.outer * n_groups; i++) {
    const float *x = qc_array_at(inputs, i * (from.size / n_groups) * from.inner);
    float *y = qc_array_at(outputs, i * (to.size / n_groups) * to.inner);
    QcArray weights = {QC_DTYPE_FLOAT32,
                       {2, {group.n_filters, n_rows}},
                       qc_array_at(&inputs[1], i % n_groups * group.n_filters * n_rows)};

    if (is_transposed(node))
      qc_array_transpose(&(QcArray){QC_DTYPE_FLOAT32, .data = transposed}, &weights,
                         (const int[]){1, 0});
    group.weights = is_transposed(node) ? transposed : weights.data;
    for (gint64 depth = 0; depth < group.geometry.axes[0].output; depth++) {
      if (is_transposed(node))
        spread_slice(&group, depth, x, y);
      else
        convolve_slice(&group, depth, x, y);
    }
  }
  return TRUE;
}

static void
layout_conv(const QcNode *node)
{
  qc_layout_channels_first(node);
  qc_value_label(node->inputs[1], is_transposed(node) ? "IO*" : "OI*");
  qc_value_label(qc_node_input(node, 2), "O");
}

const QcOp qc_conv_ops[] = {
    {"Conv", QC_OP_CONV, infer_conv, run_conv, QC_INPUTS(2, 3), .any_rank = TRUE,
     .link = qc_link_samples, .layout = layout_conv},
    {"ConvTranspose", QC_OP_CONV_TRANSPOSE, infer_conv, run_conv, QC_INPUTS(2, 3), .any_rank = TRUE,
     .link = qc_link_samples, .layout = layout_conv},
    {0},
};
