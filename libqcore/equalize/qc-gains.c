#include "equalize/qc-gains.h"

#include "base/qc-error.h"
#include "graph/qc-builder.h"
#include "graph/qc-passes.h"
#include "qgraph/qc-layer.h"

#include <math.h>

#define GAINS_KEY "qcore.gains:"
#define GATES_KEY "qcore.gains-through-gates"
#define INPUT_GAINS_KEY "qcore.input-gains:"

float *
qc_channel_map_new_gains(const QcChannelMap *map)
{
  float *gains = g_new(float, map->parents->len);

  for (guint i = 0; i < map->parents->len; i++)
    gains[i] = 1;
  return gains;
}

float
qc_gain_round_down(float gain)
{
  float parts = gain < 10 ? 10 : 1;

  return floorf(gain * parts) / parts;
}

/* A gain for each of the value's channels; NULL if all are 1. */
static float *
list_gains(const QcChannelMap *map, const float *gains, const QcValue *value)
{
  gint64 count = map->of_value[value->id].count;
  g_autofree float *own = g_new0(float, count);
  gboolean any = FALSE;

  for (gint64 i = 0; i < count; i++) {
    own[i] = gains[qc_channel_map_get_class(map, value, i)];
    any |= own[i] != 1;
  }
  return any ? g_steal_pointer(&own) : NULL;
}

/* Gives the node a copy of a constant input, to be written to. */
static float *
copy_parameter(QcGraph *graph, QcNode *node, guint index)
{
  QcArray array = qc_tensor_array(node->inputs[index]->constant);
  g_autoptr(QcTensor) copy = qc_tensor_from(array.dtype, &array.shape, array.data);

  qc_node_feed(graph, node, index, "equalized", copy);
  return qc_tensor_array(copy).data;
}

/* Either list may be NULL. */
static void
scale_layer(QcGraph *graph, QcNode *node, const float *input_gains, const float *output_gains)
{
  const QcShape shape = node->inputs[1]->shape;
  float *weight = copy_parameter(graph, node, 1);
  QcLayer layer;

  qc_layer_describe(node, &layer);
  for (gint64 first = 0; first < shape.dims[0]; first++) {
    gint64 output, input;
    qc_layer_get_channels(&layer, first, 0, &output, &input);
    for (gint64 second = 0; second < shape.dims[1]; second++) {
      float divisor = input_gains ? 1 / input_gains[input] : 1;
      float factor = output_gains ? output_gains[output] : 1;
      for (gint64 tap = 0; tap < layer.taps; tap++, weight++)
        *weight = *weight * divisor * factor;
      output += layer.inputs_first;
      input += !layer.inputs_first;
    }
  }

  float *bias = output_gains && qc_node_input(node, 2) ? copy_parameter(graph, node, 2) : NULL;
  for (gint64 channel = 0; bias && channel < layer.n_outputs; channel++)
    bias[channel] *= output_gains[channel];
}

/* FALSE unless the node is a norm with a gain, and any offset, for each of the channels. */
static gboolean
scale_norm(QcGraph *graph, QcNode *node, const float *gains, gint64 count)
{
  if (!qc_node_is(node, "LayerNormalization") && !qc_node_is(node, "RMSNormalization"))
    return FALSE;
  for (guint port = 1; port < node->n_inputs; port++)
    if (qc_shape_count(&node->inputs[port]->shape) != count)
      return FALSE;
  for (guint port = 1; port < node->n_inputs; port++) {
    float *parameter = copy_parameter(graph, node, port);
    for (gint64 i = 0; i < count; i++)
      parameter[i] *= gains[i];
  }
  return TRUE;
}

static void
feed_gains(QcGraph *graph, QcNode *mul, const QcChannelMap *map, const QcValue *value,
           const float *gains)
{
  const QcChannels *channels = &map->of_value[value->id];
  QcShape shape = {.rank = value->shape.rank - channels->axis,
                   .dims = {channels->count, 1, 1, 1, 1, 1, 1, 1}};
  g_autoptr(QcTensor) tensor = qc_tensor_from(QC_DTYPE_FLOAT32, &shape, gains);

  qc_node_set_input(mul, 1, qc_graph_derive_constant(graph, value->name, "gains", tensor));
}

/* Takes the gains out ahead of a SiLU or HardSwish, and puts them back behind it. */
static void
pass_gate(QcGraph *graph, const QcChannelMap *map, const float *gains, const QcValue *source)
{
  const QcChain *chain = qc_channel_map_find_gated(map, source);
  g_autofree float *factors = chain ? list_gains(map, gains, source) : NULL;

  if (!factors)
    return;
  QcNode *last = graph->nodes->pdata[chain->result->producer->id];
  feed_gains(graph, qc_graph_append_node(graph, last, 0, "Mul", "equalize"), map, chain->result,
             factors);

  QcValue *scaled = graph->values->pdata[source->id];
  QcValue *plain = qc_graph_derive_value(graph, source->name, "plain");
  QcNode *mul = qc_graph_add_node(graph, "Mul", plain->name);
  for (gint64 i = 0; i < map->of_value[source->id].count; i++)
    factors[i] = 1 / factors[i];
  qc_value_redirect_uses(scaled, plain);
  qc_node_set_input(mul, 0, scaled);
  qc_node_set_output(mul, 0, plain);
  feed_gains(graph, mul, map, source, factors);
}

