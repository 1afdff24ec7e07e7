#include "recover/qc-equalize.h"

#include "equalize/qc-gains.h"
#include "graph/qc-builder.h"
#include "qgraph/qc-layer.h"

#include <math.h>

/* Room for photos that drive a channel further than those of calibration. */
#define HEADROOM 1.1f
#define MAX_GAIN 16

/* The layer that gives `value`, directly or through a clamp that a gain does not change. Relu6's
 * bound stays where it is, so only channels that keep below it are amplified. */
static QcNode *
find_producer(const QcGraph *graph, const QcValue *value, QcLayer *layer)
{
  QcNode *node = value->producer;
  float min, max;

  if (node && node->op->kind == QC_OP_CLAMP) {
    gboolean scalable = qc_graph_has_one_use(graph, node->inputs[0]) &&
                        qc_node_get_clamp(node, &min, &max) && min <= 0 && max > 0;
    node = scalable ? node->inputs[0]->producer : NULL;
  }
  return node && node->op->kind != QC_OP_MATMUL && qc_layer_describe(node, layer) &&
                 qc_node_constant(node, 1)
             ? node
             : NULL;
}

/* The number of channels, if gains can be put into the value and taken out again; or 0. */
static gint64
count_scalable_channels(const QcGraph *graph, const QcValue *value)
{
  QcLayer producer, reader;

  if (!find_producer(graph, value, &producer) || qc_graph_is_output(graph, value))
    return 0;
  for (guint i = 0; i < value->consumers->len; i++) {
    const QcNode *node = value->consumers->pdata[i];
    if (node->op->kind == QC_OP_MATMUL || !qc_layer_describe(node, &reader) ||
        node->inputs[0] != value || !qc_node_constant(node, 1))
      return 0;
  }
  return producer.n_outputs;
}

/* Gains are multiples of 1/16, which the metadata holds exactly. Returns whether any is above 1. */
static gboolean
choose_gains(const QcDistribution *seen, QcRange range, float power, float *gains)
{
  gboolean any = FALSE;

  for (guint i = 0; i < seen->n_channels; i++) {
    const QcChannel *channel = &seen->channels[i];
    float above = channel->max > 0 ? range.max / channel->max : INFINITY;
    float below = channel->min < 0 ? range.min / channel->min : INFINITY;
    float room = MIN(above, below) / HEADROOM;
    gains[i] = isfinite(room) && room > 1 ? floorf(16 * powf(MIN(room, MAX_GAIN), power)) / 16 : 1;
    any |= gains[i] > 1;
  }
  return any;
}

/* The histogram is left as it was, so the tensor keeps the range that it would have had. */
static QcDistribution *
amplified(const QcDistribution *seen, const float *gains)
{
  QcDistribution *copy = qc_distribution_copy(seen);

  for (guint i = 0; i < copy->n_channels; i++) {
    QcChannel *channel = &copy->channels[i];
    *channel = (QcChannel){(QcSum)((__int128)channel->sum / 16 * (int)(16 * gains[i])),
                           channel->min * gains[i], channel->max * gains[i]};
  }
  return copy;
}

static float
choose_power(const QcScheme *scheme, const QcValue *value, QcEqualization strength)
{
  const QcNode *producer = value->producer;
  float power = strength.before_depthwise;

  if (producer->op->kind == QC_OP_CLAMP) {
    if (!scheme->nodes[producer->id].fused)
      return 0;
    producer = producer->inputs[0]->producer;
  }
  if (!scheme->nodes[producer->id].inputs[1]->grid.per_channel)
    return 0;
  for (guint i = 0; i < value->consumers->len; i++) {
    QcPortConfig *weights = scheme->nodes[((QcNode *)value->consumers->pdata[i])->id].inputs[1];
    if (!weights->grid.per_channel || g_strcmp0(qc_port_config_get_form(weights), "depthwise") != 0)
      power = MIN(power, strength.before_dense);
  }
  return power;
}

QcGraph *
qc_equalize(const QcScheme *scheme, QcStatistics *statistics, QcEqualization strength,
            QcStatistics **adjusted, GError **error)
{
  g_autoptr(QcChannelMap) map = qc_channel_map_new(scheme->graph, FALSE);
  g_autoptr(QcStatistics) copy = qc_statistics_copy(statistics);
  g_autofree float *of_class = qc_channel_map_new_gains(map);

  for (guint i = 0; i < scheme->graph->values->len; i++) {
    const QcValue *value = scheme->graph->values->pdata[i];
    const QcPortConfig *port = qc_scheme_find_source(scheme, value);
    const QcDistribution *seen = qc_statistics_get_distribution(statistics, value->name);
    if (!seen || !qc_port_config_quantizes(port) || port->grid.per_channel ||
        seen->n_channels != count_scalable_channels(scheme->graph, value) ||
        map->of_value[i].count == 0 || qc_channel_map_get_class(map, value, 0) == QC_PINNED_CLASS)
      continue;

    g_autofree float *gains = g_new0(float, seen->n_channels);
    const QcDistribution *extremes = qc_statistics_get_distribution(strength.extremes, value->name);
    if (!extremes || !choose_gains(extremes, (QcRange){seen->min, seen->max},
                                   choose_power(scheme, value, strength), gains))
      continue;
    for (guint channel = 0; channel < seen->n_channels; channel++)
      of_class[qc_channel_map_get_class(map, value, channel)] = gains[channel];
    g_hash_table_insert(copy->tensors, g_strdup(value->name), amplified(seen, gains));
  }
  *adjusted = g_steal_pointer(&copy);
  return qc_graph_apply_gains(map, of_class, error);
}
