#pragma once

#include "calibrate/qc-distribution.h"

/* Bin i counts the values x other than 0 with floor(x / 2^exponent) = i - QC_ZERO_BIN. */
#define QC_N_BINS 16384
#define QC_ZERO_BIN (QC_N_BINS / 2)
#define QC_MIN_EXPONENT (-100)

/* Sums are whole multiples of 2^-48, so that their order cannot matter. They wrap around. */
typedef unsigned __int128 QcSum;

typedef struct {
  QcSum sum;
  float min, max;
} QcChannel;

struct _QcDistribution {
  guint64 count, zeros;
  guint64 n_peaks;
  QcSum peaks; /* of each run's largest magnitude */
  float min, max;
  int exponent;
  guint n_channels;
  QcChannel *channels;
  guint64 *bins;
};

QcSum qc_sum_from(double value);
double qc_sum_mean(QcSum sum, guint64 count);
/* The smallest exponent whose bins hold this magnitude. */
int qc_exponent_for(float magnitude);
int qc_bin_of(float value, int exponent);

QcDistribution *qc_distribution_new(guint n_channels);
/* Widens the bins, if they are narrower than 2^exponent. */
void qc_distribution_coarsen(QcDistribution *self, int exponent);
/* Both must have the same number of channels. */
void qc_distribution_add(QcDistribution *self, const QcDistribution *other);
QcDistribution *qc_distribution_copy(const QcDistribution *self);
