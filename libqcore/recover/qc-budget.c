/* max-flips: the tensors to leave in float, best gain for the cost first. */
#include "recover/qc-steps.h"
#include "runtime/qc-layer.h"

#include <math.h>

/* Each round tries this many of the tensors with the greatest effect of their own. */
#define CANDIDATES 8
/* Any float tensor counts as this share of the work besides its layers', so that few are chosen. */
#define FIXED_COST 0.1
#define LEAST_GAIN 0.01
/* With no flip among n samples, the rate may still be 3 / n. */
#define RULE_OF_THREE 3

typedef struct {
  const QcScheme *scheme;
  const QcRecipe *recipe;
  const QcTrials *trials;
  GArray *effects; /* of the tensors that are still rounded */
  double noise;
} Budget;

/* The share of the work that needs this tensor as integers. */
static double
share_of_work(const Budget *budget, const QcPortConfig *root)
{
  double total = 0, lost = 0;

  for (guint i = 0; i < budget->scheme->graph->nodes->len; i++) {
    const QcNode *sized =
        qc_recipe_find_sized(budget->recipe, budget->scheme->graph->nodes->pdata[i]);
    double work = sized ? qc_layer_count_macs(sized) : 0;
    total += work;
    if (work > 0 && qc_port_config_root(budget->scheme->nodes[i].inputs[0]) == root)
      lost += work;
  }
  return lost / MAX(total, 1);
}

static gboolean
measure(const Budget *budget, double *noise, GError **error)
{
  g_autoptr(QcGraph) graph =
      qc_scheme_emit_without(budget->scheme, budget->recipe->unrounded, error);

  return graph && qc_trials_measure(budget->trials, graph, (QcPart){0, budget->trials->n_samples},
                                    noise, error);
}

/* Sets `added` to whether any tensor helped. */
static gboolean
add_best(Budget *budget, gboolean *added, GError **error)
{
  GHashTable *unrounded = budget->recipe->unrounded;
  double best_worth = 0, best_noise = 0, noise;
  guint best = 0;

  for (guint i = 0; i < budget->effects->len && (i < CANDIDATES || best_worth == 0); i++) {
    const QcPortConfig *port = g_array_index(budget->effects, QcEffect, i).port;
    g_hash_table_add(unrounded, g_strdup(port->value->name));
    gboolean measured = measure(budget, &noise, error);
    g_hash_table_remove(unrounded, port->value->name);
    if (!measured)
      return FALSE;

    double worth = (budget->noise - noise) / (FIXED_COST + share_of_work(budget, port));
    if (noise < (1 - LEAST_GAIN) * budget->noise && worth > best_worth) {
      best_worth = worth;
      best_noise = noise;
      best = i;
    }
  }

  *added = best_worth > 0;
  if (*added) {
    g_hash_table_add(unrounded,
                     g_strdup(g_array_index(budget->effects, QcEffect, best).port->value->name));
    g_array_remove_index(budget->effects, best);
    budget->noise = best_noise;
  }
  return TRUE;
}

static gboolean
expect(const QcScheme *scheme, GHashTable *unrounded, const QcTrials *trials, double *flips,
       GError **error)
{
  g_autoptr(QcGraph) graph = qc_scheme_emit_without(scheme, unrounded, error);

  return graph && qc_expect_flips(trials, graph, flips, error);
}

gboolean
qc_choose_unrounded(const QcScheme *scheme, const QcRecipe *recipe, const QcTrials *trials,
                    double max_flips, GError **error)
{
  g_autoptr(GArray) effects = NULL;
  Budget budget = {scheme, recipe, trials, NULL, 0};
  double flips;

  for (gboolean added = TRUE; added;) {
    if (!expect(scheme, recipe->unrounded, trials, &flips, error))
      return FALSE;
    g_debug("%u tensors in float: noise %g, and %.2f%% flips expected",
            g_hash_table_size(recipe->unrounded), budget.noise, flips);
    if (flips <= max_flips)
      break;
    if (!effects && (!(budget.effects = effects = qc_rank_activations(scheme, trials, error)) ||
                     !measure(&budget, &budget.noise, error)))
      return FALSE;
    if (!add_best(&budget, &added, error))
      return FALSE;
  }
  return TRUE;
}

static char *
list_unrounded(const QcScheme *scheme, GHashTable *unrounded)
{
  GString *list = g_string_new(NULL);

  for (guint i = 0; i < scheme->graph->values->len; i++) {
    const char *name = ((QcValue *)scheme->graph->values->pdata[i])->name;
    if (g_hash_table_contains(unrounded, name))
      g_string_append_printf(list, "%s'%s'", list->len ? ", " : "", name);
  }
  return g_string_free(list, FALSE);
}

gboolean
qc_report_flips(QcScheme *scheme, const QcRecipe *recipe, const QcTrials *trials, double max_flips,
                GError **error)
{
  g_autofree char *list = list_unrounded(scheme, recipe->unrounded);
  char text[G_ASCII_DTOSTR_BUF_SIZE];
  double flips;

  if (!expect(scheme, NULL, trials, &flips, error))
    return FALSE;
  qc_scheme_warn(
      scheme, "max-flips %s: about %s%% of top classes are expected to change, with %s%s in float",
      flips <= max_flips ? "is met" : "is not met",
      g_ascii_formatd(text, sizeof text, "%.1f", flips), *list ? list : "no tensor",
      *list ? " and the layers that read them" : "");
  if (max_flips * trials->n_samples < 100 * RULE_OF_THREE)
    qc_scheme_warn(scheme,
                   "%u samples are too few to tell whether max-flips holds; that takes %.0f, with "
                   "keep-samples set as high",
                   trials->n_samples, ceil(100 * RULE_OF_THREE / MAX(max_flips, 0.01)));
  return TRUE;
}
