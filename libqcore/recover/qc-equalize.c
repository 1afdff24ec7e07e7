#include "recover/qc-equalize.h"

#include "base/qc-error.h"
#include "graph/qc-edit.h"
#include "qgraph/qc-layer.h"

#include <math.h>

#define GAINS_KEY "qcore.gains:"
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

/* A copy that the node alone reads, to be written to. */
static float *
own_parameter(QcGraph *graph, QcNode *node, guint index)
{
  QcValue *value = node->inputs[index];
  QcArray array = qc_tensor_array(value->constant);
  g_autoptr(QcTensor) copy = qc_tensor_from(array.dtype, &array.shape, array.data);

  if (qc_graph_has_one_use(graph, value))
    qc_value_set_constant(value, copy);
  else
    qc_node_feed(graph, node, index, "equalized", copy);
  return qc_tensor_array(copy).data;
}

static void
scale_weights(QcGraph *graph, QcNode *node, const float *gains, gboolean of_outputs)
{
  const QcShape shape = node->inputs[1]->shape;
  float *weight = own_parameter(graph, node, 1);
  QcLayer layer;

  qc_layer_describe(node, &layer);
  for (gint64 first = 0; first < shape.dims[0]; first++) {
    for (gint64 second = 0; second < shape.dims[1]; second++) {
      gint64 output, input;
      qc_layer_get_channels(&layer, first, second, &output, &input);
      float factor = of_outputs ? gains[output] : 1 / gains[input];
      for (gint64 tap = 0; tap < layer.taps; tap++)
        *weight++ *= factor;
    }
  }
}

static void
amplify(QcGraph *graph, const QcValue *value, const float *gains)
{
  QcLayer layer;
  QcNode *producer = find_producer(graph, value, &layer);
  float *bias = qc_node_constant(producer, 2) ? own_parameter(graph, producer, 2) : NULL;

  scale_weights(graph, producer, gains, TRUE);
  for (gint64 channel = 0; bias && channel < layer.n_outputs; channel++)
    bias[channel] *= gains[channel];
  for (guint i = 0; i < value->consumers->len; i++)
    scale_weights(graph, value->consumers->pdata[i], gains, FALSE);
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

static void
record_gains(QcGraph *graph, const char *name, const float *gains, guint count)
{
  GString *text = g_string_new(NULL);
  char number[G_ASCII_DTOSTR_BUF_SIZE];

  for (guint i = 0; i < count; i++)
    g_string_append_printf(text, "%s%s", i ? " " : "",
                           g_ascii_formatd(number, sizeof number, "%g", gains[i]));
  g_hash_table_insert(graph->metadata, g_strconcat(GAINS_KEY, name, NULL),
                      g_string_free(text, FALSE));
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
  g_autoptr(QcGraph) graph = qc_graph_copy(scheme->graph);
  g_autoptr(QcStatistics) copy = qc_statistics_copy(statistics);

  for (guint i = 0; i < scheme->graph->values->len; i++) {
    const QcValue *value = scheme->graph->values->pdata[i];
    const QcPortConfig *port = qc_scheme_find_source(scheme, value);
    const QcDistribution *seen = qc_statistics_get_distribution(statistics, value->name);
    if (!seen || !qc_port_config_rounds(port) || port->grid.per_channel ||
        seen->n_channels != count_scalable_channels(scheme->graph, value))
      continue;

    g_autofree float *gains = g_new0(float, seen->n_channels);
    const QcDistribution *extremes = qc_statistics_get_distribution(strength.extremes, value->name);
    if (!extremes || !choose_gains(extremes, (QcRange){seen->min, seen->max},
                                   choose_power(scheme, value, strength), gains))
      continue;
    amplify(graph, graph->values->pdata[i], gains);
    record_gains(graph, value->name, gains, seen->n_channels);
    g_hash_table_insert(copy->tensors, g_strdup(value->name), amplified(seen, gains));
  }
  if (!qc_graph_tidy(graph, error))
    return NULL;
  *adjusted = g_steal_pointer(&copy);
  return g_steal_pointer(&graph);
}

static gboolean
replay(QcGraph *graph, const QcValue *value, const char *text, GError **error)
{
  g_auto(GStrv) words = g_strsplit(text, " ", -1);
  guint count = g_strv_length(words);
  g_autofree float *gains = g_new0(float, count);
  gboolean valid = count > 0 && count == count_scalable_channels(graph, value);

  for (guint i = 0; valid && i < count; i++) {
    gains[i] = g_ascii_strtod(words[i], NULL);
    valid = isnormal(gains[i]) && gains[i] > 0;
  }
  if (!valid)
    return qc_fail(
        error, QC_ERROR_MISMATCH,
        "the gains that the quantized model records for tensor '%s' do not fit the float model",
        value->name);
  amplify(graph, value, gains);
  return TRUE;
}

QcGraph *
qc_graph_replay_equalization(QcGraph *source, const QcGraph *quantized, GError **error)
{
  g_autoptr(QcGraph) graph = NULL;

  for (guint i = 0; i < source->values->len; i++) {
    g_autofree char *key =
        g_strconcat(GAINS_KEY, ((QcValue *)source->values->pdata[i])->name, NULL);
    const char *text = g_hash_table_lookup(quantized->metadata, key);
    if (!text || g_hash_table_contains(source->metadata, key))
      continue;
    graph = graph ? graph : qc_graph_copy(source);
    if (!replay(graph, graph->values->pdata[i], text, error))
      return NULL;
  }
  if (!graph)
    return qc_graph_ref(source);
  return qc_graph_tidy(graph, error) ? g_steal_pointer(&graph) : NULL;
}
