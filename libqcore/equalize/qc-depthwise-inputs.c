/* Gains for depthwise layers that quantize a float tensor for themselves, as ConvNeXt's do with the
 * residual stream. Each channel has its own scale of weights there, so undoing a gain costs no
 * accuracy, and every channel can fill the range. */
#include "calibrate/qc-statistics-private.h"
#include "equalize/qc-equalization.h"
#include "equalize/qc-gains.h"
#include "qgraph/qc-layer.h"

/* Room for samples that go beyond those of calibration. */
#define HEADROOM 1.3f
#define MAX_GAIN 1000
/* The gains cost a pass over the tensor, so the average one must be at least this. */
#define LEAST_MEAN_GAIN 2

static const QcDistribution *
find_input_to_equalize(const QcScheme *scheme, const QcRecipe *recipe, const QcNode *node)
{
  const QcNodeScheme *ports = &scheme->nodes[node->id];
  QcLayer layer;

  if (node->op->kind != QC_OP_CONV || !qc_node_takes_gains(node) ||
      !qc_layer_describe(node, &layer) || layer.groups != layer.n_inputs ||
      !ports->inputs[1]->grid.per_channel)
    return NULL;

  const QcPortConfig *port = ports->inputs[0];
  const QcDistribution *seen =
      qc_statistics_get_distribution(recipe->statistics, port->value->name);
  gboolean suits = port->state == QC_PORT_STATE_ACTIVE && !port->grid.per_channel &&
                   !port->method && port->value->producer &&
                   !qc_recipe_find_equalized_range(recipe, port->value) &&
                   qc_value_channel_axis(port->value) == 1;
  return suits && seen && seen->n_channels == layer.n_inputs ? seen : NULL;
}

/* Returns their mean. */
static double
choose_gains(const QcDistribution *seen, float reach, float *gains)
{
  double sum = 0;

  for (guint i = 0; i < seen->n_channels; i++) {
    float own = MAX(seen->channels[i].max, -seen->channels[i].min);
    gains[i] = own > 0 ? qc_gain_round_down(CLAMP(reach / own, 1, MAX_GAIN)) : 1;
    sum += gains[i];
  }
  return sum / seen->n_channels;
}

gboolean
qc_equalize_depthwise_inputs(QcGraph *graph, const QcRecipe *recipe, QcEqualized *result,
                             GError **error)
{
  g_autoptr(QcScheme) scheme = qc_scheme_outline(graph, recipe, error);

  for (guint i = 0; scheme && i < graph->nodes->len; i++) {
    const QcDistribution *seen = find_input_to_equalize(scheme, recipe, graph->nodes->pdata[i]);
    if (!seen)
      continue;
    float reach = MAX(seen->max, -seen->min);
    g_autofree float *gains = g_new0(float, seen->n_channels);
    if (choose_gains(seen, reach, gains) < LEAST_MEAN_GAIN)
      continue;

    qc_equalized_start(result, graph, recipe);
    QcValue *scaled =
        qc_graph_add_input_gains(result->graph, result->graph->nodes->pdata[i], gains);
    QcRange range = {seen->min < 0 ? -HEADROOM * reach : 0, HEADROOM * reach};
    qc_equalized_describe(result, scaled, qc_distribution_with_gains(seen, gains), &range);
  }
  return scheme && qc_equalized_finish(result, error);
}
