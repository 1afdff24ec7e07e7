#include "recover/qc-recover.h"

#include "base/qc-error.h"
#include "calibrate/qc-recorder.h"
#include "recover/qc-equalize.h"
#include "recover/qc-recovery.h"
#include "threads/qc-parallel.h"
#include "threads/qc-processors.h"

#define LEAST_SAMPLES 8
/* A method must take this share off the held-out noise; less may be chance. */
#define LEAST_GAIN 0.03
/* Equalization must do more, since it leaves channels less room before they clip. */
#define LEAST_EQUALIZATION_GAIN 0.1

/* The best so far. The recipe's statistics and tables belong to it. */
typedef struct {
  QcRecipe recipe;
  QcScheme *scheme;
  double noise;
  QcExperiment experiment;
  const QcRecoveryOptions *options;
} Recovery;

static void
recovery_clear(Recovery *self)
{
  g_clear_pointer(&self->scheme, qc_scheme_unref);
  g_clear_pointer(&self->recipe.statistics, qc_statistics_unref);
  g_clear_pointer(&self->recipe.range_factors, g_hash_table_unref);
  g_clear_pointer(&self->recipe.unrounded, g_hash_table_unref);
  qc_experiment_clear(&self->experiment);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Recovery, recovery_clear)

static gboolean
measure_held_out(const Recovery *self, const QcScheme *scheme, double *noise, GError **error)
{
  g_autoptr(QcGraph) quantized = scheme ? qc_scheme_emit(scheme, error) : NULL;

  return quantized && qc_experiment_measure(&self->experiment, quantized, self->experiment.held_out,
                                            noise, error);
}

/* Keeps `scheme` if it is the first, or does better on the held-out samples. */
static gboolean
keep_if_better(Recovery *self, QcScheme *scheme, GError **error)
{
  double noise;

  if (!measure_held_out(self, scheme, &noise, error))
    return FALSE;
  g_debug("held-out noise %g, against %g", noise, self->noise);
  if (!self->scheme || noise < (1 - LEAST_GAIN) * self->noise) {
    g_clear_pointer(&self->scheme, qc_scheme_unref);
    self->scheme = qc_scheme_ref(scheme);
    self->noise = noise;
  }
  return TRUE;
}

static QcScheme *
build_equalized(const Recovery *self, QcEqualization strength, QcStatistics **adjusted,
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
try_equalizing(Recovery *self, GError **error)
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
  if (!keep_if_better(self, scheme, error))
    return FALSE;
  if (self->scheme == scheme) {
    qc_statistics_unref(self->recipe.statistics);
    self->recipe.statistics = g_steal_pointer(&adjusted);
  }
  return TRUE;
}

static gboolean
try_ranges(Recovery *self, GError **error)
{
  GHashTable *factors = self->recipe.range_factors;
  g_autoptr(GArray) ranking =
      qc_rank_activations(self->scheme, &self->recipe, &self->experiment, error);

  if (!ranking || !qc_search_ranges(self->scheme, ranking, &self->experiment, factors, error))
    return FALSE;
  if (g_hash_table_size(factors) == 0)
    return TRUE;

  g_autoptr(QcScheme) scheme = qc_scheme_build(self->scheme->graph, &self->recipe, error);
  if (!keep_if_better(self, scheme, error))
    return FALSE;
  if (self->scheme != scheme)
    g_hash_table_remove_all(factors);
  return TRUE;
}

static gboolean
try_refitting(Recovery *self, GError **error)
{
  g_autoptr(QcScheme) scheme = qc_scheme_build(self->scheme->graph, &self->recipe, error);

  return scheme &&
         qc_refit_layers(scheme, &self->recipe, &self->experiment, self->options->only_layers,
                         error) &&
         keep_if_better(self, scheme, error);
}

/* The layers are fitted again, since their inputs now have other errors. Tensors that do not help
 * are quantized again. */
