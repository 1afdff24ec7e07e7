/* Resampling, an axis at a time. Positions are worked out in float32, as ONNX Runtime does: the
 * nearest element depends on how they round. */
#include "graph/ops/qc-resize.h"

#include <math.h>

/* Each output position is a weighted sum of `width` input positions. */
typedef struct {
  gint64 width;
  gint32 *sources;
  float *weights;
} Table;

gboolean
qc_resize_keeps_axis(const QcResize *resize, int axis)
{
  const QcResizeAxis *along = &resize->axes[axis];

  return along->scale == 1 && along->crop_start == 0 && along->crop_end == 1;
}

static float
locate(const QcResize *resize, const QcResizeAxis *axis, float position)
{
  float input = axis->input, output = axis->output, centred = (position + 0.5f) / axis->scale;

  switch (resize->grid) {
  case QC_GRID_HALF_PIXEL_SYMMETRIC:
    return input / 2 * (1 - output / (axis->scale * input)) + centred - 0.5f;
  case QC_GRID_PYTORCH_HALF_PIXEL:
    return output > 1 ? centred - 0.5f : 0;
  case QC_GRID_ALIGN_CORNERS:
    return output > 1 ? position * (input - 1) / (output - 1) : 0;
  case QC_GRID_ASYMMETRIC:
    return position / axis->scale;
  case QC_GRID_TF_HALF_PIXEL:
    return centred;
  case QC_GRID_CROP:
    if (output <= 1)
      return 0.5f * (axis->crop_start + axis->crop_end) * (input - 1);
    return axis->crop_start * (input - 1) +
           position * (axis->crop_end - axis->crop_start) * (input - 1) / (output - 1);
  default:
    return centred - 0.5f;
  }
}

static gint32
clamp_index(double position, gint64 size)
{
  return position > 0 ? MIN(position, size - 1) : 0;
}

static QcResizeTap
find_tap(const QcResize *resize, const QcResizeAxis *axis, float x)
{
  if (resize->filter == QC_RESIZE_NEAREST) {
    const double rounded[] = {ceil(x - 0.5), floor(x + 0.5), floorf(x), ceilf(x)};
    gint32 index = clamp_index(rounded[resize->rounding], axis->input);
    return (QcResizeTap){index, index, 0};
  }
  gint32 low = clamp_index(x, axis->input);
  gint32 high = x > low ? clamp_index(low + 1.0, axis->input) : low;
  return (QcResizeTap){low, high, high > low ? x - low : 0};
}

static gboolean
is_widened(const QcResize *resize, const QcResizeAxis *axis)
{
  return resize->antialias && resize->filter != QC_RESIZE_NEAREST && axis->scale < 1;
}

gboolean
qc_resize_get_taps(const QcResize *resize, int axis, QcResizeTap *taps)
{
  const QcResizeAxis *along = &resize->axes[axis];
  gboolean kept = qc_resize_keeps_axis(resize, axis);

  if (!kept && (resize->filter == QC_RESIZE_CUBIC || resize->grid == QC_GRID_CROP ||
                is_widened(resize, along)))
    return FALSE;
  for (gint32 i = 0; i < along->output; i++)
    taps[i] = kept ? (QcResizeTap){i, i, 0} : find_tap(resize, along, locate(resize, along, i));
  return TRUE;
}

/* A triangle, or Keys' cubic. */
static double
weigh(const QcResize *resize, double distance)
{
  double a = resize->cubic_coefficient, d = fabs(distance);

  if (resize->filter == QC_RESIZE_LINEAR)
    return MAX(1 - d, 0);
  if (d <= 1)
    return ((a + 2) * d - (a + 3)) * d * d + 1;
  return d < 2 ? ((d - 5) * d + 8) * d * a - 4 * a : 0;
}

