/* The operators of dynamic quantization. Their int32 sums are exact, and wrap on overflow. */
#include "graph/ops/qc-geometry.h"
#include "graph/ops/qc-pointwise.h"

#define TILE 4
/* So many products of differences of bytes fit an int32. */
#define SAFE_DEPTH (1 << 15)

enum {
  LEFT_ZERO_POINT = 2,
  RIGHT_ZERO_POINT,
};

static gboolean
infer_dynamic_quantize(QcNode *node, GError **error)
{
  if (!qc_node_output(node, 1) || !qc_node_output(node, 2))
    return qc_invalid(error, "it needs three outputs");
  node->outputs[0]->shape = node->inputs[0]->shape;
  node->outputs[1]->shape.rank = node->outputs[2]->shape.rank = 0;
  node->outputs[2]->dtype = QC_DTYPE_UINT8;
  return qc_check_floats(node, error);
}

static QC_MULTIVERSION(gboolean, run_dynamic_quantize,
                       (const QcNode *node, const QcArray *inputs, const QcArray *outputs,
                        GError **error),
                       (node, inputs, outputs, error))
{
  const float *x = inputs->data;
  guint8 *y = outputs->data;
  gint64 count = qc_shape_count(&inputs->shape);
  float min = qc_fold_extreme(x, count, 0, -1), max = qc_fold_extreme(x, count, 0, 1);
  float scale = max > min ? (max - min) / 255 : 1;
  float zero_point = -min / scale > 0 ? nearbyintf(MIN(-min / scale, 255)) : 0;

  for (gint64 i = 0; i < count; i++) {
    float level = qc_clamp(x[i] / scale, -zero_point, 255 - zero_point) + QC_ROUNDER;
    y[i] = (QcFloatBits){level}.bits + (guint32)zero_point;
  }
  *(float *)outputs[1].data = scale;
  *(guint8 *)outputs[2].data = (guint8)zero_point;
  return TRUE;
}

/* Every element has a say in the scale. */
static QcAxisLink
link_dynamic_quantize(const QcNode *node, guint input, int axis)
{
  return (QcAxisLink){axis, TRUE};
}

static gboolean
check_types(const QcNode *node, GError **error)
{
  for (guint i = 0; i < 2; i++) {
    QcDType dtype = node->inputs[i]->dtype;
    if (dtype != QC_DTYPE_UINT8 && dtype != QC_DTYPE_INT8)
      return qc_invalid(error, "input '%s' must be uint8 or int8", node->inputs[i]->name);
    if (!qc_check_dtype(node, LEFT_ZERO_POINT + i, dtype, error))
      return FALSE;
  }
  return TRUE;
}

/* A zero point is one number, or one for each place along an axis of this size. */
static gboolean
check_zero_point(const QcNode *node, guint index, gint64 size, GError **error)
{
  const QcValue *zero_point = qc_node_input(node, index);

  if (!zero_point || qc_shape_count(&zero_point->shape) == 1)
    return TRUE;
  return qc_check_vector(node, index, size, error);
}

/* Input `index` less its zero point, as int16. The zero points run along `axis`. */
static QcTensor *
centre(const QcNode *node, const QcArray *inputs, guint index, int axis, GError **error)
{
  const QcArray *zero_points = qc_optional_input(node, inputs, LEFT_ZERO_POINT + index);
  QcSpan span = qc_shape_span(&inputs[index].shape, axis, axis + 1);
  gint64 n_zero_points = zero_points ? qc_shape_count(&zero_points->shape) : 0;
  g_autoptr(QcTensor) result = qc_tensor_alloc(QC_DTYPE_INT16, &inputs[index].shape, error);
  g_autofree guint8 *zeros = result ? qc_scratch_new(guint8, span.size, error) : NULL;
  /* Flipping the top bit makes int8 into uint8, and keeps all differences. */
  guint8 flip = inputs[index].dtype == QC_DTYPE_INT8 ? 0x80 : 0;

  if (!zeros)
    return NULL;
  for (gint64 i = 0; n_zero_points > 0 && i < span.size; i++)
    zeros[i] = ((const guint8 *)zero_points->data)[n_zero_points > 1 ? i : 0];

  const guint8 *restrict from = inputs[index].data;
  gint16 *restrict to = qc_tensor_array(result).data;
  for (gint64 outer = 0; span.inner == 1 && outer < span.outer; outer++)
    for (gint64 i = 0; i < span.size; i++)
      *to++ = (gint16)((*from++ ^ flip) - (zeros[i] ^ flip));
  for (gint64 line = 0; span.inner != 1 && line < span.outer * span.size; line++)
    for (gint64 i = 0, zero = zeros[line % span.size] ^ flip; i < span.inner; i++)
      *to++ = (gint16)((*from++ ^ flip) - zero);
  return g_steal_pointer(&result);
}

