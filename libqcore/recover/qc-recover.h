/* Wins accuracy back, with forward passes over the samples that calibration kept. */
#pragma once

#include "model/qc-model.h"
#include "quantize/qc-scheme.h"

typedef struct {
  QcModel *model;   /* the float one, whose decoder says what the task is */
  guint threads;    /* 0 for the default */
  double max_flips; /* a percentage, or negative */
  double max_loss;  /* points of the task's measure, or negative */
  /* For a quick trial: no range is searched, and only the nodes in this set of names are refitted.
   * NULL otherwise. */
  GHashTable *only_layers;
} QcRecoveryOptions;

/* The scheme's graph may be an equalized copy. Fails soon after the thread's current GCancellable
 * is cancelled. */
QcScheme *qc_recover(QcGraph *graph, const QcRecipe *recipe, const QcRecoveryOptions *options,
                     GError **error);

gboolean qc_graph_check_classifier(const QcGraph *graph, GError **error);
