#include "recover/qc-recover.h"

#include "base/qc-error.h"
#include "calibrate/qc-recorder.h"
#include "experiment/qc-row-order.h"
#include "experiment/qc-task.h"
#include "recover/qc-equalize.h"
#include "recover/qc-recovery.h"
#include "threads/qc-parallel.h"
#include "threads/qc-processors.h"

#include <math.h>

#define LEAST_SAMPLES 8
/* A method must take this share off the held-out noise; less may be chance. */
#define LEAST_GAIN 0.03
/* On a few samples, agreement moves by this many points by chance. */
#define CHANCE_POINTS 5
/* Equalization must do more, since it leaves channels less room before they clip. */
#define LEAST_EQUALIZATION_GAIN 0.1

static void
recovery_clear(QcRecovery *self)
{
  g_clear_pointer(&self->scheme, qc_scheme_unref);
  g_clear_pointer(&self->recipe.statistics, qc_statistics_unref);
  g_clear_pointer(&self->recipe.range_factors, g_hash_table_unref);
  g_clear_pointer(&self->recipe.left_in_float, g_hash_table_unref);
  g_clear_pointer(&self->ranking, g_array_unref);
  g_clear_pointer(&self->ranked, qc_scheme_unref);
  g_clear_object(&self->decoder);
  qc_experiment_clear(&self->experiment);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(QcRecovery, recovery_clear)

static gboolean
measure_held_out(const QcRecovery *self, const QcScheme *scheme, double *noise, GError **error)
{
  g_autoptr(QcGraph) quantized = scheme ? qc_scheme_emit(scheme, error) : NULL;

  return quantized && qc_experiment_measure(&self->experiment, quantized, self->experiment.held_out,
                                            noise, error);
}

static gboolean
has_agreement(const QcRecovery *self)
{
  QcTask task = qc_tensor_decoder_get_task(self->decoder);

  return task == QC_TASK_DETECT || task == QC_TASK_SEGMENT;
}

static gboolean
measure_loss(const QcRecovery *self, const QcScheme *scheme, double *loss, GError **error)
{
  g_autoptr(QcGraph) graph = qc_scheme_emit(scheme, error);
  g_autoptr(QcEvaluator) evaluator =
      graph ? qc_experiment_evaluate(&self->experiment, self->options->model, self->decoder, graph,
                                     self->experiment.held_out, error)
            : NULL;

  if (evaluator)
    *loss = qc_evaluator_get_loss(evaluator);
  return evaluator != NULL;
}

/* The task's measure decides where it differs by more than chance, and otherwise the noise. */
gboolean
qc_recovery_keep_if_better(QcRecovery *self, QcScheme *scheme, GError **error)
{
  double noise, loss = 0;

  if (!measure_held_out(self, scheme, &noise, error))
    return FALSE;
  if (has_agreement(self) && !measure_loss(self, scheme, &loss, error))
    return FALSE;
  g_debug("held-out noise %g and loss %g, against %g and %g", noise, loss, self->noise, self->loss);

  gboolean is_better = fabs(loss - self->loss) > CHANCE_POINTS
                           ? loss < self->loss
                           : noise < (1 - LEAST_GAIN) * self->noise;
  if (!self->scheme || is_better) {
    g_clear_pointer(&self->scheme, qc_scheme_unref);
    self->scheme = qc_scheme_ref(scheme);
    self->noise = noise;
    self->loss = loss;
  }
  return TRUE;
}

static QcScheme *
build_equalized(const QcRecovery *self, QcEqualization strength, QcStatistics **adjusted,
                GError **error)
{
  g_autoptr(QcGraph) graph =
      qc_equalize(self->scheme, self->recipe.statistics, strength, adjusted, error);
  QcRecipe recipe = self->recipe;

  recipe.statistics = *adjusted;
  return graph ? qc_scheme_build(graph, &recipe, error) : NULL;
}

typedef struct {
  const QcExperiment *experiment;
  QcRecorder *recorder;
} Recording;

static gboolean
record_sample(gpointer data, guint sample, guint thread, GError **error)
{
  const Recording *recording = data;
  const QcGraph *graph = qc_recorder_get_graph(recording->recorder);
  const GPtrArray *inputs = recording->experiment->inputs->pdata[sample];
  g_autoptr(QcFeed) feed =
      qc_feed_new(graph, (QcTensor **)inputs->pdata, graph->inputs->len, error);

  return feed && qc_recorder_run(recording->recorder, feed, 0, error);
}

static QcStatistics *
calibrate_on_fitted(const QcExperiment *experiment, QcGraph *graph, GError **error)
{
  Recording recording = {.experiment = experiment,
                         .recorder = qc_recorder_new(graph, "cpu", QC_NEEDS_USUAL, error)};
  QcStatistics *statistics = NULL;

  if (!recording.recorder)
    return NULL;
  if (qc_parallel_map(experiment->threads, experiment->fitted.end, record_sample, &recording,
                      g_cancellable_get_current(), error)) {
    statistics = qc_statistics_new(0, NULL);
    qc_recorder_move_to(recording.recorder, statistics);
  }
  qc_recorder_free(recording.recorder);
  return statistics;
}

/* Equalization can clip unseen data. So its strength is chosen with gains that come from the fitted
 * samples only, and the held-out ones show any clipping. */
static gboolean
try_equalizing(QcRecovery *self, GError **error)
{
  g_autoptr(QcStatistics) fitted =
      calibrate_on_fitted(&self->experiment, self->scheme->graph, error);
  double least = (1 - LEAST_EQUALIZATION_GAIN) * self->noise, noise;
  QcEqualization best = {0};

  if (!fitted)
    return FALSE;
  for (int halves = 0; halves <= 2; halves++) {
    QcEqualization strength = {
        .before_depthwise = 1, .before_dense = (float)halves / 2, .extremes = fitted};
    g_autoptr(QcStatistics) adjusted = NULL;
    g_autoptr(QcScheme) scheme = build_equalized(self, strength, &adjusted, error);
    if (!measure_held_out(self, scheme, &noise, error))
      return FALSE;
    if (noise < least) {
      least = noise;
      best = strength;
    }
  }
  if (!best.extremes)
    return TRUE;

  g_autoptr(QcStatistics) adjusted = NULL;
  best.extremes = self->recipe.statistics;
  g_autoptr(QcScheme) scheme = build_equalized(self, best, &adjusted, error);
  if (!qc_recovery_keep_if_better(self, scheme, error))
    return FALSE;
  if (self->scheme == scheme) {
    qc_statistics_unref(self->recipe.statistics);
    self->recipe.statistics = g_steal_pointer(&adjusted);
  }
  return TRUE;
}

static gboolean
try_ranges(QcRecovery *self, GError **error)
{
  GHashTable *factors = self->recipe.range_factors;

  self->ranked = qc_scheme_ref(self->scheme);
  self->ranking = qc_rank_activations(self->scheme, &self->recipe, &self->experiment, error);
  if (!self->ranking ||
      !qc_search_ranges(self->scheme, &self->recipe, self->ranking, &self->experiment, error))
    return FALSE;
  if (g_hash_table_size(factors) == 0)
    return TRUE;

  g_autoptr(QcScheme) scheme = qc_scheme_build(self->scheme->graph, &self->recipe, error);
  if (!qc_recovery_keep_if_better(self, scheme, error))
    return FALSE;
  if (self->scheme != scheme)
    g_hash_table_remove_all(factors);
  return TRUE;
}

gboolean
qc_recovery_try_refitting(QcRecovery *self, GError **error)
{
  g_autoptr(QcScheme) scheme = qc_scheme_build(self->scheme->graph, &self->recipe, error);

  return scheme &&
         qc_refit_layers(scheme, &self->recipe, &self->experiment, self->options->only_layers,
                         error) &&
         qc_recovery_keep_if_better(self, scheme, error);
}

static gboolean
check_samples(const QcStatistics *statistics, GError **error)
{
  if (statistics->reservoir.limit > 0)
    return TRUE;
  return qc_fail(error, QC_ERROR_INVALID_OPTION,
                 "effort=high, max-flips and max-loss need samples, but calibration kept none; set "
                 "keep-samples when calibrating");
}

/* Decoders take one sample's final outputs, which an experiment does not always have. */
static gboolean
choose_decoder(QcRecovery *self, QcGraph *graph, GError **error)
{
  g_autoptr(QcGraph) single = qc_graph_for_one_sample(graph);
  const QcShape *shape = &((QcValue *)single->inputs->pdata[0])->shape;
  gboolean has_fixed_batch = shape->rank > 1 && shape->dims[0] > 1;
  gboolean can_decode = !has_fixed_batch && !qc_graph_filters_rows(graph);

  self->decoder = qc_tensor_decoder_new(self->options->model, can_decode ? NULL : "none", error);
  return self->decoder != NULL;
}

QcScheme *
qc_recover(QcGraph *graph, const QcRecipe *recipe, const QcRecoveryOptions *options, GError **error)
{
  gboolean has_budget = options->max_flips >= 0 || options->max_loss >= 0;
  const QcReservoir *reservoir = &recipe->statistics->reservoir;
  g_autoptr(QcScheme) fast =
      check_samples(recipe->statistics, error) ? qc_scheme_build(graph, recipe, error) : NULL;

  if (!fast || (options->max_flips >= 0 && !qc_graph_check_classifier(graph, error)))
    return NULL;
  if (reservoir->samples->len < LEAST_SAMPLES) {
    qc_scheme_warn(fast,
                   "%u different samples are too few to tell whether tuning helps%s, so this is "
                   "the result of effort=fast; give at least %d, and better 100",
                   reservoir->samples->len, has_budget ? " or the limit is met" : "",
                   LEAST_SAMPLES);
    qc_scheme_advise(fast, recipe);
    return g_steal_pointer(&fast);
  }

  g_auto(QcRecovery) self = {
      .recipe = *recipe,
      .experiment = {.threads = qc_resolve_threads(options->threads), .by_channel = TRUE},
      .options = options,
  };
  qc_statistics_ref(self.recipe.statistics);
  self.recipe.range_factors = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
  self.recipe.left_in_float = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
  if (!choose_decoder(&self, graph, error))
    return NULL;
  self.experiment.uses_logits = !has_agreement(&self);
  if (!qc_experiment_start(&self.experiment, graph, reservoir, error))
    return NULL;
  if (!qc_recovery_keep_if_better(&self, fast, error))
    return NULL;
  if (!recipe->equalized_ranges && !try_equalizing(&self, error))
    return NULL;
  if (!options->only_layers && !try_ranges(&self, error))
    return NULL;
  if (!qc_recovery_try_refitting(&self, error))
    return NULL;
  if (has_budget && !qc_recovery_meet_budget(&self, error))
    return NULL;

  self.scheme->tuned = self.scheme != fast;
  qc_scheme_advise(self.scheme, &self.recipe);
  return g_steal_pointer(&self.scheme);
}
