/* Maximum, average and Lp pools, windowed and global. */
#include "graph/ops/qc-geometry.h"

#include <math.h>

/* The part of a window that lies on the input. */
typedef struct {
  gint64 first[QC_SPATIAL_AXES], count[QC_SPATIAL_AXES];
  double inside, padded; /* its taps on the input, and on the input or its padding */
} Patch;

static gboolean
infer_pool(QcNode *node, GError **error)
{
  const QcValue *input = node->inputs[0];
  QcValue *indices = qc_node_output(node, 1);
  gboolean takes_bytes = node->op->kind == QC_OP_MAX_POOL && qc_dtype_size(input->dtype) == 1;
  QcGeometry geometry;
  gsize listed;

  if (indices)
    indices->dtype = QC_DTYPE_INT64;
  qc_node_get_ints(node, "kernel_shape", &listed);
  if (listed == 0 && !g_str_has_prefix(node->op->name, "Global"))
    return qc_invalid(error, "kernel_shape is missing");
  if (!takes_bytes && !qc_check_floats(node, error))
    return FALSE;
  if (input->shape.rank < 0)
    return TRUE;
  if (!qc_check_rank(node, 0, 3, 2 + QC_SPATIAL_AXES, error) ||
      !qc_geometry_resolve(&geometry, node, &input->shape, NULL, error))
    return FALSE;
  node->outputs[0]->shape =
      qc_geometry_output_shape(&geometry, &input->shape, input->shape.dims[1]);
  if (indices)
    indices->shape = node->outputs[0]->shape;
  return TRUE;
}

static Patch
find_patch(const QcGeometry *geometry, gint64 position)
{
  Patch patch = {.inside = 1, .padded = 1};

  for (int i = QC_SPATIAL_AXES - 1; i >= 0; i--) {
    const QcWindowAxis *axis = &geometry->axes[i];
    gint64 start = position % axis->output * axis->stride;
    gint64 padded_size = axis->pad_begin + axis->input + axis->pad_end;
    QcIndexRange taps =
        qc_range_inside(start - axis->pad_begin, axis->dilation, axis->kernel, axis->input);

    patch.first[i] = start - axis->pad_begin + taps.first * axis->dilation;
    patch.count[i] = taps.end - taps.first;
    patch.inside *= patch.count[i];
    patch.padded *= qc_range_inside(start, axis->dilation, axis->kernel, padded_size).end;
    position /= axis->output;
  }
  return patch;
}

/* Returns the sum, and where the first of the largest values is (-1 for an empty patch).
 * Summing in float, in this order, rounds as ONNX Runtime does; some networks magnify that. */
static float
scan_patch(const QcGeometry *geometry, const Patch *patch, const float *x, gint64 *largest)
{
  const QcWindowAxis *axes = geometry->axes;
  float sum = 0;

  *largest = -1;
  for (gint64 d = 0; d < patch->count[0]; d++) {
    for (gint64 h = 0; h < patch->count[1]; h++) {
      gint64 row = (patch->first[0] + d * axes[0].dilation) * axes[1].input + patch->first[1] +
                   h * axes[1].dilation;
      for (gint64 w = 0; w < patch->count[2]; w++) {
        gint64 at = row * axes[2].input + patch->first[2] + w * axes[2].dilation;
        sum += x[at];
        if (*largest < 0 || x[at] > x[*largest])
          *largest = at;
      }
    }
  }
  return sum;
}

static gint64
to_column_major(const QcGeometry *geometry, gint64 at)
{
  gint64 index = 0;

  for (int i = QC_SPATIAL_AXES - 1; i >= 0; at /= geometry->axes[i--].input)
    index = index * geometry->axes[i].input + at % geometry->axes[i].input;
  return index;
}

/* A tap at a time, which is quicker where there are more positions than taps. */
static void
take_maxima(const QcGeometry *geometry, gint64 planes, const float *x, float *y)
{
  qc_fill(y, &(float){-FLT_MAX}, sizeof *y, planes * geometry->output_size);
  for (gint64 plane = 0; plane < planes; plane++)
    for (gint64 tap = 0; tap < geometry->kernel_size; tap++)
      qc_geometry_apply_tap(geometry, tap, QC_TAP_MAXIMUM, y + plane * geometry->output_size,
                            x + plane * geometry->input_size);
}

