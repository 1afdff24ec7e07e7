/* The statistics of the latest samples: a ring of blocks, of which the oldest is dropped whole. */
#pragma once

#include "calibrate/qc-statistics-private.h"

/* Starts out as zeros, which forgets nothing. */
typedef struct {
  guint64 limit;
  guint64 n_samples;
  GQueue blocks; /* QcStatistics, oldest first */
} QcSampleWindow;

/* How many samples the next part may hold at most. */
guint64 qc_sample_window_get_room(const QcSampleWindow *self);
void qc_sample_window_add(QcSampleWindow *self, QcStatistics *part);
/* For a window that is not empty. */
QcStatistics *qc_sample_window_sum(const QcSampleWindow *self, QcPreprocess *preprocess);
void qc_sample_window_clear(QcSampleWindow *self);

/* Replaces `*total`, which may be NULL, with its sum with `part`, from the same calibrator. */
void qc_statistics_accumulate(QcStatistics **total, QcStatistics *part);
