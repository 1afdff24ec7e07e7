#include "analyze/qc-layer-error.h"

#include "base/qc-error.h"
#include "calibrate/qc-distribution-private.h"
#include "calibrate/qc-units.h"
#include "graph/ops/qc-array.h"

#include <math.h>

#define CHUNK 1024
#define LANES 8

static void
clear_remedy(gpointer data)
{
  QcRemedy *remedy = data;

  g_free(remedy->value);
  g_free(remedy->flag);
}

QcLayerError *
qc_layer_error_new(const QcPair *pair)
{
  QcLayerError *self = g_new0(QcLayerError, 1);

  self->pair = pair;
  self->values = qc_distribution_new(1);
  self->channels = g_array_new(FALSE, FALSE, sizeof(QcExtent));
  self->weights_sqnr = NAN;
  self->cause.remedies = g_array_new(FALSE, FALSE, sizeof(QcRemedy));
  g_array_set_clear_func(self->cause.remedies, clear_remedy);
  return self;
}

void
qc_layer_error_free(QcLayerError *self)
{
  qc_distribution_unref(self->values);
  g_array_unref(self->channels);
  g_clear_pointer(&self->filters, g_array_unref);
  g_free(self->cause.explanation);
  g_array_unref(self->cause.remedies);
  g_free(self);
}

static QcSpan
span_along(const QcShape *shape, int axis)
{
  return axis < 0 ? (QcSpan){1, 1, qc_shape_count(shape)} : qc_shape_span(shape, axis, axis + 1);
}

static inline void
widen(QcExtent *extent, float min, float max)
{
  extent->min = MIN(min, extent->min);
  extent->max = MAX(max, extent->max);
}

QC_VECTORIZED static void
widen_by_plane(QcExtent *extent, const float *values, gint64 count)
{
  float min[LANES], max[LANES];
  gint64 i = 0;

  for (int lane = 0; lane < LANES; lane++)
    min[lane] = max[lane] = values[0];
  for (; i + LANES <= count; i += LANES) {
#pragma GCC unroll 1
    for (int lane = 0; lane < LANES; lane++) {
      min[lane] = MIN(min[lane], values[i + lane]);
      max[lane] = MAX(max[lane], values[i + lane]);
    }
  }
  for (int lane = 0; lane < LANES; lane++)
    widen(extent, min[lane], max[lane]);
  for (; i < count; i++)
    widen(extent, values[i], values[i]);
}

void
qc_extents_add(GArray *extents, const QcArray *array, int axis)
{
  QcSpan span = span_along(&array->shape, axis);
  const float *values = array->data;

  while (extents->len < span.size)
    g_array_append_vals(extents, &(QcExtent){INFINITY, -INFINITY}, 1);
  for (gint64 outer = 0; outer < span.outer; outer++) {
    for (gint64 channel = 0; channel < span.size; channel++, values += span.inner) {
      QcExtent *extent = &g_array_index(extents, QcExtent, channel);
      if (span.inner == 1)
        widen(extent, *values, *values);
      else
        widen_by_plane(extent, values, span.inner);
    }
  }
}

/* Counts the codes at the limits, and turns all into real values. */
QC_VECTORIZED static void
decode(QcLayerError *self, gint64 channel, float *codes, int count)
{
  const QcCoding *coding = &self->pair->coding;
  float scale = coding->scales[channel], zero = coding->zero_points[channel];
  float min = coding->min, max = coding->max;
  int nonzero = 0, at_min = 0, at_max = 0;

  for (int i = 0; i < count; i++) {
    nonzero += codes[i] != zero;
    at_min += codes[i] == min;
    at_max += codes[i] == max;
    codes[i] = (codes[i] - zero) * scale;
  }
  self->nonzero += nonzero;
  self->at_min += min == zero ? 0 : at_min;
  self->at_max += max == zero ? 0 : at_max;
}

static void
add_codes(QcLayerError *self, const float *reference, const QcArray *codes)
{
  QcSpan span = span_along(&codes->shape, self->pair->coding.axis);
  float chunk[CHUNK];

  for (gint64 plane = 0; plane < span.outer * span.size; plane++) {
    for (gint64 at = plane * span.inner, end = at + span.inner; at < end; at += CHUNK) {
      int count = MIN(end - at, CHUNK);
      qc_convert(chunk, QC_DTYPE_FLOAT32, qc_array_at(codes, at), codes->dtype, count);
      decode(self, plane % span.size, chunk, count);
      qc_sums_add(&self->accumulated, reference + at, chunk, count);
    }
  }
}

gboolean
qc_layer_error_add(QcLayerError *self, QcScanner *scanner, const QcArray *reference,
                   const QcArray *observed, GError **error)
{
  const QcPair *pair = self->pair;
  gint64 count = qc_shape_count(&reference->shape);

  if (!qc_shape_equal(&reference->shape, &observed->shape))
    return qc_fail(error, QC_ERROR_MISMATCH, "tensor '%s' has a different shape in each model",
                   pair->tensor->name);
  if (count == 0)
    return TRUE;

  GMutex unshared;
  g_mutex_init(&unshared);
  gboolean finite = qc_scanner_add(scanner, reference->data, count, 1, self->values, &unshared);
  g_mutex_clear(&unshared);
  if (!finite)
    return qc_fail(error, QC_ERROR_INVALID_DATA,
                   "tensor '%s' of the float model holds NaN or infinity", pair->tensor->name);

  qc_extents_add(self->channels, reference, qc_value_channel_axis(pair->tensor));
  if (pair->rounded)
    add_codes(self, reference->data, observed);
  else
    qc_sums_add(&self->accumulated, reference->data, observed->data, count);
  return TRUE;
}