static gboolean
try_in_float(Recovery *self, char **names, guint count, GError **error)
{
  const QcScheme *before = self->scheme;

  for (guint i = 0; i < count; i++)
    g_hash_table_add(self->recipe.unrounded, g_strdup(names[i]));
  if (!try_refitting(self, error))
    return FALSE;
  for (guint i = 0; self->scheme == before && i < count; i++)
    g_hash_table_remove(self->recipe.unrounded, names[i]);
  return TRUE;
}

/* The first few tensors are left in float if the expected flips miss the target. Further ones are
 * only while even the lower end of the interval misses it. */
static gboolean
meet_max_flips(Recovery *self, double max_flips, GError **error)
{
  g_autoptr(GPtrArray) names = NULL;
  QcFlips flips;

  for (guint tried = 0, count;; tried += count) {
    guint kept = g_hash_table_size(self->recipe.unrounded);
    if (!qc_expect_flips(&self->experiment, self->scheme, &flips, error))
      return FALSE;
    g_debug("%u tensors in float: %.1f to %.1f%% flips", kept, flips.least, flips.most);
    if ((tried < QC_FEW_TENSORS ? flips.expected : flips.least) <= max_flips)
      break;
    if (!names)
      names = qc_order_by_worth(self->scheme, &self->recipe, &self->experiment, error);
    if (!names)
      return FALSE;
    if (tried == names->len)
      break;
    count = MIN(MAX(tried / 3, 1), names->len - tried);
    if (!try_in_float(self, (char **)names->pdata + tried, count, error))
      return FALSE;
  }
  qc_report_flips(self->scheme, &self->recipe, &self->experiment, flips, max_flips);
  return TRUE;
}

static gboolean
check_samples(const QcStatistics *statistics, GError **error)
{
  if (statistics->reservoir.limit > 0)
    return TRUE;
  return qc_fail(error, QC_ERROR_INVALID_OPTION,
                 "effort=high and max-flips need samples, but calibration kept none; set "
                 "keep-samples when calibrating");
}

QcScheme *
qc_recover(QcGraph *graph, const QcRecipe *recipe, const QcRecoveryOptions *options, GError **error)
{
  double max_flips = options->max_flips;
  const QcReservoir *reservoir = &recipe->statistics->reservoir;
  g_autoptr(QcScheme) fast =
      check_samples(recipe->statistics, error) ? qc_scheme_build(graph, recipe, error) : NULL;

  if (!fast || (max_flips >= 0 && !qc_graph_check_classifier(graph, error)))
    return NULL;
  if (reservoir->samples->len < LEAST_SAMPLES) {
    qc_scheme_warn(fast,
                   "%u different samples are too few to tell whether tuning helps%s, so this is "
                   "the result of effort=fast; give at least %d, and better 100",
                   reservoir->samples->len, max_flips >= 0 ? " or max-flips is met" : "",
                   LEAST_SAMPLES);
    qc_scheme_advise(fast, recipe);
    return g_steal_pointer(&fast);
  }

  g_auto(Recovery) self = {
      .recipe = *recipe,
      .experiment = {.threads = qc_resolve_threads(options->threads), .uses_logits = TRUE},
      .options = options,
  };
  qc_statistics_ref(self.recipe.statistics);
  self.recipe.range_factors = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
  self.recipe.unrounded = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
  if (!qc_experiment_start(&self.experiment, graph, reservoir, error))
    return NULL;
  if (!keep_if_better(&self, fast, error) || !try_equalizing(&self, error))
    return NULL;
  if (!options->only_layers && !try_ranges(&self, error))
    return NULL;
  if (!try_refitting(&self, error))
    return NULL;
  if (max_flips >= 0 && !meet_max_flips(&self, max_flips, error))
    return NULL;

  self.scheme->tuned = self.scheme != fast;
  qc_scheme_advise(self.scheme, &self.recipe);
  return g_steal_pointer(&self.scheme);
}
