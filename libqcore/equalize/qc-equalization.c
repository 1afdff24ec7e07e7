#include "equalize/qc-equalization.h"

#include "equalize/qc-gain-search.h"
#include "equalize/qc-gains.h"
#include "graph/qc-builder.h"
#include "graph/qc-passes.h"
#include "qgraph/qc-layer.h"
#include "runtime/qc-chain-activation.h"

#include <gio/gio.h>

/* Gains of its own cost a skip connection a pass over the tensor. It keeps them only if sharing the
 * sum's would make its noise this many times larger, and add this share to the whole network's. */
#define SKIP_NOISE_FACTOR 32
#define SKIP_NOISE_SHARE 0.25
/* Room for samples that go beyond those of calibration. */
#define SKIP_HEADROOM 1.1f

typedef struct {
  const QcScheme *scheme;
  QcStatistics *statistics;
  QcChannelMap *map;
  QcNoiseModel *noise;
} Equalizer;

static guint
class_of(const Equalizer *self, const QcValue *value, gint64 channel)
{
  return qc_channel_map_get_class(self->map, value, channel);
}

static gboolean
has_channel_weights(const QcScheme *scheme, const QcNode *layer)
{
  const QcPortConfig *weights = scheme->nodes[layer->id].inputs[1];

  return weights->state == QC_PORT_STATE_FLOAT || weights->grid.per_channel;
}

/* A gain ahead of weights with one scale would only move the problem into them. One behind an
 * activation needs an epilogue that computes it, on a platform that carries it. */
static gboolean
admits_gains(const Equalizer *self, const QcRecipe *recipe, const QcValue *source)
{
  const QcScheme *scheme = self->scheme;
  const QcNode *node = source->producer;

  if (qc_op_has_weights(node->op))
    return has_channel_weights(scheme, node);

  if (qc_channel_map_find_norm_axis(self->map, source) >= 0)
    return recipe->float_outputs;

  const QcFusedNode *fused = scheme->fusion->of_node[node->id];
  const QcChain function = qc_chain_without_bias(fused->chain);
  /* A file has a MatMul's result and activation in float, but they are one step all the same. */
  gboolean is_fused =
      scheme->nodes[node->id].fused ||
      (qc_node_is(fused->layer->node, "MatMul") &&
       scheme->nodes[fused->layer->node->id].quantized &&
       !scheme->nodes[fused->layer->node->id].quantizes_output && !recipe->token_scales);
  return recipe->channel_gains == QC_CHANNEL_GAINS_ACTIVATIONS && is_fused &&
         function.n_channels == 1 && fused->chain->n_nodes < QC_CHAIN_MAX_NODES &&
         self->map->of_value[source->id].count <= QC_CHAIN_MAX_CHANNELS &&
         (function.n_nodes == 0 || qc_chain_suits_epilogue(&function));
}

static void
pin_what_cannot_change(Equalizer *self, const QcRecipe *recipe)
{
  const QcScheme *scheme = self->scheme;

  for (guint i = 0; i < scheme->graph->values->len; i++) {
    const QcValue *value = scheme->graph->values->pdata[i];
    if (self->map->of_value[i].is_source && !admits_gains(self, recipe, value))
      qc_channel_map_pin(self->map, value);
  }
  for (guint i = 0; i < scheme->ports->len; i++) {
    const QcPortConfig *port = scheme->ports->pdata[i];
    gboolean is_activation = port->role == QC_PORT_ROLE_INPUT || port->role == QC_PORT_ROLE_OUTPUT;
    if (!is_activation)
      continue;
    gboolean needs_statistics =
        port->state == QC_PORT_STATE_ACTIVE ||
        (port->role == QC_PORT_ROLE_INPUT && qc_node_takes_gains(port->node)) ||
        (port->role == QC_PORT_ROLE_OUTPUT && port->node->op->kind == QC_OP_CLAMP);
    if ((port->state == QC_PORT_STATE_ACTIVE && (port->grid.per_channel || port->method)) ||
        (needs_statistics &&
         !qc_channel_map_find_distribution(self->map, self->statistics, port->value)))
      qc_channel_map_pin(self->map, port->value);
  }
}

static const QcDistribution *
find_distribution(const Equalizer *self, const QcValue *value)
{
  return qc_channel_map_find_distribution(self->map, self->statistics, value);
}

static double
width_of(const QcDistribution *distribution, guint channel)
{
  return MAX(distribution->channels[channel].max, 0) - MIN(distribution->channels[channel].min, 0);
}

/* In arbitrary units: the value's noise if each channel had the scale that suits it in `shape`. */
static double
estimate_noise_like(const Equalizer *self, const QcValue *value, const QcDistribution *shape)
{
  const QcDistribution *own = find_distribution(self, value);
  double widening = 0, noise = 0;

  for (guint i = 0; i < own->n_channels; i++) {
    double width = width_of(shape, i);
    widening = width > 0 ? MAX(widening, width_of(own, i) / width) : widening;
    noise += self->noise->sensitivities[value->id][i] * width * width;
  }
  return noise * widening * widening;
}

