/* Col2Im and MaxUnpool, which put values back where a sliding window took them from. */
#include "graph/ops/qc-geometry.h"

/* The geometry of the window that Col2Im undoes. */
static gboolean
read_blocks(const QcNode *node, QcGeometry *geometry, GError **error)
{
  QcShape images = node->outputs[0]->shape, kernel = {images.rank, {1, 1}};
  QcInts sizes;

  if (!qc_node_read_ints(node, 2, &sizes, error))
    return FALSE;
  for (int i = 0; i < sizes.count; i++) {
    if (sizes.items[i] < 1 || sizes.items[i] > G_MAXINT16)
      return qc_invalid(error, "a block cannot have size %" G_GINT64_FORMAT, sizes.items[i]);
    kernel.dims[2 + i] = sizes.items[i];
  }
  return qc_geometry_resolve(geometry, node, &images, &kernel, error);
}

static gboolean
infer_col2im(QcNode *node, GError **error)
{
  const QcShape *columns = &node->inputs[0]->shape;
  QcValue *output = node->outputs[0];
  QcInts image, block,
      sizes = {.count = 2, .items = {qc_value_size(node->inputs[0], 0), QC_UNKNOWN}};
  QcGeometry geometry;

  if (!qc_check_dtype(node, 0, QC_DTYPE_FLOAT32, error) || !qc_check_rank(node, 0, 3, 3, error) ||
      !qc_node_read_ints(node, 1, &image, error) || !qc_node_read_ints(node, 2, &block, error))
    return FALSE;
  if (image.count < 0 || block.count < 0)
    return TRUE;
  if (image.count != block.count || image.count < 1 || image.count > QC_SPATIAL_AXES)
    return qc_unsupported(error, "its image and blocks must have 1 to %d axes", QC_SPATIAL_AXES);
  for (int i = 0; i < image.count; i++)
    sizes.items[sizes.count++] = image.items[i];
  if (!qc_value_set_sizes(output, &sizes, error) || !qc_value_check_size(output, error))
    return FALSE;
  if (!block.known || columns->dims[1] < 0)
    return TRUE;
  if (!read_blocks(node, &geometry, error))
    return FALSE;
  if (columns->dims[1] % geometry.kernel_size != 0 ||
      !qc_sizes_agree(columns->dims[2], geometry.output_size))
    return qc_invalid(error, "its columns do not match the blocks of its image");
  output->shape.dims[1] = columns->dims[1] / geometry.kernel_size;
  return TRUE;
}

static gboolean
run_col2im(const QcNode *node, const QcArray *inputs, const QcArray *outputs, GError **error)
{
  const float *x = inputs->data;
  QcGeometry geometry;

  if (!read_blocks(node, &geometry, error))
    return FALSE;
  qc_fill(outputs->data, &(float){0}, sizeof(float), qc_shape_count(&outputs->shape));
  for (gint64 row = 0; row < qc_shape_product(&inputs->shape, 0, 2); row++)
    qc_geometry_apply_tap(&geometry, row % geometry.kernel_size, QC_TAP_SPREAD,
                          qc_array_at(outputs, row / geometry.kernel_size * geometry.input_size),
                          x + row * geometry.output_size);
  return TRUE;
}

static gboolean
infer_unpool(QcNode *node, GError **error)
{
  const QcShape *input = &node->inputs[0]->shape;
  QcGeometry geometry;
  QcInts sizes;

  if (!qc_check_dtype(node, 0, QC_DTYPE_FLOAT32, error) ||
      !qc_check_dtype(node, 1, QC_DTYPE_INT64, error) ||
      !qc_check_rank(node, 0, 3, 2 + QC_SPATIAL_AXES, error))
    return FALSE;
  if (!qc_sizes_agree(qc_shape_count(input), qc_shape_count(&node->inputs[1]->shape)))
    return qc_fail_shapes(node, 0, 1, error);
  if (qc_node_input(node, 2))
    return qc_node_read_ints(node, 2, &sizes, error) &&
           qc_value_set_sizes(node->outputs[0], &sizes, error);
  if (!qc_geometry_resolve(&geometry, node, input, NULL, error))
    return FALSE;
  node->outputs[0]->shape = qc_geometry_output_shape(&geometry, input, input->dims[1]);
  return TRUE;
}

/* The indices count through the output, as they do in PyTorch and ONNX Runtime. */
static gboolean
run_unpool(const QcNode *node, const QcArray *inputs, const QcArray *outputs, GError **error)
{
  gint64 size = qc_shape_count(&outputs->shape), count = qc_shape_count(&inputs->shape), place;

  qc_fill(outputs->data, &(float){0}, sizeof(float), size);
  for (gint64 i = 0; i < count; i++) {
    if (!qc_read_index(&inputs[1], i, size, &place, error))
      return FALSE;
    ((float *)outputs->data)[place] = ((const float *)inputs->data)[i];
  }
  return TRUE;
}

const QcOp qc_unpool_ops[] = {
    {"Col2Im", QC_OP_GENERIC, infer_col2im, run_col2im, QC_INPUTS(3, 3)},
    {"MaxUnpool", QC_OP_GENERIC, infer_unpool, run_unpool, QC_INPUTS(2, 3),
     .layout = qc_layout_channels_first},
    {0},
};