/* The Mul runs ahead of the layer, so that the Add can still be fused into that. */
static void
rescale_skip(QcGraph *graph, const QcChannelMap *map, const float *gains, const QcSkip *skip)
{
  const QcValue *own = skip->add->inputs[skip->port], *sum = skip->add->outputs[0];
  gint64 count = map->of_value[own->id].count;
  g_autofree float *ratios = g_new0(float, count);
  gboolean any = FALSE;

  for (gint64 i = 0; i < count; i++) {
    ratios[i] =
        gains[qc_channel_map_get_class(map, sum, i)] / gains[qc_channel_map_get_class(map, own, i)];
    any |= ratios[i] != 1;
  }
  if (!any)
    return;

  QcNode *add = ((QcValue *)graph->values->pdata[sum->id])->producer;
  QcNode *mul = qc_graph_prepend_node(graph, add, skip->port, "Mul", "skip");
  guint place = 0;
  feed_gains(graph, mul, map, own, ratios);
  while (strcmp(((QcNode *)graph->nodes->pdata[place])->name, skip->layer->name) != 0)
    place++;
  g_ptr_array_insert(graph->nodes, (int)place, g_ptr_array_steal_index(graph->nodes, mul->id));
  for (guint i = place; i < graph->nodes->len; i++)
    ((QcNode *)graph->nodes->pdata[i])->id = i;
}

const QcValue *
qc_graph_find_rescaled_skip(const QcGraph *equalized, const QcSkip *skip)
{
  const QcNode *add = qc_graph_find_value(equalized, skip->add->outputs[0]->name)->producer;
  const QcValue *input = add->inputs[skip->port];

  return g_str_equal(input->name, skip->add->inputs[skip->port]->name) ? NULL : input;
}

static void
record(QcGraph *graph, const char *key, const char *name, const float *gains, gint64 count)
{
  GString *text = g_string_new(NULL);
  char number[G_ASCII_DTOSTR_BUF_SIZE];

  for (gint64 i = 0; i < count; i++)
    g_string_append_printf(text, "%s%s", i ? " " : "",
                           g_ascii_formatd(number, sizeof number, "%g", gains[i]));
  g_hash_table_insert(graph->metadata, g_strconcat(key, name, NULL), g_string_free(text, FALSE));
}

QcValue *
qc_graph_add_input_gains(QcGraph *graph, QcNode *convolution, const float *gains)
{
  const QcShape *input = &convolution->inputs[0]->shape;
  QcShape shape = {.rank = input->rank - 1, .dims = {input->dims[1], 1, 1, 1, 1, 1, 1, 1}};
  g_autoptr(QcTensor) tensor = qc_tensor_from(QC_DTYPE_FLOAT32, &shape, gains);

  scale_layer(graph, convolution, gains, NULL);
  record(graph, INPUT_GAINS_KEY, convolution->outputs[0]->name, gains, shape.dims[0]);
  QcNode *mul = qc_graph_prepend_node(graph, convolution, 0, "Mul", "equalize");
  qc_node_feed(graph, mul, 1, "gains", tensor);
  return mul->outputs[0];
}

/* A layer's gains are recorded for the tensor behind its clamp, which a file keeps. */
static const char *
recorded_name(const QcChannelMap *map, const QcValue *source)
{
  const QcValue *fused = map->fusion->of_node[source->producer->id]->output;

  return map->of_value[fused->id].count > 0 ? fused->name : source->name;
}

