/* The methods that qc_recover() tries. */
#pragma once

#include "experiment/qc-effects.h"
#include "quantize/qc-scheme.h"

/* qc-refit.c: changes the scheme's integers in place. `only` is a set of node names, or NULL. */
gboolean qc_refit_layers(QcScheme *scheme, const QcRecipe *recipe, const QcExperiment *experiment,
                         GHashTable *only, GError **error);

/* qc-sensitivity.c: the noise in the outputs when one tensor alone is quantized */
typedef struct {
  QcPortConfig *port; /* a root */
  double noise;
} QcSensitivity;

/* A QcSensitivity for each activation that has a scale of its own, the noisiest first. */
GArray *qc_rank_activations(const QcScheme *scheme, const QcRecipe *recipe,
                            const QcExperiment *experiment, GError **error);
void qc_sort_sensitivities(GArray *sensitivities);
/* Adds to `factors`, as QcRecipe has them, those that lessen the noisiest tensors' effects. */
gboolean qc_search_ranges(const QcScheme *scheme, const GArray *sensitivities,
                          const QcExperiment *experiment, GHashTable *factors, GError **error);

/* qc-flips.c: the percentage of new samples whose top class changes, and the interval that the
 * samples allow */
typedef struct {
  double expected, least, most;
} QcFlips;

gboolean qc_expect_flips(const QcExperiment *experiment, const QcScheme *scheme, QcFlips *flips,
                         GError **error);

/* The noisiest few tensors hold much of the noise. */
#define QC_FEW_TENSORS 4

/* qc-budget.c: the names of the quantized tensors, in the order in which to leave them in float */
GPtrArray *qc_order_by_worth(const QcScheme *scheme, const QcRecipe *recipe,
                             const QcExperiment *experiment, GError **error);
/* Tells the user what became of max-flips. */
void qc_report_flips(QcScheme *scheme, const QcRecipe *recipe, const QcExperiment *experiment,
                     QcFlips flips, double max_flips);
