#include "graph/qc-edit.h"
#include "graph/qc-passes.h"
#include "quantize/qc-qdq.h"
#include "recover/qc-steps.h"

#include <math.h>

#define RANKING_SAMPLES 12
#define SEARCH_SAMPLES 48
/* Ranges are searched for at most this many tensors, each with at least this share of the noise. */
#define MOST_SEARCHED 8
#define LEAST_SHARE 0.03
#define CLEAR_GAIN 0.95

/* The float graph with one tensor rounded, and its step multiplied by `factor`. */
static gboolean
measure_alone(const QcScheme *scheme, const QcPortConfig *port, float factor,
              const QcTrials *trials, QcPart part, double *noise, GError **error)
{
  g_autoptr(QcGraph) graph = qc_graph_copy(scheme->graph);
  g_autoptr(QcPortConfig) config =
      qc_port_config_new(scheme->graph, port->node, port->value, port->role);
  QcValue *value = graph->values->pdata[port->value->id];

  config->grid = port->grid;
  qc_port_config_reserve_scales(config, 1, -1);
  config->scales[0] = port->scales[0] * factor;
  config->zero_points[0] = port->zero_points[0];
  qc_qdq_insert(graph, config, qc_qdq_add_constants(graph, config, value->name), value,
                (QcRange){-INFINITY, INFINITY});
  return qc_graph_tidy(graph, error) && qc_graph_upgrade(graph, graph->opset, error) &&
         qc_trials_measure(trials, graph, part, noise, error);
}

static int
compare_noisiest_first(gconstpointer a, gconstpointer b)
{
  double first = ((const QcEffect *)a)->noise, second = ((const QcEffect *)b)->noise;

  return (first < second) - (first > second);
}

void
qc_sort_effects(GArray *effects)
{
  g_array_sort(effects, compare_noisiest_first);
}

GArray *
qc_rank_activations(const QcScheme *scheme, const QcTrials *trials, GError **error)
{
  g_autoptr(GArray) effects = g_array_new(FALSE, FALSE, sizeof(QcEffect));
  QcPart part = {0, MIN(RANKING_SAMPLES, trials->n_fitted)};

  for (guint i = 0; i < scheme->ports->len; i++) {
    QcEffect effect = {scheme->ports->pdata[i], 0};
    if (effect.port->state != QC_PORT_STATE_ACTIVE || effect.port->n_scales != 1 ||
        effect.port->grid.bits > 8)
      continue;
    if (!measure_alone(scheme, effect.port, 1, trials, part, &effect.noise, error))
      return NULL;
    g_array_append_val(effects, effect);
  }
  qc_sort_effects(effects);
  return g_steal_pointer(&effects);
}

static gboolean
search_range(const QcScheme *scheme, const QcPortConfig *port, const QcTrials *trials,
             GHashTable *factors, GError **error)
{
  static const float choices[] = {1, 0.8f, 0.64f, 0.5f, 0.35f};
  QcPart fitted = {0, MIN(SEARCH_SAMPLES, trials->n_fitted)};
  double least = INFINITY, noise, before, after;
  float best = 1;

  for (gsize i = 0; i < G_N_ELEMENTS(choices); i++) {
    if (!measure_alone(scheme, port, choices[i], trials, fitted, &noise, error))
      return FALSE;
    if (!(noise < CLEAR_GAIN * least))
      break;
    least = noise;
    best = choices[i];
  }
  if (best == 1)
    return TRUE;

  if (!measure_alone(scheme, port, 1, trials, qc_trials_held_out(trials), &before, error) ||
      !measure_alone(scheme, port, best, trials, qc_trials_held_out(trials), &after, error))
    return FALSE;
  if (after < CLEAR_GAIN * before)
    g_hash_table_insert(factors, g_strdup(port->value->name), g_memdup2(&best, sizeof best));
  return TRUE;
}

gboolean
qc_search_ranges(const QcScheme *scheme, const GArray *effects, const QcTrials *trials,
                 GHashTable *factors, GError **error)
{
  double total = 0;

  for (guint i = 0; i < effects->len; i++)
    total += g_array_index(effects, QcEffect, i).noise;
  for (guint i = 0; i < MIN(effects->len, MOST_SEARCHED); i++) {
    const QcEffect *effect = &g_array_index(effects, QcEffect, i);
    if (effect->noise > LEAST_SHARE * total &&
        !search_range(scheme, effect->port, trials, factors, error))
      return FALSE;
  }
  return TRUE;
}