QcGraph *
qc_graph_apply_gains(const QcChannelMap *map, const float *gains, GError **error)
{
  g_autoptr(QcGraph) graph = qc_graph_copy(map->graph);

  for (guint i = 0; i < map->graph->nodes->len; i++) {
    const QcNode *node = map->graph->nodes->pdata[i];
    const QcValue *output = node->outputs[0];
    if (!output)
      continue;
    const QcChannels *channels = &map->of_value[output->id];
    g_autofree float *entering = channels->is_source ? list_gains(map, gains, output) : NULL;
    g_autofree float *leaving =
        qc_node_takes_gains(node) ? list_gains(map, gains, node->inputs[0]) : NULL;

    if (qc_node_takes_gains(node) && (entering || leaving))
      scale_layer(graph, graph->nodes->pdata[i], leaving, entering);
    else if (entering && !scale_norm(graph, graph->nodes->pdata[i], entering, channels->count))
      feed_gains(graph, qc_graph_append_node(graph, graph->nodes->pdata[i], 0, "Mul", "equalize"),
                 map, output, entering);
    if (entering)
      record(graph, GAINS_KEY, recorded_name(map, output), entering, channels->count);
  }
  for (guint i = 0; i < map->graph->values->len; i++)
    pass_gate(graph, map, gains, map->graph->values->pdata[i]);
  if (map->through_gates)
    g_hash_table_insert(graph->metadata, g_strdup(GATES_KEY), g_strdup("true"));
  for (guint i = 0; i < map->skips->len; i++)
    rescale_skip(graph, map, gains, &g_array_index(map->skips, QcSkip, i));
  if (!qc_graph_tidy(graph, error) || !qc_graph_infer_shapes(graph, error))
    return NULL;
  qc_graph_infer_layouts(graph);
  return g_steal_pointer(&graph);
}

static gboolean
is_gains_key(gpointer key, gpointer text, gpointer user_data)
{
  return g_str_has_prefix(key, GAINS_KEY) || g_str_has_prefix(key, INPUT_GAINS_KEY);
}

gboolean
qc_graph_has_gains(const QcGraph *graph)
{
  return g_hash_table_find(graph->metadata, is_gains_key, NULL) != NULL;
}

/* NULL unless the text has that many gains. */
static float *
parse_list(const char *text, gint64 count)
{
  g_auto(GStrv) words = g_strsplit(text, " ", -1);

  if (g_strv_length(words) != count)
    return NULL;
  g_autofree float *gains = g_new0(float, count + 1);
  for (gint64 i = 0; i < count; i++) {
    gains[i] = (float)g_ascii_strtod(words[i], NULL);
    if (!isnormal(gains[i]) || gains[i] < 0)
      return NULL;
  }
  return g_steal_pointer(&gains);
}

static gboolean
parse_gains(const QcChannelMap *map, const QcValue *value, const char *text, float *gains)
{
  gint64 count = map->of_value[value->id].count;
  g_autofree float *own = parse_list(text, count);

  for (gint64 i = 0; own && i < count; i++) {
    guint class = qc_channel_map_get_class(map, value, i);
    if (class == QC_PINNED_CLASS && own[i] != 1)
      return FALSE;
    gains[class] = own[i];
  }
  return own != NULL;
}

static gboolean
fail_to_fit(const QcValue *value, GError **error)
{
  return qc_fail(error, QC_ERROR_MISMATCH,
                 "the gains that the quantized model records for tensor '%s' do not fit the "
                 "float model",
                 value->name);
}

static gboolean
replay_input_gains(QcGraph *graph, const QcGraph *quantized, GError **error)
{
  for (guint i = 0, count = graph->nodes->len; i < count; i++) {
    QcNode *node = graph->nodes->pdata[i];
    if (node->op->kind != QC_OP_CONV)
      continue;
    g_autofree char *key = g_strconcat(INPUT_GAINS_KEY, node->outputs[0]->name, NULL);
    const char *text = g_hash_table_lookup(quantized->metadata, key);
    if (!text)
      continue;
    g_autofree float *gains =
        node->inputs[0]->shape.rank > 2 ? parse_list(text, node->inputs[0]->shape.dims[1]) : NULL;
    if (!gains || !qc_node_takes_gains(node))
      return fail_to_fit(node->outputs[0], error);
    qc_graph_add_input_gains(graph, node, gains);
  }
  if (!qc_graph_tidy(graph, error) || !qc_graph_infer_shapes(graph, error))
    return FALSE;
  qc_graph_infer_layouts(graph);
  return TRUE;
}

QcGraph *
qc_graph_replay_gains(QcGraph *graph, const QcGraph *quantized, GError **error)
{
  if (!qc_graph_has_gains(quantized) || qc_graph_has_gains(graph))
    return qc_graph_ref(graph);

  g_autoptr(QcChannelMap) map =
      qc_channel_map_new(graph, g_hash_table_contains(quantized->metadata, GATES_KEY));
  g_autofree float *gains = qc_channel_map_new_gains(map);
  for (guint i = 0; i < graph->values->len; i++) {
    const QcValue *value = graph->values->pdata[i];
    g_autofree char *key = g_strconcat(GAINS_KEY, value->name, NULL);
    const char *text = g_hash_table_lookup(quantized->metadata, key);
    if (text && !parse_gains(map, value, text, gains)) {
      fail_to_fit(value, error);
      return NULL;
    }
  }
  g_autoptr(QcGraph) replayed = qc_graph_apply_gains(map, gains, error);
  return replayed && replay_input_gains(replayed, quantized, error) ? g_steal_pointer(&replayed)
                                                                    : NULL;
}
