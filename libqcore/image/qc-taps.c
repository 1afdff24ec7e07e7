#include "image/qc-taps.h"

#include <math.h>

static double
triangle(double x)
{
  return fmax(1 - fabs(x), 0);
}

/* Keys' cubic with a = -0.5. */
static double
cubic(double x)
{
  x = fabs(x);
  if (x < 1)
    return (1.5 * x - 2.5) * x * x + 1;
  return x < 2 ? -0.5 * (((x - 5) * x + 8) * x - 4) : 0;
}

static double
sinc(double x)
{
  return x == 0 ? 1 : sin(G_PI * x) / (G_PI * x);
}

static double
lanczos3(double x)
{
  return fabs(x) < 3 ? sinc(x) * sinc(x / 3) : 0;
}

static const struct {
  double (*curve)(double);
  double radius;
  gboolean antialias; /* widens with the reduction, so that every source pixel counts */
} filters[] = {
    [QC_FILTER_NEAREST] = {NULL, 1, FALSE},       [QC_FILTER_BILINEAR] = {triangle, 1, TRUE},
    [QC_FILTER_BICUBIC] = {cubic, 2, TRUE},       [QC_FILTER_LANCZOS] = {lanczos3, 3, TRUE},
    [QC_FILTER_LINEAR_CV] = {triangle, 1, FALSE},
};

static double
find_widening(QcImageFilter filter, double ratio)
{
  return filters[filter].antialias ? fmax(ratio, 1) : 1;
}

gsize
qc_filter_count_pairs(QcImageFilter filter, double ratio)
{
  return (gsize)ceil(filters[filter].radius * find_widening(filter, ratio)) + 1;
}

void
qc_filter_find_footprint(QcImageFilter filter, double centre, double ratio, int size,
                         QcFootprint *footprint)
{
  double widening = find_widening(filter, ratio);
  double reach = filters[filter].radius * widening, narrowing = 1 / widening;

  if (filter == QC_FILTER_NEAREST) {
    footprint->first = MIN((int)centre, size - 1);
    footprint->count = 1;
    footprint->weights[0] = 1;
    return;
  }
  footprint->first = MAX((int)(centre - reach + 0.5), 0);
  footprint->count = MIN((int)(centre + reach + 0.5), size) - footprint->first;
  for (int i = 0; i < footprint->count; i++)
    footprint->weights[i] =
        filters[filter].curve((footprint->first + i - centre + 0.5) * narrowing);
}

/* Pillow finds nearest pixels by repeated addition, whose rounding decides the ties. */
static double
first_nearest_centre(const QcResizeAxis *axis, double ratio)
{
  gint64 added = MIN(axis->first, 1 << 20);
  double centre = ratio / 2;

  for (gint64 i = 0; i < added; i++)
    centre += ratio;
  return centre + (double)(axis->first - added) * ratio;
}

static void
store_weights(const QcFootprint *footprint, QcWeightPair *pairs)
{
  double total = 0;

  for (int i = 0; i < footprint->count; i++)
    total += footprint->weights[i];
  for (int i = 0; i < footprint->count; i++) {
    double weight = footprint->weights[i] / total * (1 << QC_WEIGHT_BITS);
    gint32 fixed = (gint32)(weight + copysign(0.5, weight));

    pairs[i / 2].low[i % 2] = fixed & ((1 << QC_WEIGHT_LOW_BITS) - 1);
    pairs[i / 2].high[i % 2] = fixed >> QC_WEIGHT_LOW_BITS;
  }
}

QcTaps *
qc_taps_new(const QcResizeAxis *axis, QcImageFilter wanted)
{
  QcImageFilter filter = axis->scaled == axis->source ? QC_FILTER_NEAREST : wanted;
  double ratio = axis->source / (double)axis->scaled;
  gsize max_pairs = qc_filter_count_pairs(filter, ratio);
  double nearest = filter == QC_FILTER_NEAREST ? first_nearest_centre(axis, ratio) : 0;
  g_autofree double *weights = g_try_new(double, 2 * max_pairs);
  g_autoptr(QcTaps) self = g_new0(QcTaps, 1);

  self->axis = *axis;
  self->windows = g_try_new(QcTapWindow, axis->count);
  self->pairs = g_try_new0(QcWeightPair, axis->count * max_pairs);
  if (!weights || !self->windows || !self->pairs)
    return NULL;

  for (int i = 0; i < axis->count; i++) {
    double centre =
        filter == QC_FILTER_NEAREST ? nearest : ((double)(axis->first + i) + 0.5) * ratio;
    QcFootprint footprint = {.weights = weights};
    QcWeightPair *pairs = self->pairs + i * max_pairs;

    nearest += ratio;
    qc_filter_find_footprint(filter, centre, ratio, axis->source, &footprint);
    store_weights(&footprint, pairs);
    if (i == 0)
      self->first_line = footprint.first;
    self->windows[i] = (QcTapWindow){footprint.first - self->first_line, footprint.count, pairs};
    self->n_lines = self->windows[i].line + footprint.count;
  }
  return g_steal_pointer(&self);
}

void
qc_taps_free(QcTaps *self)
{
  g_free(self->windows);
  g_free(self->pairs);
  g_free(self);
}