static void
join_skips(Equalizer *self, const QcRecipe *recipe)
{
  const QcScheme *scheme = self->scheme;
  double total = 0;

  for (guint i = 0; i < scheme->ports->len; i++) {
    const QcPortConfig *port = scheme->ports->pdata[i];
    if (port->state == QC_PORT_STATE_ACTIVE && port->value && find_distribution(self, port->value))
      total += estimate_noise_like(self, port->value, find_distribution(self, port->value));
  }
  for (guint i = 0; i < self->map->skips->len; i++) {
    const QcSkip *skip = &g_array_index(self->map->skips, QcSkip, i);
    const QcValue *value = skip->add->inputs[skip->port];
    const QcDistribution *own = find_distribution(self, value);
    const QcDistribution *sum =
        find_distribution(self, scheme->fusion->of_node[skip->add->id]->output);
    gboolean may_rescale = recipe->channel_gains == QC_CHANNEL_GAINS_ACTIVATIONS && own && sum &&
                           own->n_channels <= QC_CHAIN_MAX_CHANNELS &&
                           scheme->nodes[skip->add->id].quantized;
    double apart = may_rescale ? estimate_noise_like(self, value, own) : 0;
    double shared = may_rescale ? estimate_noise_like(self, value, sum) : 0;
    if (shared <= SKIP_NOISE_FACTOR * apart || shared - apart < SKIP_NOISE_SHARE * total)
      qc_channel_map_join_skip(self->map, skip);
  }
}

/* The first class of the value that is not pinned, or the pinned one. */
static guint
find_free_class(const Equalizer *self, const QcValue *value)
{
  for (gint64 i = 0; value && i < self->map->of_value[value->id].count; i++)
    if (class_of(self, value, i) != QC_PINNED_CLASS)
      return class_of(self, value, i);
  return QC_PINNED_CLASS;
}

/* A forest of the classes in which those that share a tensor are joined. */
static GArray *
join_classes_by_tensor(const Equalizer *self)
{
  GArray *forest = g_array_copy(self->map->parents);
  const GPtrArray *values = self->scheme->graph->values;

  for (guint i = 0; i < values->len; i++) {
    guint first = find_free_class(self, values->pdata[i]);
    for (gint64 channel = 0; channel < self->map->of_value[i].count; channel++)
      if (class_of(self, values->pdata[i], channel) != QC_PINNED_CLASS)
        qc_forest_join(forest, first, class_of(self, values->pdata[i], channel));
  }
  return forest;
}

static GHashTable *
list_groups(const Equalizer *self, QcGainSearch *search)
{
  GHashTable *groups = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)qc_gain_group_free);
  g_autoptr(GArray) forest = join_classes_by_tensor(self);

  for (guint i = 0; i < self->scheme->ports->len; i++) {
    const QcPortConfig *port = self->scheme->ports->pdata[i];
    const QcValue *value = port->role == QC_PORT_ROLE_WEIGHT ? port->node->inputs[0] : port->value;
    guint class = find_free_class(self, value);
    if (port->state != QC_PORT_STATE_ACTIVE || class == QC_PINNED_CLASS)
      continue;

    gpointer root = GUINT_TO_POINTER(qc_forest_find(forest, class));
    if (!g_hash_table_contains(groups, root))
      g_hash_table_insert(groups, root, qc_gain_group_new(search));
    qc_gain_group_add_port(g_hash_table_lookup(groups, root), port);
  }
  return groups;
}

QcDistribution *
qc_distribution_with_gains(const QcDistribution *seen, const float *gains)
{
  guint count = seen->n_channels;
  QcDistribution *scaled = qc_distribution_copy(seen);

  for (guint channel = 0; channel < count; channel++) {
    QcChannel *own = &scaled->channels[channel];
    own->sum = (QcSum)(__int128)((double)(__int128)own->sum * gains[channel]);
    own->min *= gains[channel];
    own->max *= gains[channel];
  }
  return scaled;
}

/* The copy has the channels of `value`, times the gains that `carrier` has. */
static QcDistribution *
scale_distribution(const Equalizer *self, const float *gains, const QcValue *value,
                   const QcValue *carrier)
{
  const QcDistribution *seen = find_distribution(self, value);
  g_autofree float *own = g_new0(float, seen->n_channels);

  for (guint channel = 0; channel < seen->n_channels; channel++)
    own[channel] = gains[class_of(self, carrier, channel)];
  return qc_distribution_with_gains(seen, own);
}

