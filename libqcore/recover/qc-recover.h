/* Wins accuracy back, with forward passes over the samples that calibration kept. */
#pragma once

#include "quantize/qc-scheme.h"

typedef struct {
  guint threads;    /* 0 for the default */
  double max_flips; /* a percentage, or negative */
  /* For a quick trial: no range is searched, and only the nodes in this set of names are refitted.
   * NULL otherwise. */
  GHashTable *only_layers;
} QcRecoveryOptions;

/* The scheme's graph may be an equalized copy. Fails soon after the thread's current GCancellable
 * is cancelled. */
QcScheme *qc_recover(QcGraph *graph, const QcRecipe *recipe, const QcRecoveryOptions *options,
                     GError **error);

gboolean qc_graph_check_classifier(const QcGraph *graph, GError **error);
