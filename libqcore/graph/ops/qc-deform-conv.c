/* DeformConv: a convolution whose taps are each moved by an offset, and weighed by a mask. */
#include "graph/ops/qc-geometry.h"
#include "graph/ops/qc-sampling.h"

enum {
  IMAGES,
  WEIGHTS,
  OFFSETS,
  BIAS,
  MASK,
};

/* Offsets and masks have the output's size, and so many channels. */
static gboolean
check_map(const QcNode *node, guint index, gint64 channels, GError **error)
{
  const QcValue *map = qc_node_input(node, index);
  QcShape expected = node->outputs[0]->shape;

  expected.dims[1] = channels;
  for (int axis = 0; map && axis < expected.rank; axis++)
    if (map->shape.rank != 4 || !qc_sizes_agree(map->shape.dims[axis], expected.dims[axis]))
      return qc_fail_shapes(node, WEIGHTS, index, error);
  return TRUE;
}

static gboolean
infer_deform(QcNode *node, GError **error)
{
  const QcShape *images = &node->inputs[IMAGES]->shape, *weights = &node->inputs[WEIGHTS]->shape;
  gint64 groups = qc_node_get_int(node, "offset_group", 1);
  QcGeometry geometry;

  if (!qc_check_floats(node, error) || !qc_check_rank(node, IMAGES, 4, 4, error) ||
      !qc_conv_infer_shape(node, BIAS, error) || !qc_check_can_sample(images, error) ||
      !qc_geometry_resolve(&geometry, node, images, weights, error))
    return FALSE;
  if (groups < 1 || groups > G_MAXINT16 || MAX(images->dims[1], 0) % groups != 0)
    return qc_invalid(error, "its channels cannot form %" G_GINT64_FORMAT " groups", groups);

  gint64 n_taps = geometry.kernel_size < 0 ? QC_DYNAMIC : groups * geometry.kernel_size;
  return check_map(node, OFFSETS, 2 * n_taps, error) && check_map(node, MASK, n_taps, error);
}

/* For one tap of the kernel, at every output position. `mask` may be NULL. */
static void
find_taps(const QcGeometry *geometry, gint64 tap, const float *offsets, const float *mask,
          QcSampleTap *taps)
{
  const QcWindowAxis *rows = &geometry->axes[1], *columns = &geometry->axes[2];
  gint64 top = tap / columns->kernel * rows->dilation - rows->pad_begin;
  gint64 left = tap % columns->kernel * columns->dilation - columns->pad_begin;

  for (gint64 row = 0, at = 0; row < rows->output; row++)
    for (gint64 column = 0; column < columns->output; column++, at++)
      qc_bilinear_taps(taps + 4 * at, top + row * rows->stride + offsets[at],
                       left + column * columns->stride + offsets[geometry->output_size + at],
                       rows->input, columns->input, mask ? mask[at] : 1);
}

/* Fills a matrix with a row for each channel and tap, and a column for each output position. */
static void
sample_patches(const QcNode *node, const QcGeometry *geometry, const QcArray *inputs, gint64 sample,
               QcSampleTap *taps, float *patches)
{
  gint64 groups = qc_node_get_int(node, "offset_group", 1), channels = inputs->shape.dims[1];
  gint64 n_taps = geometry->kernel_size, size = geometry->output_size;

  for (gint64 i = 0; i < groups * n_taps; i++) {
    gint64 group = i / n_taps, tap = i % n_taps, start = (sample * groups * n_taps + i) * size;

    find_taps(geometry, tap, qc_array_at(&inputs[OFFSETS], 2 * start),
              qc_node_input(node, MASK) ? qc_array_at(&inputs[MASK], start) : NULL, taps);
    for (gint64 c = group * channels / groups; c < (group + 1) * channels / groups; c++)
      qc_sample_plane(patches + (c * n_taps + tap) * size,
                      qc_array_at(inputs, (sample * channels + c) * geometry->input_size), taps,
                      size, 4);
  }
}

static gboolean
run_deform(const QcNode *node, const QcArray *inputs, const QcArray *outputs, GError **error)
{
  QcGeometry geometry;

  if (!qc_geometry_resolve(&geometry, node, &inputs->shape, &inputs[WEIGHTS].shape, error))
    return FALSE;

  gint64 groups = qc_node_get_int(node, "group", 1), size = geometry.output_size;
  gint64 filters = outputs->shape.dims[1] / groups;
  gint64 depth = qc_shape_product(&inputs[WEIGHTS].shape, 1, 4);
  g_autoptr(QcTensor) patches =
      qc_tensor_alloc(QC_DTYPE_FLOAT32, &(QcShape){3, {groups, depth, size}}, error);
  g_autofree QcSampleTap *taps = patches ? qc_scratch_new(QcSampleTap, 4 * size, error) : NULL;
  if (!taps)
    return FALSE;

  float *columns = qc_tensor_array(patches).data;
  for (gint64 sample = 0; sample < outputs->shape.dims[0]; sample++) {
    float *y = qc_array_at(outputs, sample * groups * filters * size);

    sample_patches(node, &geometry, inputs, sample, taps, columns);
    for (gint64 group = 0; group < groups; group++)
      qc_multiply_matrices(y + group * filters * size,
                           qc_array_at(&inputs[WEIGHTS], group * filters * depth),
                           columns + group * depth * size, FALSE, filters, depth, size);
    for (gint64 c = 0; qc_node_input(node, BIAS) && c < groups * filters; c++)
      for (gint64 i = 0; i < size; i++)
        y[c * size + i] += ((const float *)inputs[BIAS].data)[c];
  }
  return TRUE;
}

static QcAxisLink
link_deform(const QcNode *node, guint input, int axis)
{
  return input == WEIGHTS || input == BIAS ? QC_NO_LINK : (QcAxisLink){axis, axis > 0};
}

const QcOp qc_deform_conv_ops[] = {
    {"DeformConv", QC_OP_GENERIC, infer_deform, run_deform, QC_INPUTS(3, 5), .link = link_deform,
     .layout = qc_layout_channels_first},
    {0},
};