/* The histograms stay as they were, since those of single channels are not known. */
static QcStatistics *
scale_statistics(const Equalizer *self, const float *gains)
{
  QcStatistics *statistics = qc_statistics_copy(self->statistics);
  const GPtrArray *values = self->scheme->graph->values;

  qc_reservoir_add(&statistics->reservoir, &self->statistics->reservoir);
  for (guint i = 0; i < values->len; i++) {
    const QcValue *value = values->pdata[i];
    if (find_distribution(self, value) && find_free_class(self, value) != QC_PINNED_CLASS)
      g_hash_table_insert(statistics->tensors, g_strdup(value->name),
                          scale_distribution(self, gains, value, value));
  }
  return statistics;
}

/* A rescaled skip connection is a new tensor, which calibration has not seen. */
static void
describe_skip(const Equalizer *self, const float *gains, const QcSkip *skip, QcEqualized *result)
{
  const QcValue *rescaled = qc_graph_find_rescaled_skip(result->graph, skip);

  if (!rescaled)
    return;
  QcDistribution *scaled =
      scale_distribution(self, gains, skip->add->inputs[skip->port], skip->add->outputs[0]);
  QcRange *range = g_new0(QcRange, 1);
  for (guint i = 0; i < scaled->n_channels; i++) {
    range->min = MIN(range->min, scaled->channels[i].min * SKIP_HEADROOM);
    range->max = MAX(range->max, scaled->channels[i].max * SKIP_HEADROOM);
  }
  g_hash_table_insert(result->statistics->tensors, g_strdup(rescaled->name), scaled);
  g_hash_table_insert(result->ranges, g_strdup(rescaled->name), range);
}

gboolean
qc_equalize_graph(QcGraph *graph, const QcRecipe *recipe, QcEqualized *result, GError **error)
{
  g_autoptr(QcScheme) scheme = qc_scheme_outline(graph, recipe, error);

  if (!scheme)
    return FALSE;
  g_autoptr(QcChannelMap) map =
      qc_channel_map_new(graph, recipe->channel_gains == QC_CHANNEL_GAINS_GATES);
  g_autoptr(QcNoiseModel) noise = qc_noise_model_new(map, recipe->sized, recipe->statistics);
  Equalizer self = {.scheme = scheme, .statistics = recipe->statistics, .map = map, .noise = noise};
  pin_what_cannot_change(&self, recipe);
  join_skips(&self, recipe);

  g_autoptr(QcGainSearch) search = qc_gain_search_new(noise, recipe->statistics);
  g_autoptr(GHashTable) ranges = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
  g_autoptr(GHashTable) groups = list_groups(&self, search);
  g_autoptr(GList) listed = g_hash_table_get_values(groups);
  for (const GList *group = listed; group; group = group->next) {
    if (g_cancellable_set_error_if_cancelled(g_cancellable_get_current(), error))
      return FALSE;
    qc_gain_group_choose(group->data, ranges);
  }
  if (g_hash_table_size(ranges) == 0)
    return TRUE;

  const float *gains = qc_gain_search_get_gains(search);
  result->graph = qc_graph_apply_gains(map, gains, error);
  if (!result->graph)
    return FALSE;
  result->statistics = scale_statistics(&self, gains);
  result->ranges = g_steal_pointer(&ranges);
  for (guint i = 0; i < map->skips->len; i++)
    describe_skip(&self, gains, &g_array_index(map->skips, QcSkip, i), result);
  return TRUE;
}

void
qc_equalized_start(QcEqualized *self, const QcGraph *graph, const QcRecipe *recipe)
{
  GHashTableIter ranges;
  gpointer name, range;

  if (self->graph)
    return;
  self->graph = qc_graph_copy(graph);
  self->statistics = qc_statistics_copy(recipe->statistics);
  qc_reservoir_add(&self->statistics->reservoir, &recipe->statistics->reservoir);
  self->ranges = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
  if (!recipe->equalized_ranges)
    return;
  g_hash_table_iter_init(&ranges, recipe->equalized_ranges);
  while (g_hash_table_iter_next(&ranges, &name, &range))
    g_hash_table_insert(self->ranges, g_strdup(name), g_memdup2(range, sizeof(QcRange)));
}

void
qc_equalized_describe(QcEqualized *self, const QcValue *value, QcDistribution *distribution,
                      const QcRange *range)
{
  g_hash_table_insert(self->statistics->tensors, g_strdup(value->name), distribution);
  if (range)
    g_hash_table_insert(self->ranges, g_strdup(value->name), g_memdup2(range, sizeof *range));
}

gboolean
qc_equalized_finish(QcEqualized *self, GError **error)
{
  if (!self->graph)
    return TRUE;
  if (!qc_graph_tidy(self->graph, error) ||
      !qc_graph_upgrade(self->graph, self->graph->opset, error))
    return FALSE;
  qc_graph_infer_layouts(self->graph);
  return TRUE;
}

void
qc_equalized_clear(QcEqualized *self)
{
  g_clear_pointer(&self->graph, qc_graph_unref);
  g_clear_pointer(&self->sized, qc_graph_unref);
  g_clear_pointer(&self->statistics, qc_statistics_unref);
  g_clear_pointer(&self->ranges, g_hash_table_unref);
}
