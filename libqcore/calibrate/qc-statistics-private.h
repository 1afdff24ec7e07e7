#pragma once

#include "base/qc-shape.h"
#include "calibrate/qc-distribution-private.h"
#include "calibrate/qc-reservoir.h"
#include "calibrate/qc-statistics.h"
#include "calibrate/qc-variety.h"

struct _QcStatistics {
  char *origin; /* a file's path, for messages; or NULL */
  guint64 model_hash;
  guint64 n_samples;
  QcPreprocess *preprocess; /* NULL when tensors were fed directly */
  GArray *input_shapes;     /* QcShape: for each input, those of the largest run */
  GHashTable *tensors;      /* name to QcDistribution */
  QcReservoir reservoir;
  QcVariety variety;
};

QcStatistics *qc_statistics_new(guint64 model_hash, QcPreprocess *preprocess);
/* The copy shares the distributions, and has no samples. */
QcStatistics *qc_statistics_copy(const QcStatistics *self);
/* Keeps whichever shapes are larger. */
void qc_statistics_note_shapes(QcStatistics *self, const QcShape *shapes, guint n_shapes);
QcStatistics *qc_statistics_read(const char *path, GError **error);
