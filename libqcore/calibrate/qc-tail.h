/* One side of a distribution, as magnitudes, with running sums from its far end. */
#pragma once

#include "calibrate/qc-distribution.h"

typedef enum {
  QC_TAIL_NEGATIVE = 1,
  QC_TAIL_POSITIVE = 2,
  QC_TAIL_BOTH = 3,
} QcTailSides;

typedef struct {
  double count, sum, squares;
} QcMoments;

typedef struct {
  int n_bins; /* bin i holds magnitudes from i * width; 0 when the side is empty */
  double width, extreme;
  QcMoments *beyond; /* [i] covers bins i and up; [n_bins] is all 0 */
} QcTail;

void qc_tail_init(QcTail *self, const QcDistribution *distribution, QcTailSides sides);
void qc_tail_clear(QcTail *self);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(QcTail, qc_tail_clear)

/* The magnitude at which a range that keeps `n_bins` bins ends. */
double qc_tail_edge(const QcTail *self, int n_bins);
/* The sum of squared errors from clipping there. */
double qc_tail_clipping_error(const QcTail *self, int n_bins);

/* The share of the values other than 0 that lie outside a range. */
double qc_distribution_share_outside(const QcDistribution *self, float min, float max);
