#include "calibrate/qc-drift.h"

#include <math.h>

#define TAIL_SHARE 1e-4

typedef struct {
  const guint64 *bins;
  gsize n_bins;
  double start, width;
} Histogram;

static Histogram
histogram_of(const QcDistribution *distribution)
{
  Histogram result;

  result.bins =
      qc_distribution_get_histogram(distribution, &result.start, &result.width, &result.n_bins);
  return result;
}

static void
find_usual_range(const QcDistribution *distribution, double *low, double *high)
{
  Histogram histogram = histogram_of(distribution);
  guint64 allowed = (guint64)(TAIL_SHARE * (double)distribution->count), below = 0, above = 0;
  gsize first = 0, last = histogram.n_bins - 1;

  for (; first < last && below + histogram.bins[first] <= allowed; first++)
    below += histogram.bins[first];
  for (; last > first && above + histogram.bins[last] <= allowed; last--)
    above += histogram.bins[last];
  *low = histogram.start + (double)first * histogram.width;
  *high = histogram.start + (double)(last + 1) * histogram.width;
  if (distribution->zeros > 0) {
    *low = fmin(*low, 0);
    *high = fmax(*high, 0);
  }
}

/* Zeros never count, since every quantized range holds them. */
static double
share_beyond(const QcDistribution *calibrated, const QcDistribution *recent)
{
  if (calibrated->count == 0 || recent->count == 0)
    return 0;

  Histogram histogram = histogram_of(recent);
  guint64 outside = 0;
  double low, high;

  find_usual_range(calibrated, &low, &high);
  for (gsize bin = 0; bin < histogram.n_bins; bin++) {
    double edge = histogram.start + (double)bin * histogram.width;
    if (edge >= high || edge + histogram.width <= low)
      outside += histogram.bins[bin];
  }
  return (double)outside / (double)recent->count;
}

double
qc_measure_drift(const QcStatistics *calibrated, const QcStatistics *recent, const char **tensor)
{
  GHashTableIter iter;
  gpointer name, distribution;
  double worst = 0;

  *tensor = NULL;
  g_hash_table_iter_init(&iter, recent->tensors);
  while (g_hash_table_iter_next(&iter, &name, &distribution)) {
    const QcDistribution *before = g_hash_table_lookup(calibrated->tensors, name);
    double share = before ? share_beyond(before, distribution) : 0;
    if (share > worst) {
      worst = share;
      *tensor = name;
    }
  }
  return worst;
}
