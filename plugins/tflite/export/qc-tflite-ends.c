#include "qc-tflite-ends.h"

#include "base/qc-error.h"
#include "qc-tflite-export.h"
#include "qgraph/qc-chain-function.h"
#include "qgraph/qc-layer.h"
#include "qgraph/qc-quantized-graph.h"

/* What is known of a fused node, by the id of its first node. */
enum {
  FOLLOWS_LAYER = 1 << 0,
  PRECEDES_LAYER = 1 << 1,
  IS_LAYER = FOLLOWS_LAYER | PRECEDES_LAYER,
};

typedef struct {
  QcGraph *graph;
  QcFusion *fusion;
  guint8 *places;
} Ends;

static gboolean
only_moves(const QcNode *node)
{
  QcOpKind kind = node->op->kind;

  return kind == QC_OP_RESHAPE || kind == QC_OP_TRANSPOSE || kind == QC_OP_SLICE ||
         kind == QC_OP_SPLIT || kind == QC_OP_MOVE || kind == QC_OP_MAX_POOL;
}

/* A layer that reads a Softmax takes an expectation, as YOLOv8's does for its boxes. */
static gboolean
is_layer(const QcNode *node)
{
  if (!qc_op_has_weights(node->op) || !node->inputs[1]->constant)
    return FALSE;

  const QcNode *before = node->inputs[0]->producer;
  while (before && only_moves(before))
    before = before->inputs[0]->producer;
  return !qc_node_is(before, "Softmax");
}

static guint8 *
place_of(const Ends *self, const QcNode *node)
{
  return &self->places[self->fusion->of_node[node->id]->node->id];
}

static void
ends_init(Ends *self, QcGraph *graph)
{
  *self = (Ends){graph, qc_fusion_new(graph, NULL), g_new0(guint8, graph->nodes->len + 1)};
  for (guint i = 0; i < graph->nodes->len; i++) {
    const QcNode *node = graph->nodes->pdata[i];
    *place_of(self, node) |= is_layer(node) ? IS_LAYER : 0;
    for (guint port = 0; port < node->n_inputs; port++)
      if (node->inputs[port] && node->inputs[port]->producer)
        *place_of(self, node) |= *place_of(self, node->inputs[port]->producer) & FOLLOWS_LAYER;
  }
  for (guint i = graph->nodes->len; i-- > 0;) {
    const QcNode *node = graph->nodes->pdata[i];
    for (guint port = 0; port < node->n_inputs; port++)
      if (node->inputs[port] && node->inputs[port]->producer)
        *place_of(self, node->inputs[port]->producer) |= *place_of(self, node) & PRECEDES_LAYER;
  }
}

static void
ends_clear(Ends *self)
{
  qc_fusion_free(self->fusion);
  g_free(self->places);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Ends, ends_clear)

static gboolean
is_in_tail(const Ends *self, const QcNode *node)
{
  return node && *place_of(self, node) == FOLLOWS_LAYER;
}

static gboolean
is_squashing(const QcChain *chain)
{
  QcFunction function = qc_chain_identify(chain);

  return function == QC_FUNCTION_SIGMOID || function == QC_FUNCTION_TANH;
}

/* Whether the result is still one kind of thing on one scale: classes, a map or a picture. */
static gboolean
keeps_to_one_scale(const QcFusedNode *fused)
{
  const QcNode *node = fused->node;
  QcOpKind kind = node->op->kind;

  if (fused->chain)
    return qc_chain_identify(fused->chain) != QC_FUNCTION_OTHER ||
           (fused->chain->n_nodes == 1 && (kind == QC_OP_CLAMP || qc_node_is(node, "HardSigmoid")));
  if (kind == QC_OP_ADD || kind == QC_OP_MUL || qc_node_is(node, "Sub"))
    return node->n_inputs == 2 && !node->inputs[0]->constant && !node->inputs[1]->constant;
  return only_moves(node) || kind == QC_OP_AVERAGE_POOL || kind == QC_OP_RESIZE ||
         qc_node_is(node, "Softmax") || qc_node_is(node, "ReduceMean") ||
         qc_node_is(node, "ArgMax") || qc_node_is(node, "Pad");
}

