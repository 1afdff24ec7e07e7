#include "calibrate/qc-distribution-private.h"
#include "recover/qc-recovery.h"

#include <math.h>

#define RANKING_SAMPLES 8
#define RANKING_PASSES 32
#define SEARCH_SAMPLES 24
/* Ranges are searched for at most this many tensors, each with at least this share of the noise. */
#define MOST_SEARCHED 8
#define LEAST_SHARE 0.03
#define CLEAR_GAIN 0.95

static QcSampleRange
first_fitted(const QcExperiment *experiment, guint count)
{
  return (QcSampleRange){0, MIN(count, experiment->fitted.end)};
}

static int
compare_noisiest_first(gconstpointer a, gconstpointer b)
{
  double first = ((const QcSensitivity *)a)->noise, second = ((const QcSensitivity *)b)->noise;

  return (first < second) - (first > second);
}

void
qc_sort_sensitivities(GArray *sensitivities)
{
  g_array_sort(sensitivities, compare_noisiest_first);
}

static void
free_effect(gpointer data)
{
  qc_quant_params_unref(((QcEffect *)data)->params);
  g_free(data);
}

/* The port's quantization, with its scale multiplied by `factor`. */
static QcEffect *
new_effect(const QcPortConfig *port, float factor)
{
  QcEffect *effect = g_new0(QcEffect, 1);

  effect->tensor = port->value->name;
  effect->params = qc_port_config_make_params(port, port->value->name);
  effect->params->scales[0] *= factor;
  return effect;
}

/* The noise over the signal, averaged over the channels, if each spans six deviations. */
static double
guess_noise(const QcPortConfig *port, QcStatistics *statistics)
{
  const QcDistribution *seen = qc_statistics_get_distribution(statistics, port->value->name);
  double noise = (double)port->scales[0] * port->scales[0] / 12, sum = 0;

  for (guint i = 0; seen && i < seen->n_channels; i++) {
    double deviation = (seen->channels[i].max - seen->channels[i].min) / 6;
    sum += MIN(qc_ratio(noise, deviation * deviation), 1) / seen->n_channels;
  }
  return sum;
}

GArray *
qc_rank_activations(const QcScheme *scheme, const QcRecipe *recipe, const QcExperiment *experiment,
                    GError **error)
{
  g_autoptr(GArray) sensitivities = g_array_new(FALSE, FALSE, sizeof(QcSensitivity));
  g_autoptr(GPtrArray) effects = g_ptr_array_new_with_free_func(free_effect);
  g_autoptr(QcGraph) graph = qc_experiment_prepare(experiment, scheme->graph, error);

  for (guint i = 0; i < scheme->ports->len; i++) {
    QcPortConfig *port = scheme->ports->pdata[i];
    if (port->state != QC_PORT_STATE_ACTIVE || port->n_scales != 1 || port->grid.bits > 8)
      continue;
    g_array_append_vals(sensitivities, &(QcSensitivity){.port = port}, 1);
    QcEffect *effect = new_effect(port, 1);
    effect->hint = guess_noise(port, recipe->statistics);
    g_ptr_array_add(effects, effect);
  }
  if (!graph ||
      !qc_effects_measure(experiment, graph, effects, first_fitted(experiment, RANKING_SAMPLES),
                          RANKING_PASSES, error))
    return NULL;
  for (guint i = 0; i < effects->len; i++)
    g_array_index(sensitivities, QcSensitivity, i).noise = ((QcEffect *)effects->pdata[i])->noise;
  qc_sort_sensitivities(sensitivities);
  return g_steal_pointer(&sensitivities);
}

static gboolean
measure_factor(QcFront *front, const QcPortConfig *port, float factor, double *noise,
               GError **error)
{
  g_autoptr(GPtrArray) effects = g_ptr_array_new_with_free_func(free_effect);

  g_ptr_array_add(effects, new_effect(port, factor));
  return qc_effects_measure_together(front, effects, noise, error);
}

static gboolean
search_range(QcFront *fitted, QcFront *held_out, const QcPortConfig *port, GHashTable *factors,
             GError **error)
{
  static const float choices[] = {1, 0.8f, 0.64f, 0.5f, 0.35f};
  double least = INFINITY, noise, before, after;
  float best = 1;

  for (gsize i = 0; i < G_N_ELEMENTS(choices); i++) {
    if (!measure_factor(fitted, port, choices[i], &noise, error))
      return FALSE;
    if (!(noise < CLEAR_GAIN * least))
      break;
    least = noise;
    best = choices[i];
  }
  if (best == 1)
    return TRUE;

  if (!measure_factor(held_out, port, 1, &before, error) ||
      !measure_factor(held_out, port, best, &after, error))
    return FALSE;
  if (after < CLEAR_GAIN * before)
    g_hash_table_insert(factors, g_strdup(port->value->name), g_memdup2(&best, sizeof best));
  return TRUE;
}

static int
compare_running_order(gconstpointer a, gconstpointer b)
{
  const QcNode *first = (*(QcPortConfig *const *)a)->value->producer;
  const QcNode *second = (*(QcPortConfig *const *)b)->value->producer;

  return (first ? (int)first->id : -1) - (second ? (int)second->id : -1);
}

/* With gains, many channels reach the end of the range. A tighter one then clips new samples, which
 * the held-out ones cannot show, since they helped to set it. */
static gboolean
has_gains(const QcRecipe *recipe, const QcPortConfig *port)
{
  return recipe->equalized_ranges &&
         g_hash_table_contains(recipe->equalized_ranges, port->value->name);
}

static GPtrArray *
choose_searched_ports(const QcRecipe *recipe, const GArray *sensitivities)
{
  GPtrArray *ports = g_ptr_array_new();
  double total = 0;

  for (guint i = 0; i < sensitivities->len; i++)
    total += g_array_index(sensitivities, QcSensitivity, i).noise;
  for (guint i = 0; i < MIN(sensitivities->len, MOST_SEARCHED); i++) {
    const QcSensitivity *sensitivity = &g_array_index(sensitivities, QcSensitivity, i);
    if (sensitivity->noise > LEAST_SHARE * total && !has_gains(recipe, sensitivity->port))
      g_ptr_array_add(ports, sensitivity->port);
  }
  g_ptr_array_sort(ports, compare_running_order);
  return ports;
}

gboolean
qc_search_ranges(const QcScheme *scheme, const QcRecipe *recipe, const GArray *sensitivities,
                 const QcExperiment *experiment, GError **error)
{
  g_autoptr(GPtrArray) ports = choose_searched_ports(recipe, sensitivities);
  g_autoptr(QcGraph) graph = qc_experiment_prepare(experiment, scheme->graph, error);
  QcSampleRange samples = first_fitted(experiment, SEARCH_SAMPLES);
  g_autoptr(QcFront) fitted = graph ? qc_front_new(experiment, graph, samples, error) : NULL;
  g_autoptr(QcFront) held_out =
      fitted ? qc_front_new(experiment, graph, experiment->held_out, error) : NULL;

  for (guint i = 0; held_out && i < ports->len; i++)
    if (!search_range(fitted, held_out, ports->pdata[i], recipe->range_factors, error))
      return FALSE;
  return held_out != NULL;
}
