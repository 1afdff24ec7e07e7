/* What a layer multiplies its weights by, at some places of each sample. */
#pragma once

#include "recover/qc-matrix.h"
#include "recover/qc-trials.h"
#include "runtime/qc-layer.h"

typedef struct {
  const QcNode *node, *sized;
  QcLayer layer;
  gint64 per_sample; /* places */
} QcPatching;

/* Enough places for a sound covariance, within a bound on memory. */
QcPatching qc_patching_plan(const QcNode *node, const QcNode *sized, guint n_samples);

/* For each layer, a dense matrix of floats, with a row for each input channel and tap, and a column
 * for each place. The layers are the nodes of `graph` that are named like the sized ones. */
GPtrArray *qc_patches_gather(const QcPatching *layers, guint count, const QcTrials *trials,
                             const QcGraph *graph, GError **error);
