/* The methods that qc_recover() tries. */
#pragma once

#include "experiment/qc-effects.h"
#include "recover/qc-recover.h"
#include "results/qc-tensor-decoder.h"

/* The best so far. The recipe's statistics and tables belong to it. */
typedef struct {
  const QcRecoveryOptions *options;
  QcExperiment experiment;
  QcTensorDecoder *decoder;
  QcRecipe recipe;
  QcScheme *scheme;
  double noise, loss; /* on the held-out samples; the loss only for boxes and masks */
  QcScheme *ranked;   /* an earlier scheme, whose ports `ranking` has */
  GArray *ranking;    /* QcSensitivity */
} QcRecovery;

/* qc-recover.c. These change `scheme` only if the held-out samples gain. */
gboolean qc_recovery_keep_if_better(QcRecovery *self, QcScheme *scheme, GError **error);
/* Builds the recipe, and refits the layers. */
gboolean qc_recovery_try_refitting(QcRecovery *self, GError **error);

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
/* Adds to the recipe's range factors those that lessen the noisiest tensors' effects. */
gboolean qc_search_ranges(const QcScheme *scheme, const QcRecipe *recipe,
                          const GArray *sensitivities, const QcExperiment *experiment,
                          GError **error);

/* qc-flips.c: the percentage of new samples whose top class changes, and the interval that the
 * samples allow */
typedef struct {
  double expected, least, most;
} QcFlips;

gboolean qc_expect_flips(const QcExperiment *experiment, const QcScheme *scheme, QcFlips *flips,
                         GError **error);

/* qc-budget.c: leaves tensors in float until max-flips or max-loss is met, and tells the user */
gboolean qc_recovery_meet_budget(QcRecovery *self, GError **error);