/* Adds the products of TILE rows of each operand, from column `first` up to `end`. */
G_ALWAYS_INLINE static inline void
add_tile(guint32 totals[TILE][TILE], const gint16 *const *left, const gint16 *const *right,
         gint64 first, gint64 end)
{
  gint32 sums[TILE][TILE] = {0};

  for (gint64 k = first; k < end; k++)
    for (int i = 0; i < TILE; i++)
      for (int j = 0; j < TILE; j++)
        sums[i][j] += left[i][k] * right[j][k];
  for (int i = 0; i < TILE; i++)
    for (int j = 0; j < TILE; j++)
      totals[i][j] += sums[i][j];
}

/* `right` is transposed: it has a row of `depth` numbers for each column of the result. */
static QC_MULTIVERSION_512(multiply,
                           (gint32 * y, const gint16 *left, const gint16 *right, gint64 rows,
                            gint64 depth, gint64 columns),
                           (y, left, right, rows, depth, columns))
{
  for (gint64 column = 0; column < columns; column += TILE) {
    for (gint64 row = 0; row < rows; row += TILE) {
      const gint16 *lefts[TILE], *rights[TILE];
      guint32 totals[TILE][TILE] = {0};

      for (int i = 0; i < TILE; i++) {
        lefts[i] = left + MIN(row + i, rows - 1) * depth;
        rights[i] = right + MIN(column + i, columns - 1) * depth;
      }
      for (gint64 first = 0; first < depth; first += SAFE_DEPTH)
        add_tile(totals, lefts, rights, first, MIN(first + SAFE_DEPTH, depth));
      for (gint64 i = 0; i < MIN(TILE, rows - row); i++)
        for (gint64 j = 0; j < MIN(TILE, columns - column); j++)
          y[(row + i) * columns + column + j] = (gint32)totals[i][j];
    }
  }
}

static gboolean
infer_matmul(QcNode *node, GError **error)
{
  const QcShape *left = &node->inputs[0]->shape, *right = &node->inputs[1]->shape;

  return check_types(node, error) && qc_check_rank(node, 1, 2, QC_MAX_RANK, error) &&
         qc_matmul_infer_shape(node, error) &&
         check_zero_point(node, LEFT_ZERO_POINT, left->rank > 1 ? left->dims[left->rank - 2] : 1,
                          error) &&
         check_zero_point(node, RIGHT_ZERO_POINT, right->dims[right->rank - 1], error);
}

static QcTensor *
swap_last_axes(const QcTensor *tensor, GError **error)
{
  QcArray from = qc_tensor_array(tensor);
  int last = from.shape.rank - 1;
  QcTensor *result = qc_tensor_alloc(from.dtype, &from.shape, error);

  from.shape = (QcShape){3,
                         {qc_shape_product(&from.shape, 0, last - 1), from.shape.dims[last - 1],
                          from.shape.dims[last]}};
  if (result) {
    QcArray to = qc_tensor_array(result);
    qc_array_transpose(&to, &from, (const int[]){0, 2, 1});
  }
  return result;
}

