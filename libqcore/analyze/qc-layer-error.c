#include "analyze/qc-layer-error.h"

#include "base/qc-isa.h"

#include "base/qc-error.h"
#include "calibrate/qc-distribution-private.h"
#include "calibrate/qc-observed.h"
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

void
qc_cause_suggest(QcCause *self, const char *key, const char *value)
{
  gboolean plain = !value[strspn(value, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS ",-./:_")];
  g_autofree char *word = plain ? g_strdup(value) : g_shell_quote(value);
  QcRemedy remedy = {
      .key = key, .value = g_strdup(value), .flag = g_strdup_printf("--%s=%s", key, word)};

  g_array_append_val(self->remedies, remedy);
}

QcLayerError *
qc_layer_error_new(const QcPair *pair)
{
  QcLayerError *self = g_new0(QcLayerError, 1);

  self->pair = pair;
  self->weights.tensor = pair->quantized_node ? pair->node->outputs[0]->name : pair->tensor->name;
  self->weights.quantized_node = pair->quantized_node;
  self->activation.tensor = pair->tensor->name;
  self->activation.params = pair->inherited ? NULL : pair->params;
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

static QC_MULTIVERSION(void, widen_by_plane, (QcExtent * extent, const float *values, gint64 count),
                       (extent, values, count))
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

/* Counts the quantized values at the limits, and dequantizes all in place. */
static QC_MULTIVERSION(void, dequantize,
                       (QcLayerError * self, gint64 channel, float *values, int count),
                       (self, channel, values, count))
{
  const QcQuantParams *params = self->pair->params;
  float scale = params->scales[channel], zero = (float)params->zero_points[channel];
  float min = (float)params->min, max = (float)params->max;
  int nonzero = 0, at_min = 0, at_max = 0;

  for (int i = 0; i < count; i++) {
    nonzero += values[i] != zero;
    at_min += values[i] == min;
    at_max += values[i] == max;
    values[i] = (values[i] - zero) * scale;
  }
  self->nonzero += nonzero;
  self->at_min += min == zero ? 0 : at_min;
  self->at_max += max == zero ? 0 : at_max;
}

static void
add_quantized(QcLayerError *self, const float *reference, const QcArray *values)
{
  QcSpan span = span_along(&values->shape, self->pair->params->axis);
  float chunk[CHUNK];

  for (gint64 plane = 0; plane < span.outer * span.size; plane++) {
    for (gint64 at = plane * span.inner, end = at + span.inner; at < end; at += CHUNK) {
      int count = MIN(end - at, CHUNK);
      qc_convert(chunk, QC_DTYPE_FLOAT32, qc_array_at(values, at), values->dtype, count);
      dequantize(self, plane % span.size, chunk, count);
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
  if (pair->params)
    add_quantized(self, reference->data, observed);
  else
    qc_sums_add(&self->accumulated, reference->data, observed->data, count);
  return TRUE;
}
