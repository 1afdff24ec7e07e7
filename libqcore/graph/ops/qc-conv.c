/* Conv and ConvTranspose. Both pair a dense plane with a strided one through the same taps: Conv
 * gathers from the strided plane, and ConvTranspose scatters into it. */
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

static QC_MULTIVERSION(void, accumulate,
                       (float *to, gint64 to_stride, const float *from, gint64 from_stride,
                        float weight, gint64 count),
                       (to, to_stride, from, from_stride, weight, count))
{
  for (gint64 i = 0; i < count; i++)
    to[i * to_stride] += weight * from[i * from_stride];
}

/* Adds what one weight, at `tap` in the kernel, carries from a channel to another. */
static void
apply_tap(const QcGeometry *geometry, gboolean transposed, gint64 tap, float weight, const float *x,
          float *y)
{
  const QcWindowAxis *axes = geometry->axes;
  gint64 dense[QC_SPATIAL_AXES], strided[QC_SPATIAL_AXES], origin[QC_SPATIAL_AXES];
  QcIndexRange range[QC_SPATIAL_AXES];

  for (int i = QC_SPATIAL_AXES - 1; i >= 0; tap /= axes[i--].kernel) {
    dense[i] = transposed ? axes[i].input : axes[i].output;
    strided[i] = transposed ? axes[i].output : axes[i].input;
    origin[i] = tap % axes[i].kernel * axes[i].dilation - axes[i].pad_begin;
    range[i] = qc_range_inside(origin[i], axes[i].stride, dense[i], strided[i]);
  }
  gint64 count = range[2].end - range[2].first;
  for (gint64 depth = range[0].first; count > 0 && depth < range[0].end; depth++) {
    for (gint64 row = range[1].first; row < range[1].end; row++) {
      gint64 near = (depth * dense[1] + row) * dense[2] + range[2].first;
      gint64 far_row =
          (origin[0] + depth * axes[0].stride) * strided[1] + origin[1] + row * axes[1].stride;
      gint64 far = far_row * strided[2] + origin[2] + range[2].first * axes[2].stride;
      if (transposed)
        accumulate(y + far, axes[2].stride, x + near, 1, weight, count);
      else
        accumulate(y + near, 1, x + far, axes[2].stride, weight, count);
    }
  }
}

static gboolean
run_conv(const QcNode *node, const QcArray *inputs, const QcArray *outputs, GError **error)
{
  const QcArray *bias = qc_optional_input(node, inputs, 2);
  gint64 groups = qc_node_get_int(node, "group", 1), channels = outputs->shape.dims[1];
  gint64 group_inputs = inputs[0].shape.dims[1] / groups, group_outputs = channels / groups;
  QcGeometry geometry;

  if (!qc_geometry_resolve(&geometry, node, &inputs[0].shape, &inputs[1].shape, error))
    return FALSE;
  for (gint64 plane = 0; plane < outputs->shape.dims[0] * channels; plane++) {
    gint64 channel = plane % channels, group = channel / group_outputs;
    float *y = qc_array_at(outputs, plane * geometry.output_size);

    qc_fill(y, bias ? qc_array_at(bias, channel) : &(float){0}, sizeof *y, geometry.output_size);
    for (gint64 i = 0; i < group_inputs; i++) {
      gint64 source = plane / group_outputs * group_inputs + i;
      gint64 filter = is_transposed(node)
                          ? (group * group_inputs + i) * group_outputs + channel % group_outputs
                          : channel * group_inputs + i;
      const float *x = qc_array_at(&inputs[0], source * geometry.input_size);
      const float *weights = qc_array_at(&inputs[1], filter * geometry.kernel_size);

      for (gint64 tap = 0; tap < geometry.kernel_size; tap++)
        apply_tap(&geometry, is_transposed(node), tap, weights[tap], x, y);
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
