/* A bounded set of real samples: those with the smallest hashes, so that order does not matter. */
#pragma once

#include "runtime/qc-feed.h"

#define QC_DEFAULT_KEPT_SAMPLES 128

typedef struct {
  guint64 hash;
  GPtrArray *tensors; /* QcTensor, by input */
} QcSample;

typedef struct {
  guint limit;
  gboolean unsaved; /* no one asked for the samples to be stored */
  GArray *samples;  /* QcSample, by hash; equal ones are kept once */
} QcReservoir;

void qc_reservoir_init(QcReservoir *self, guint limit);
void qc_reservoir_clear(QcReservoir *self);
/* It takes a reference if it keeps the sample. */
void qc_reservoir_offer(QcReservoir *self, GPtrArray *tensors);
/* Also raises the limit to the other's. */
void qc_reservoir_add(QcReservoir *self, const QcReservoir *other);

/* One run's inputs, as tensors with memory of their own. */
GPtrArray *qc_feed_copy_run(const QcFeed *feed, gint64 run, GError **error);