static void
pool(const QcNode *node, const QcGeometry *geometry, gint64 planes, const float *x, float *y,
     gint64 *indices)
{
  gboolean count_padding = qc_node_get_int(node, "count_include_pad", 0) != 0;
  gboolean column_major = qc_node_get_int(node, "storage_order", 0) != 0;

  if (node->op->kind == QC_OP_MAX_POOL && !indices &&
      geometry->kernel_size <= geometry->output_size) {
    take_maxima(geometry, planes, x, y);
    return;
  }
  for (gint64 position = 0; position < geometry->output_size; position++) {
    Patch patch = find_patch(geometry, position);
    for (gint64 plane = 0; plane < planes; plane++) {
      gint64 from = plane * geometry->input_size, to = plane * geometry->output_size + position;
      gint64 largest;
      float sum = scan_patch(geometry, &patch, x + from, &largest);

      if (node->op->kind == QC_OP_AVERAGE_POOL)
        y[to] = sum / MAX(count_padding ? patch.padded : patch.inside, 1);
      else if (node->op->kind == QC_OP_GENERIC)
        y[to] = sum;
      else
        y[to] = largest < 0 ? -FLT_MAX : x[from + largest];
      if (indices)
        indices[to] = from + (column_major ? to_column_major(geometry, largest) : largest);
    }
  }
}

static gboolean
run_pool(const QcNode *node, const QcArray *inputs, const QcArray *outputs, GError **error)
{
  gint64 planes = qc_shape_product(&inputs->shape, 0, 2);
  gint64 *indices = qc_node_output(node, 1) ? outputs[1].data : NULL;
  QcGeometry geometry;

  if (!qc_geometry_resolve(&geometry, node, &inputs->shape, NULL, error))
    return FALSE;
  if (inputs->dtype == QC_DTYPE_FLOAT32) {
    pool(node, &geometry, planes, inputs->data, outputs->data, indices);
    return TRUE;
  }
  g_autoptr(QcTensor) x = qc_array_convert(inputs, QC_DTYPE_FLOAT32, error);
  g_autoptr(QcTensor) y = x ? qc_tensor_alloc(QC_DTYPE_FLOAT32, &outputs->shape, error) : NULL;
  if (!y)
    return FALSE;
  pool(node, &geometry, planes, qc_tensor_array(x).data, qc_tensor_array(y).data, indices);
  qc_convert(outputs->data, outputs->dtype, qc_tensor_array(y).data, QC_DTYPE_FLOAT32,
             qc_shape_count(&outputs->shape));
  return TRUE;
}

/* Sums the powers with pool(), and takes the roots. */
static gboolean
run_lp_pool(const QcNode *node, const QcArray *inputs, const QcArray *outputs, GError **error)
{
  float p = qc_node_get_float(node, "p", (float)qc_node_get_int(node, "p", 2)), *y = outputs->data;
  g_autoptr(QcTensor) copy = qc_array_convert(inputs, QC_DTYPE_FLOAT32, error);

  if (!copy)
    return FALSE;

  QcArray powers = qc_tensor_array(copy);
  float *x = powers.data;
  for (gint64 i = 0, count = qc_shape_count(&powers.shape); i < count; i++)
    x[i] = p == 2 ? x[i] * x[i] : powf(fabsf(x[i]), p);
  if (!run_pool(node, &powers, outputs, error))
    return FALSE;
  for (gint64 i = 0, count = qc_shape_count(&outputs->shape); i < count; i++)
    y[i] = p == 2 ? sqrtf(y[i]) : powf(y[i], 1 / p);
  return TRUE;
}

/* Indices count through the whole batch. */
static QcAxisLink
link_pool(const QcNode *node, guint input, int axis)
{
  return (QcAxisLink){axis, axis > 1 || qc_node_output(node, 1)};
}

#define POOL(name, kind, run)                                                        \
  name, kind, infer_pool, run, QC_INPUTS(1, 1), .any_rank = TRUE, .link = link_pool, \
                                                .layout = qc_layout_channels_first

const QcOp qc_pool_ops[] = {
    {POOL("AveragePool", QC_OP_AVERAGE_POOL, run_pool)},
    {POOL("GlobalAveragePool", QC_OP_AVERAGE_POOL, run_pool)},
    {POOL("GlobalMaxPool", QC_OP_MAX_POOL, run_pool)},
    {POOL("GlobalLpPool", QC_OP_GENERIC, run_lp_pool)},
    {POOL("LpPool", QC_OP_GENERIC, run_lp_pool)},
    {POOL("MaxPool", QC_OP_MAX_POOL, run_pool), .extra_outputs = 1},
    {0},
};
