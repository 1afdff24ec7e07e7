/* What a layer multiplies its weights by, at some places of each sample. */
#pragma once

#include "experiment/qc-experiment.h"
#include "qgraph/qc-layer.h"
#include "recover/qc-matrix.h"

typedef struct {
  const QcNode *node;
  const QcNode *sized; /* the same node, with the shapes that calibration saw */
  QcLayer layer;
  gint64 per_sample; /* places */
} QcPatching;

/* Enough places for a sound covariance, within a bound on memory. */
QcPatching qc_patching_plan(const QcNode *node, const QcNode *sized, guint n_samples);

/* For each layer, a dense matrix of floats, with a row for each input channel and tap, and a column
 * for each place. The layers are the nodes of the front's graph that are named like the
 * sized ones, and the front moves up to them. */
GPtrArray *qc_patches_gather(const QcPatching *layers, guint count, QcFront *front, GError **error);
