/* The steps that qc_recover() tries. */
#pragma once

#include "quantize/qc-scheme.h"
#include "recover/qc-trials.h"

/* qc-refit.c: changes the scheme's integers in place */
gboolean qc_refit_layers(QcScheme *scheme, const QcRecipe *recipe, const QcTrials *trials,
                         GError **error);

/* qc-sensitivity.c: the noise in the outputs when one tensor alone is rounded */
typedef struct {
  QcPortConfig *port; /* a root */
  double noise;
} QcEffect;

/* A QcEffect for each activation that has a scale of its own, the noisiest first. */
GArray *qc_rank_activations(const QcScheme *scheme, const QcTrials *trials, GError **error);
/* Adds to `factors`, as QcRecipe has them, those that lessen the noisiest tensors' effects. */
gboolean qc_search_ranges(const QcScheme *scheme, const GArray *effects, const QcTrials *trials,
                          GHashTable *factors, GError **error);

/* qc-flips.c: the percentage of new samples whose top class is expected to change */
gboolean qc_expect_flips(const QcTrials *trials, const QcGraph *quantized, double *flips,
                         GError **error);

/* qc-budget.c: adds to the recipe's `unrounded` until at most `max_flips` are expected, or no
 * tensor is left that helps */
gboolean qc_choose_unrounded(const QcScheme *scheme, const QcRecipe *recipe, const QcTrials *trials,
                             double max_flips, GError **error);
/* Tells the user what became of max-flips. */
gboolean qc_report_flips(QcScheme *scheme, const QcRecipe *recipe, const QcTrials *trials,
                         double max_flips, GError **error);
