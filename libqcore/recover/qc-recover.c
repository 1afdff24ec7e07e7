#include "recover/qc-recover.h"

#include "base/qc-error.h"
#include "recover/qc-equalize.h"
#include "recover/qc-steps.h"

#define LEAST_SAMPLES 8
/* A step must take this share off the held-out noise; less may be chance. */
#define LEAST_GAIN 0.03

/* The best so far. The recipe's statistics and tables belong to it. */
typedef struct {
  QcRecipe recipe;
  QcScheme *scheme;
  double noise;
  QcTrials trials;
} Recovery;

static void
recovery_clear(Recovery *self)
{

  g_clear_pointer(&self->scheme, qc_scheme_unref);
  g_clear_pointer(&self->recipe.statistics, qc_statistics_unref);
  g_clear_pointer(&self->recipe.range_factors, g_hash_table_unref);
  g_clear_pointer(&self->recipe.unrounded, g_hash_table_unref);
  qc_trials_clear(&self->trials);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Recovery, recovery_clear)

/* Keeps `scheme` if it is the first, or does better on the held-out samples. */
static gboolean
offer(Recovery *self, QcScheme *scheme, GError **error)
{
  g_autoptr(QcGraph) quantized = scheme ? qc_scheme_emit(scheme, error) : NULL;
  double noise;

  if (!quantized || !qc_trials_measure(&self->trials, quantized, qc_trials_held_out(&self->trials),
                                       &noise, error))
    return FALSE;
  g_debug("held-out noise %g, against %g", noise, self->noise);
  if (!self->scheme || noise < (1 - LEAST_GAIN) * self->noise) {
    g_clear_pointer(&self->scheme, qc_scheme_unref);
    self->scheme = qc_scheme_ref(scheme);
    self->noise = noise;
  }
  return TRUE;
}

static gboolean
try_equalizing(Recovery *self, GError **error)
{
  static const QcEqualization strengths[] = {{1, 0}, {1, 0.5f}, {1, 1}};
  g_autoptr(QcScheme) plain = qc_scheme_ref(self->scheme);
  g_autoptr(QcStatistics) seen = qc_statistics_ref(self->recipe.statistics);

  for (gsize i = 0; i < G_N_ELEMENTS(strengths); i++) {
    g_autoptr(QcStatistics) adjusted = NULL;
    g_autoptr(QcGraph) graph = qc_equalize(plain, seen, strengths[i], &adjusted, error);
    QcRecipe recipe = self->recipe;
    recipe.statistics = adjusted;
    g_autoptr(QcScheme) scheme = graph ? qc_scheme_build(graph, &recipe, error) : NULL;
    if (!offer(self, scheme, error))
      return FALSE;
    if (self->scheme == scheme) {
      qc_statistics_unref(self->recipe.statistics);
      self->recipe.statistics = g_steal_pointer(&adjusted);
    }
  }
  return TRUE;
}

static gboolean
try_ranges(Recovery *self, GError **error)
{
  GHashTable *factors = self->recipe.range_factors;
  g_autoptr(GArray) effects = qc_rank_activations(self->scheme, &self->trials, error);

  if (!effects || !qc_search_ranges(self->scheme, effects, &self->trials, factors, error))
    return FALSE;
  if (g_hash_table_size(factors) == 0)
    return TRUE;

  g_autoptr(QcScheme) scheme = qc_scheme_build(self->scheme->graph, &self->recipe, error);
  if (!offer(self, scheme, error))
    return FALSE;
  if (self->scheme != scheme)
    g_hash_table_remove_all(factors);
  return TRUE;
}

static gboolean
try_refitting(Recovery *self, GError **error)
{
  g_autoptr(QcScheme) scheme = qc_scheme_build(self->scheme->graph, &self->recipe, error);

  return scheme && qc_refit_layers(scheme, &self->recipe, &self->trials, error) &&
         offer(self, scheme, error);
}

/* The layers are fitted again, since their inputs now have other errors. */
static gboolean
meet_max_flips(Recovery *self, double max_flips, GError **error)
{
  const QcScheme *before = self->scheme;

  if (!qc_choose_unrounded(self->scheme, &self->recipe, &self->trials, max_flips, error))
    return FALSE;
  if (g_hash_table_size(self->recipe.unrounded) > 0 && !try_refitting(self, error))
    return FALSE;
  if (self->scheme == before)
    g_hash_table_remove_all(self->recipe.unrounded);
  return qc_report_flips(self->scheme, &self->recipe, &self->trials, max_flips, error);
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
qc_recover(QcGraph *graph, const QcRecipe *recipe, double max_flips, GError **error)
{
  const QcReservoir *reservoir = &recipe->statistics->reservoir;
  g_autoptr(QcScheme) fast =
      check_samples(recipe->statistics, error) ? qc_scheme_build(graph, recipe, error) : NULL;

  if (!fast || (max_flips >= 0 && !qc_graph_check_classifier(graph, error)))
    return NULL;
  if (reservoir->samples->len < LEAST_SAMPLES) {
    qc_scheme_warn(fast,
                   "%u different samples are too few to tell whether a step helps%s, so this is "
                   "the result of effort=fast; give at least %d, and better 100",
                   reservoir->samples->len, max_flips >= 0 ? " or max-flips is met" : "",
                   LEAST_SAMPLES);
    qc_scheme_advise(fast, recipe);
    return g_steal_pointer(&fast);
  }

  g_auto(Recovery) self = {.recipe = *recipe};
  qc_statistics_ref(self.recipe.statistics);
  self.recipe.range_factors = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
  self.recipe.unrounded = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
  if (!qc_trials_init(&self.trials, graph, reservoir, error) || !offer(&self, fast, error) ||
      !try_equalizing(&self, error) || !try_ranges(&self, error) || !try_refitting(&self, error))
    return NULL;

  if (max_flips >= 0 && !meet_max_flips(&self, max_flips, error))
    return NULL;

  self.scheme->tuned = self.scheme != fast;
  qc_scheme_advise(self.scheme, &self.recipe);
  return g_steal_pointer(&self.scheme);
}
