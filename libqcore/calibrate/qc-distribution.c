#include "calibrate/qc-distribution-private.h"

#include <math.h>

#define UNITS_PER_ONE 0x1p48

/**
 * QcDistribution:
 *
 * What calibration has seen of one tensor. It does not depend on the order of the samples.
 */
G_DEFINE_BOXED_TYPE(QcDistribution, qc_distribution, qc_distribution_ref, qc_distribution_unref)

QcSum
qc_sum_from(double value)
{
  double units = value * UNITS_PER_ONE;

  if (fabs(units) < 0x1p62)
    return (QcSum)(__int128)(gint64)units;
  return (QcSum)(__int128)CLAMP(units, -0x1p110, 0x1p110);
}

double
qc_sum_mean(QcSum sum, guint64 count)
{
  return count ? (double)(__int128)sum / UNITS_PER_ONE / (double)count : 0;
}

int
qc_exponent_for(float magnitude)
{
  int exponent;

  (void)frexpf(magnitude, &exponent);
  return magnitude > 0 ? MAX(exponent - 13, QC_MIN_EXPONENT) : QC_MIN_EXPONENT;
}

int
qc_bin_of(float value, int exponent)
{
  return (int)floor(ldexp(value, -exponent)) + QC_ZERO_BIN;
}

QcDistribution *
qc_distribution_new(guint n_channels)
{
  QcDistribution *self = g_atomic_rc_box_new0(QcDistribution);

  self->min = INFINITY;
  self->max = -INFINITY;
  self->exponent = QC_MIN_EXPONENT;
  self->n_channels = n_channels;
  self->channels = g_new(QcChannel, n_channels);
  self->bins = g_new0(guint64, QC_N_BINS);
  for (guint channel = 0; channel < n_channels; channel++)
    self->channels[channel] = (QcChannel){0, INFINITY, -INFINITY};
  return self;
}

static void
add_bins(guint64 *to, const guint64 *from, int shift)
{
  for (int bin = 0; bin < QC_N_BINS; bin++)
    if (from[bin])
      to[((bin - QC_ZERO_BIN) >> MIN(shift, 30)) + QC_ZERO_BIN] += from[bin];
}

void
qc_distribution_coarsen(QcDistribution *self, int exponent)
{
  if (exponent <= self->exponent)
    return;
  if (self->count > self->zeros) {
    g_autofree guint64 *old = self->bins;
    self->bins = g_new0(guint64, QC_N_BINS);
    add_bins(self->bins, old, exponent - self->exponent);
  }
  self->exponent = exponent;
}

void
qc_distribution_add(QcDistribution *self, const QcDistribution *other)
{
  qc_distribution_coarsen(self, other->exponent);
  add_bins(self->bins, other->bins, self->exponent - other->exponent);
  self->count += other->count;
  self->zeros += other->zeros;
  self->n_peaks += other->n_peaks;
  self->peaks += other->peaks;
  self->min = MIN(self->min, other->min);
  self->max = MAX(self->max, other->max);
  for (guint i = 0; i < self->n_channels; i++) {
    QcChannel *to = &self->channels[i];
    const QcChannel *from = &other->channels[i];
    *to = (QcChannel){to->sum + from->sum, MIN(to->min, from->min), MAX(to->max, from->max)};
  }
}

QcDistribution *
qc_distribution_copy(const QcDistribution *self)
{
  QcDistribution *copy = qc_distribution_new(self->n_channels);

  qc_distribution_add(copy, self);
  return copy;
}

/**
 * qc_distribution_ref:
 * @self: a distribution
 *
 * Returns: (transfer full): @self
 */
QcDistribution *
qc_distribution_ref(QcDistribution *self)
{
  return g_atomic_rc_box_acquire(self);
}

static void
clear_distribution(gpointer data)
{
  QcDistribution *self = data;

  g_free(self->channels);
  g_free(self->bins);
}

/**
 * qc_distribution_unref:
 * @self: (transfer full): a distribution
 *
 * Drops a reference.
 */
void
qc_distribution_unref(QcDistribution *self)
{
  g_atomic_rc_box_release_full(self, clear_distribution);
}

/**
 * qc_distribution_get_range:
 * @self: a distribution
 * @min: (out): the smallest value
 * @max: (out): the largest value
 *
 * Gives the exact extremes.
 */
void
qc_distribution_get_range(const QcDistribution *self, float *min, float *max)
{
  *min = self->min;
  *max = self->max;
}

/**
 * qc_distribution_get_count:
 * @self: a distribution
 *
 * Returns: how many values were seen, zeros included
 */
guint64
qc_distribution_get_count(const QcDistribution *self)
{
  return self->count;
}

/**
 * qc_distribution_get_zeros:
 * @self: a distribution
 *
 * Returns: how many values were exactly 0; the histogram leaves them out
 */
guint64
qc_distribution_get_zeros(const QcDistribution *self)
{
  return self->zeros;
}

/**
 * qc_distribution_get_mean_peak:
 * @self: a distribution
 *
 * Returns: the mean, over the samples, of each one's largest magnitude
 */
double
qc_distribution_get_mean_peak(const QcDistribution *self)
{
  return qc_sum_mean(self->peaks, self->n_peaks);
}

/**
 * qc_distribution_get_histogram:
 * @self: a distribution
 * @start: (out): the lower edge of the first bin
 * @width: (out): the width of each bin, a power of two
 * @n_bins: (out): the number of bins
 *
 * Returns: (array length=n_bins) (transfer none): counts of the values other than 0
 */
const guint64 *
qc_distribution_get_histogram(const QcDistribution *self, double *start, double *width,
                              gsize *n_bins)
{
  int first = qc_bin_of(self->min, self->exponent), last = qc_bin_of(self->max, self->exponent);

  *width = ldexp(1, self->exponent);
  *start = floor(self->min / *width) * *width;
  *n_bins = last - first + 1;
  return self->bins + first;
}

/**
 * qc_distribution_get_n_channels:
 * @self: a distribution
 *
 * Returns: the number of channels; 1 for a tensor without a channel axis
 */
guint
qc_distribution_get_n_channels(const QcDistribution *self)
{
  return self->n_channels;
}

/**
 * qc_distribution_get_channel:
 * @self: a distribution
 * @channel: which one
 * @min: (out) (optional): its smallest value
 * @max: (out) (optional): its largest value
 * @mean: (out) (optional): its mean
 *
 * Describes one channel.
 */
void
qc_distribution_get_channel(const QcDistribution *self, guint channel, float *min, float *max,
                            double *mean)
{
  g_return_if_fail(channel < self->n_channels);

  if (min)
    *min = self->channels[channel].min;
  if (max)
    *max = self->channels[channel].max;
  if (mean)
    *mean = qc_sum_mean(self->channels[channel].sum, self->count / self->n_channels);
}