static gboolean
run_matmul(const QcNode *node, const QcArray *inputs, const QcArray *outputs, GError **error)
{
  const QcShape *a = &inputs[0].shape, *b = &inputs[1].shape;
  gint64 depth = b->dims[b->rank - 2], columns = b->dims[b->rank - 1];
  gint64 rows = a->rank > 1 ? a->dims[a->rank - 2] : 1;
  g_autoptr(QcTensor) left = centre(node, inputs, 0, MAX(a->rank - 2, 0), error);
  g_autoptr(QcTensor) right = left ? centre(node, inputs, 1, b->rank - 1, error) : NULL;
  g_autoptr(QcTensor) transposed = right ? swap_last_axes(right, error) : NULL;

  if (!transposed)
    return FALSE;

  const gint16 *lefts = qc_tensor_array(left).data, *rights = qc_tensor_array(transposed).data;
  for (gint64 i = 0; i * rows * columns < qc_shape_count(&outputs->shape); i++) {
    gint64 matrices[2];
    qc_matmul_find_operands(inputs, outputs, i, matrices);
    multiply(qc_array_at(outputs, i * rows * columns), lefts + matrices[0] * rows * depth,
             rights + matrices[1] * depth * columns, rows, depth, columns);
  }
  return TRUE;
}

static gboolean
infer_conv(QcNode *node, GError **error)
{
  return check_types(node, error) && qc_conv_infer_shape(node, G_MAXUINT, error) &&
         qc_check_scalar(node, LEFT_ZERO_POINT, error) &&
         check_zero_point(node, RIGHT_ZERO_POINT, node->inputs[1]->shape.dims[0], error);
}

/* A row for each output position, with a number for each channel and tap. */
static void
gather_patches(gint16 *patches, const gint16 *image, const QcGeometry *geometry,
               const gint32 *sources, gint64 channels)
{
  for (gint64 position = 0; position < geometry->output_size; position++) {
    const gint32 *taps = sources + position * geometry->kernel_size;
    for (gint64 c = 0; c < channels; c++)
      for (gint64 tap = 0; tap < geometry->kernel_size; tap++)
        *patches++ = (gint16)(taps[tap] < 0 ? 0 : image[c * geometry->input_size + taps[tap]]);
  }
}

static gboolean
run_conv(const QcNode *node, const QcArray *inputs, const QcArray *outputs, GError **error)
{
  const QcShape *shape = &inputs[1].shape;
  gint64 groups = qc_node_get_int(node, "group", 1), filters = shape->dims[0] / groups;
  gint64 channels = shape->dims[1], depth = qc_shape_product(shape, 1, shape->rank);
  QcGeometry geometry;

  if (!qc_geometry_resolve(&geometry, node, &inputs->shape, shape, error))
    return FALSE;

  QcShape room = {2, {geometry.output_size, depth}};
  g_autoptr(QcTensor) images = centre(node, inputs, 0, 0, error);
  g_autoptr(QcTensor) weights = images ? centre(node, inputs, 1, 0, error) : NULL;
  g_autoptr(QcTensor) patches = weights ? qc_tensor_alloc(QC_DTYPE_INT16, &room, error) : NULL;
  g_autofree gint32 *sources = patches ? qc_geometry_list_sources(&geometry, error) : NULL;
  if (!sources)
    return FALSE;

  const gint16 *x = qc_tensor_array(images).data, *w = qc_tensor_array(weights).data;
  for (gint64 i = 0; i < outputs->shape.dims[0] * groups; i++) {
    gather_patches(qc_tensor_array(patches).data, x + i * channels * geometry.input_size, &geometry,
                   sources, channels);
    multiply(qc_array_at(outputs, i * filters * geometry.output_size),
             w + i % groups * filters * depth, qc_tensor_array(patches).data, filters, depth,
             geometry.output_size);
  }
  return TRUE;
}

const QcOp qc_integer_ops[] = {
    {"ConvInteger", QC_OP_GENERIC, infer_conv, run_conv, QC_INPUTS(2, 4), .dtype = QC_DTYPE_INT32,
     .link = qc_link_samples, .layout = qc_layout_channels_first},
    {"DynamicQuantizeLinear", QC_OP_GENERIC, infer_dynamic_quantize, run_dynamic_quantize,
     QC_INPUTS(1, 1), .extra_outputs = 2, .dtype = QC_DTYPE_UINT8, .any_rank = TRUE,
     .link = link_dynamic_quantize},
    {"MatMulInteger", QC_OP_GENERIC, infer_matmul, run_matmul, QC_INPUTS(2, 4),
     .dtype = QC_DTYPE_INT32},
    {0},
};