static gboolean
has_decoding(const Ends *self)
{
  for (guint i = 0; i < self->fusion->nodes->len; i++) {
    const QcFusedNode *fused = self->fusion->nodes->pdata[i];
    if (is_in_tail(self, fused->node) && !keeps_to_one_scale(fused))
      return TRUE;
  }
  return FALSE;
}

/* The parameters that all readers give the value at once, after moving it at most; or NULL. */
static QcQuantParams *
find_readers_params(const QcGraph *graph, const QcValue *value)
{
  QcQuantParams *common = NULL;

  for (guint i = 0; i < value->consumers->len; i++) {
    const QcNode *reader = value->consumers->pdata[i];
    if (!only_moves(reader) && reader->op->kind != QC_OP_CONCAT &&
        !(qc_node_is(reader, "Pad") && reader->inputs[0] == value))
      return NULL;
    for (guint port = 0; port < reader->n_outputs; port++) {
      QcQuantParams *params = reader->outputs[port] ? reader->outputs[port]->quantization : NULL;
      if (!params || (common && !qc_quant_params_equal(common, params)))
        return NULL;
      common = params;
    }
  }
  return qc_graph_is_output(graph, value) ? NULL : common;
}

static gboolean
is_real_activation(const QcValue *value)
{
  return value && value->dtype == QC_DTYPE_FLOAT32 && !value->constant;
}

static void
quantize_before_moving(const QcGraph *graph, QcValue *value)
{
  if (is_real_activation(value) && !value->quantization &&
      (!value->producer || only_moves(value->producer) ||
       value->producer->op->kind == QC_OP_CONCAT))
    qc_value_set_quantization(value, find_readers_params(graph, value));
}

void
tfl_graph_prepare_ends(QcGraph *graph)
{
  g_auto(Ends) ends = {0};

  ends_init(&ends, graph);
  gboolean decodes = has_decoding(&ends);
  for (guint i = graph->nodes->len; i-- > 0;) {
    const QcNode *node = graph->nodes->pdata[i];
    guint8 place = *place_of(&ends, node);
    for (guint port = 0; port < node->n_outputs; port++) {
      if (node->outputs[port] && decodes && place == FOLLOWS_LAYER)
        qc_value_set_quantization(node->outputs[port], NULL);
      else if (place == PRECEDES_LAYER)
        quantize_before_moving(graph, node->outputs[port]);
    }
  }
  for (guint i = 0; i < graph->inputs->len; i++)
    quantize_before_moving(graph, graph->inputs->pdata[i]);
}

static gboolean
quantize_by_range(QcValue *value, QcStatistics *statistics, GError **error)
{
  float min, max;

  if (!is_real_activation(value) || value->quantization)
    return TRUE;
  if (!statistics || !qc_statistics_get_range(statistics, value->name, &min, &max))
    return qc_fail(error, QC_ERROR_UNSUPPORTED,
                   "integer ends need a range for tensor '%s', which only calibration gives; "
                   "quantize the float model straight to " TFL_EXTENSION ", or leave io at float",
                   value->name);

  g_autoptr(QcQuantParams) params = tfl_params_covering(min, max);
  qc_value_set_quantization(value, params);
  return TRUE;
}