static void
fill_row(const QcResize *resize, const QcResizeAxis *axis, const Table *table, gint64 row)
{
  gint32 *sources = table->sources + row * table->width;
  float *weights = table->weights + row * table->width, x = locate(resize, axis, row);
  double squeeze = is_widened(resize, axis) ? axis->scale : 1, total = 0;
  gint64 behind = table->width / 2 - 1;

  if (resize->filter == QC_RESIZE_NEAREST) {
    sources[0] = find_tap(resize, axis, x).low;
    weights[0] = 1;
    return;
  }
  for (gint64 i = 0; i < table->width; i++) {
    double source = floorf(x) + (double)(i - behind);
    gboolean dropped = resize->exclude_outside && (source < 0 || source >= axis->input);

    sources[i] = clamp_index(source, axis->input);
    weights[i] = dropped ? 0 : weigh(resize, (source - x) * squeeze);
    total += weights[i];
  }
  for (gint64 i = 0; total != 0 && i < table->width; i++)
    weights[i] /= total;
}

static QC_MULTIVERSION(void, apply_table,
                       (const Table *table, float *restrict y, const float *restrict x, QcSpan span,
                        gint64 count),
                       (table, y, x, span, count))
{
  for (gint64 outer = 0; outer < span.outer; outer++, x += span.size * span.inner) {
    for (gint64 at = 0; at < count * table->width; y += span.inner) {
      for (gint64 end = at + table->width; at < end; at++) {
        const float *from = x + table->sources[at] * span.inner, weight = table->weights[at];
        for (gint64 i = 0; weight != 0 && i < span.inner; i++)
          y[i] += weight * from[i];
      }
    }
  }
}

static QcTensor *
resize_axis(const QcResize *resize, int axis, const QcArray *input, GError **error)
{
  const QcResizeAxis *along = &resize->axes[axis];
  double reach = resize->filter / (is_widened(resize, along) ? along->scale : 1);
  QcShape entries = {2, {along->output, MAX(2 * ceil(MIN(reach, QC_MAX_SIZE)), 1)}};
  QcShape shape = input->shape;

  shape.dims[axis] = along->output;
  g_autoptr(QcTensor) sources = qc_tensor_alloc(QC_DTYPE_INT32, &entries, error);
  g_autoptr(QcTensor) weights = sources ? qc_tensor_alloc(QC_DTYPE_FLOAT32, &entries, error) : NULL;
  QcTensor *result = weights ? qc_tensor_alloc(QC_DTYPE_FLOAT32, &shape, error) : NULL;
  if (!result)
    return NULL;

  Table table = {entries.dims[1], qc_tensor_array(sources).data, qc_tensor_array(weights).data};
  for (gint64 row = 0; row < along->output; row++)
    fill_row(resize, along, &table, row);
  apply_table(&table, qc_tensor_array(result).data, input->data,
              qc_shape_span(&input->shape, axis, axis + 1), along->output);
  return result;
}

static void
fill_outside(const QcResize *resize, int axis, const QcArray *array)
{
  const QcResizeAxis *along = &resize->axes[axis];
  QcSpan span = qc_shape_span(&array->shape, axis, axis + 1);

  for (gint64 line = 0; line < span.outer * span.size; line++) {
    float x = locate(resize, along, line % span.size);
    if (x < 0 || x > along->input - 1)
      qc_fill(qc_array_at(array, line * span.inner), &resize->outside_value, sizeof x, span.inner);
  }
}

gboolean
qc_resize_run(const QcResize *resize, const QcArray *input, const QcArray *output, GError **error)
{
  g_autoptr(QcTensor) current = qc_array_convert(input, QC_DTYPE_FLOAT32, error);

  for (int axis = input->shape.rank - 1; current && axis >= 0; axis--) {
    if (qc_resize_keeps_axis(resize, axis))
      continue;
    g_autoptr(QcTensor) previous = g_steal_pointer(&current);
    QcArray array = qc_tensor_array(previous);
    current = resize_axis(resize, axis, &array, error);
  }
  if (!current)
    return FALSE;

  QcArray result = qc_tensor_array(current);
  for (int axis = 0; resize->grid == QC_GRID_CROP && axis < result.shape.rank; axis++)
    if (!qc_resize_keeps_axis(resize, axis))
      fill_outside(resize, axis, &result);
  qc_convert(output->data, output->dtype, result.data, result.dtype, qc_shape_count(&result.shape));
  return TRUE;
}
