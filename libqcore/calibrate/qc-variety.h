/* How much the samples differ from each other, judged at a few fixed places of the first input. */
#pragma once

#include "calibrate/qc-distribution-private.h"
#include "runtime/qc-feed.h"

#define QC_VARIETY_PLACES 256

/* Only exact sums, so that neither order nor sharding matters. Start from zeros. */
typedef struct {
  QcSum n_samples;
  QcSum sums[QC_VARIETY_PLACES];
  QcSum squares; /* of all places */
} QcVariety;

void qc_variety_add_run(QcVariety *self, const QcFeed *feed, gint64 run);
void qc_variety_add(QcVariety *self, const QcVariety *other);

/* The share of the values' variance that is between samples and not between places: near 1 for
 * unrelated photos, and near 0 for a still camera. NaN with fewer than two samples. */
double qc_variety_get_share(const QcVariety *self);