static gboolean
quantize_result(const QcFusedNode *fused, QcStatistics *statistics, GError **error)
{
  const QcNode *node = fused->node;
  QcQuantParams *input = node->n_inputs > 0 ? node->inputs[0]->quantization : NULL;
  QcOpKind kind = node->op->kind;
  gboolean stays_in_range = only_moves(node) || kind == QC_OP_RESIZE ||
                            (!statistics && (kind == QC_OP_AVERAGE_POOL || kind == QC_OP_CLAMP));

  if (!is_real_activation(fused->output) || fused->output->quantization)
    return TRUE;
  if (fused->chain ? is_squashing(fused->chain) : qc_node_is(node, "Softmax")) {
    gboolean is_tanh = fused->chain && qc_chain_identify(fused->chain) == QC_FUNCTION_TANH;
    g_autoptr(QcQuantParams) fixed = tfl_params_fixed(is_tanh ? TFL_TANH : TFL_LOGISTIC);
    qc_value_set_quantization(fused->output, fixed);
  } else if (stays_in_range && input) {
    qc_value_set_quantization(fused->output, input);
    for (guint port = 1; port < node->n_outputs; port++)
      if (is_real_activation(node->outputs[port]))
        qc_value_set_quantization(node->outputs[port], input);
  }
  /* What calibration cannot see, such as a mask of infinities, stays in float. */
  if (statistics && !qc_statistics_get_distribution(statistics, fused->output->name))
    return TRUE;
  return quantize_by_range(fused->output, statistics, error);
}

/* The values that pass from the layers to the tail, or straight out. */
static GPtrArray *
find_cut(const Ends *self)
{
  GPtrArray *cut = g_ptr_array_new();

  for (guint i = 0; i < self->graph->nodes->len; i++) {
    const QcNode *node = self->graph->nodes->pdata[i];
    for (guint port = 0; is_in_tail(self, node) && port < node->n_inputs; port++) {
      QcValue *value = node->inputs[port];
      if (value && !value->constant && !is_in_tail(self, value->producer) &&
          !g_ptr_array_find(cut, value, NULL))
        g_ptr_array_add(cut, value);
    }
  }
  for (guint i = 0; i < self->graph->outputs->len; i++) {
    QcValue *value = self->graph->outputs->pdata[i];
    if (!value->constant && !is_in_tail(self, value->producer) &&
        !g_ptr_array_find(cut, value, NULL))
      g_ptr_array_add(cut, value);
  }
  return cut;
}

static QcGraph *
copy_from(const QcGraph *graph, const GPtrArray *cut, GError **error)
{
  g_autoptr(QcGraph) rest = qc_graph_copy(graph);

  g_ptr_array_set_size(rest->inputs, 0);
  for (guint i = 0; i < cut->len; i++) {
    QcValue *value = rest->values->pdata[((const QcValue *)cut->pdata[i])->id];
    QcNode *producer = value->producer;
    for (guint port = 0; producer && port < producer->n_outputs; port++)
      if (producer->outputs[port] == value)
        qc_node_set_output(producer, port, qc_graph_derive_value(rest, value->name, "unused"));
    qc_value_set_quantization(value, NULL);
    g_ptr_array_add(rest->inputs, value);
  }
  return qc_graph_tidy(rest, error) ? g_steal_pointer(&rest) : NULL;
}

static gboolean
cut_off_decoding(QcGraph *graph, QcGraph **decoding, GError **error)
{
  g_auto(Ends) ends = {0};

  ends_init(&ends, graph);
  if (!has_decoding(&ends))
    return TRUE;

  g_autoptr(GPtrArray) cut = find_cut(&ends);
  *decoding = copy_from(graph, cut, error);
  g_ptr_array_set_size(graph->outputs, 0);
  g_ptr_array_extend(graph->outputs, cut, NULL, NULL);
  return *decoding && qc_graph_tidy(graph, error);
}

gboolean
tfl_graph_quantize_ends(QcGraph *graph, QcStatistics *statistics, QcGraph **decoding,
                        GError **error)
{
  g_auto(Ends) ends = {0};
  gboolean done = cut_off_decoding(graph, decoding, error);

  ends_init(&ends, graph);
  for (guint i = 0; done && i < graph->inputs->len; i++)
    done = quantize_by_range(graph->inputs->pdata[i], statistics, error);
  for (guint i = 0; done && i < ends.fusion->nodes->len; i++) {
    const QcFusedNode *fused = ends.fusion->nodes->pdata[i];
    if (*place_of(&ends, fused->node) != IS_LAYER)
      done = quantize_result(fused, statistics, error);
  }
  for (guint i = 0; done && i < graph->outputs->len; i++)
    done = quantize_by_range(graph->outputs->pdata[i], statistics, error);
  return done;
}
