#include "calibrate/qc-tail.h"

#include "calibrate/qc-distribution-private.h"

#include <math.h>

void
qc_tail_init(QcTail *self, const QcDistribution *distribution, QcTailSides sides)
{
  const guint64 *zero_bin = distribution->bins + QC_ZERO_BIN;
  double below = sides & QC_TAIL_NEGATIVE ? -distribution->min : 0;
  double above = sides & QC_TAIL_POSITIVE ? distribution->max : 0;

  self->width = ldexp(1, distribution->exponent);
  self->extreme = MAX(MAX(below, above), 0);
  self->n_bins = self->extreme > 0 ? (int)(self->extreme / self->width) + 1 : 0;
  self->beyond = g_new0(QcMoments, self->n_bins + 1);
  for (int bin = self->n_bins - 1; bin >= 0; bin--) {
    double count = (double)((below > 0 ? zero_bin[-1 - bin] : 0) + (above > 0 ? zero_bin[bin] : 0));
    double value = MIN((bin + 0.5) * self->width, self->extreme);
    const QcMoments *next = &self->beyond[bin + 1];
    self->beyond[bin] = (QcMoments){next->count + count, next->sum + count * value,
                                    next->squares + count * value * value};
  }
}

void
qc_tail_clear(QcTail *self)
{
  g_clear_pointer(&self->beyond, g_free);
}

double
qc_tail_edge(const QcTail *self, int n_bins)
{
  return MIN(n_bins * self->width, self->extreme);
}

double
qc_tail_clipping_error(const QcTail *self, int n_bins)
{
  const QcMoments *clipped = &self->beyond[n_bins];
  double edge = qc_tail_edge(self, n_bins);

  return clipped->squares - 2 * edge * clipped->sum + edge * edge * clipped->count;
}

double
qc_distribution_share_outside(const QcDistribution *self, float min, float max)
{
  int first = qc_bin_of(CLAMP(min, self->min, self->max), self->exponent);
  int last = qc_bin_of(CLAMP(max, self->min, self->max), self->exponent);
  guint64 outside = 0;

  for (int bin = 0; bin < QC_N_BINS; bin++)
    outside += bin < first || bin > last ? self->bins[bin] : 0;
  return outside ? (double)outside / (double)(self->count - self->zeros) : 0;
}
