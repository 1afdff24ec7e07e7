/* max-flips: the tensors to leave in float, the greatest effect for the cost first. */
#include "qgraph/qc-layer.h"
#include "recover/qc-recovery.h"

/* A float tensor is taken to cost this share of the network's time, on top of the layers that read
 * it. That favours a few tensors with a large effect over many cheap ones. */
#define FIXED_COST 0.1

/* The share of the work that needs this tensor as integers. */
static double
share_of_work(const QcScheme *scheme, const QcRecipe *recipe, const QcPortConfig *root)
{
  double total = 0, lost = 0;

  for (guint i = 0; i < scheme->graph->nodes->len; i++) {
    const QcNode *sized = qc_recipe_find_sized(recipe, scheme->graph->nodes->pdata[i]);
    double work = sized ? qc_layer_count_macs(sized) : 0;
    total += work;
    if (work > 0 && qc_port_config_root(scheme->nodes[i].inputs[0]) == root)
      lost += work;
  }
  return lost / MAX(total, 1);
}

static void
add_readers_weights(const QcScheme *scheme, const QcPortConfig *root, GPtrArray *names)
{
  for (guint i = 0; i < scheme->ports->len; i++) {
    const QcPortConfig *port = scheme->ports->pdata[i];
    if (port->role == QC_PORT_ROLE_WEIGHT && port->baked &&
        qc_port_config_root(scheme->nodes[port->node->id].inputs[0]) == root)
      g_ptr_array_add(names, g_strdup(port->value->name));
  }
}

GPtrArray *
qc_order_by_worth(const QcScheme *scheme, const QcRecipe *recipe, const QcExperiment *experiment,
                  GError **error)
{
  g_autoptr(GArray) ranking = qc_rank_activations(scheme, recipe, experiment, error);

  if (!ranking)
    return NULL;
  for (guint i = 0; i < ranking->len; i++) {
    QcSensitivity *tensor = &g_array_index(ranking, QcSensitivity, i);
    tensor->noise /= FIXED_COST + share_of_work(scheme, recipe, tensor->port);
  }
  qc_sort_sensitivities(ranking);

  GPtrArray *names = g_ptr_array_new_with_free_func(g_free);
  for (guint i = 0, with_weights = 0; i < ranking->len; i++) {
    g_ptr_array_add(names, g_strdup(g_array_index(ranking, QcSensitivity, i).port->value->name));
    /* Float weights cost such layers no more time, but make the file larger, so they come later. */
    for (; i + 1 >= MIN(QC_FEW_TENSORS, ranking->len) && with_weights <= i; with_weights++)
      add_readers_weights(scheme, g_array_index(ranking, QcSensitivity, with_weights).port, names);
  }
  return names;
}

static char *
list_float_tensors(const QcScheme *scheme, GHashTable *names)
{
  GString *list = g_string_new(NULL);

  for (guint i = 0; i < scheme->graph->values->len; i++) {
    const char *name = ((QcValue *)scheme->graph->values->pdata[i])->name;
    if (g_hash_table_contains(names, name))
      g_string_append_printf(list, "%s'%s'", list->len ? ", " : "", name);
  }
  return g_string_free(list, FALSE);
}

void
qc_report_flips(QcScheme *scheme, const QcRecipe *recipe, const QcExperiment *experiment,
                QcFlips flips, double max_flips)
{
  g_autofree char *list = list_float_tensors(scheme, recipe->unrounded);
  const double figures[] = {flips.expected, flips.least, flips.most};
  char text[G_N_ELEMENTS(figures)][G_ASCII_DTOSTR_BUF_SIZE];

  for (gsize i = 0; i < G_N_ELEMENTS(figures); i++)
    g_ascii_formatd(text[i], sizeof text[i], "%.1f", figures[i]);
  qc_scheme_warn(scheme, "max-flips keeps %s in float%s; %s%% flips are expected (%s to %s)",
                 *list ? list : "no tensor",
                 *list ? ", so the layers that read them run in float" : "", text[0], text[1],
                 text[2]);
  if (flips.least > max_flips)
    qc_scheme_warn(scheme, "max-flips is not met, and no further tensor helps on its own; try "
                           "keep-float on whole blocks");
  else if (flips.most > max_flips)
    qc_scheme_warn(scheme,
                   "%u samples are too few to tell whether max-flips is met; calibrate on more, "
                   "and raise keep-samples",
                   experiment->all.end);
}
