/* Which nodes are quantized. Layers (convolutions and matrix products) are, wherever the platform
 * allows. Any other node is only where it lies between layers, since elsewhere quantizing would
 * cost accuracy and save no time: so an input's normalisation and a detector's decoding stay float.
 * So does a transformer's residual stream. Of its attention, the operands are quantized. */
#include "graph/qc-subgraph.h"
#include "qgraph/qc-attention.h"
#include "qgraph/qc-layer.h"
#include "qgraph/qc-norm.h"
#include "quantize/qc-rules.h"
#include "quantize/qc-scheme.h"
#include "runtime/qc-chain-activation.h"

/* What is known of a value. */
enum {
  IN_TAIL = 1 << 0,       /* it reaches an output without passing a layer */
  WANTED_AS_INT = 1 << 1, /* a node that could be quantized leads from it to a layer */
  IS_INT = 1 << 2,
};

typedef struct {
  QcScheme *scheme;
  const QcRecipe *recipe;
  const QcPlatformRules *rules;
  /* By value id. */
  guint8 *facts;
  guint8 *in_stream;    /* it reaches a norm through nothing but additions, scales and moves */
  guint8 *captured;     /* a subgraph reads it, or what passive nodes make of it */
  guint8 *from_product; /* it is a matrix product's float result, with its bias, or that moved */
} Placer;

static gboolean
has_integer_form(const QcNode *node, const QcNodeScheme *scheme)
{
  QcLayer layer;
  guint n_activations = 0;

  for (guint i = 0; i < scheme->n_inputs; i++)
    n_activations += scheme->inputs[i] && scheme->inputs[i]->role == QC_PORT_ROLE_INPUT;
  if (n_activations == 0 || !scheme->outputs[0] || scheme->outputs[0]->role != QC_PORT_ROLE_OUTPUT)
    return FALSE;

  switch (node->op->kind) {
  case QC_OP_CONV:
  case QC_OP_CONV_TRANSPOSE:
  case QC_OP_GEMM:
  case QC_OP_MATMUL:
    return qc_layer_describe(node, &layer);
  case QC_OP_ADD:
  case QC_OP_MUL:
  case QC_OP_CONCAT:
    return n_activations == node->n_inputs;
  case QC_OP_RESIZE:
    return !g_str_equal(qc_node_get_string(node, "mode", ""), "cubic") &&
           !g_str_equal(qc_node_get_string(node, "coordinate_transformation_mode", ""),
                        "tf_crop_and_resize");
  default:
    return TRUE;
  }
}

static gboolean
lists_chain(const char *list, const QcChain *chain)
{
  gboolean lists_each = TRUE;

  for (guint i = 0; i < chain->n_nodes; i++)
    lists_each &= qc_list_has(list, chain->nodes[i]->op->name);
  return lists_each || qc_list_has(list, QC_ANY_ACTIVATION);
}

static gboolean
lists(const QcScheme *self, const char *list, const QcNode *node)
{
  const QcChain *chain = qc_fusion_get_chain(self->fusion, node);

  if (chain)
    return lists_chain(list, chain);
  return qc_list_has(list, node->op->name) ||
         (qc_fusion_is_clamp(self->fusion, node) && qc_list_has(list, QC_ANY_ACTIVATION));
}

gboolean
qc_scheme_can_quantize(const QcScheme *self, QcPlatform *platform, const QcNode *node)
{
  const QcPlatformRules *rules = qc_platform_get_rules(platform);

  /* The converters that take tables quantize no convolution of volumes. */
  if (rules->scales_only && qc_op_has_weights(node->op) && node->inputs[1]->shape.rank > 4)
    return FALSE;
  return lists(self, rules->operators, node) && (qc_fusion_get_chain(self->fusion, node) ||
                                                 has_integer_form(node, &self->nodes[node->id]));
}

/* An override for one node of a chain holds for all of them. */
static QcOverride
override_for(const QcScheme *self, const QcNode *node)
{
  const QcChain *chain = qc_fusion_get_chain(self->fusion, node);
  QcOverride override = self->nodes[node->id].override;

  for (guint i = 0; chain && i < chain->n_nodes && override != QC_OVERRIDE_FLOAT; i++)
    if (self->nodes[chain->nodes[i]->id].override != QC_OVERRIDE_NONE)
      override = self->nodes[chain->nodes[i]->id].override;
  return override;
}

/* Shape arithmetic is sometimes done in float. The sized graph has it as constants. */
static gboolean
works_on_data(const Placer *placer, const QcNode *node)
{
  const QcValue *sized =
      node->outputs[0] ? qc_graph_find_value(placer->recipe->sized, node->outputs[0]->name) : NULL;

  return sized && !sized->constant && qc_shape_count(&sized->shape) > 0;
}

/* Calibration sees nothing of a mask of infinities, of what follows a suppression, or of a tensor
 * that is constant once the input's size is known. */
static gboolean
is_measured(const Placer *placer, const QcValue *value)
{
  const QcFusion *fusion = placer->scheme->fusion;

  if (value->quantization ||
      qc_statistics_get_distribution(placer->recipe->statistics, value->name))
    return TRUE;
  const QcValue *fused = value->producer ? fusion->of_node[value->producer->id]->output : value;
  return fused && qc_statistics_get_distribution(placer->recipe->statistics, fused->name);
}

static gboolean
has_statistics(const Placer *placer, const QcNode *node)
{
  const QcNodeScheme *ports = &placer->scheme->nodes[node->id];

  for (guint i = 0; i < node->n_inputs; i++)
    if (ports->inputs[i] && ports->inputs[i]->role == QC_PORT_ROLE_INPUT &&
        !is_measured(placer, node->inputs[i]))
      return FALSE;
  return is_measured(placer, node->outputs[0]);
}

static gboolean
is_candidate(const Placer *placer, const QcNode *node)
{
  return override_for(placer->scheme, node) != QC_OVERRIDE_FLOAT &&
         qc_scheme_can_quantize(placer->scheme, placer->recipe->platform, node) &&
         works_on_data(placer, node) && has_statistics(placer, node);
}

static guint8
facts_of_outputs(const Placer *placer, const QcNode *node)
{
  const QcChain *chain = qc_fusion_get_chain(placer->scheme->fusion, node);
  guint8 facts = 0;

  if (chain)
    return placer->facts[chain->result->id];
  for (guint i = 0; i < node->n_outputs; i++)
    facts |= node->outputs[i] ? placer->facts[node->outputs[i]->id] : 0;
  return facts;
}

static gboolean
has_constant_weights(const QcNode *node)
{
  return qc_op_has_weights(node->op) && node->inputs[1]->constant;
}

static gboolean
only_moves(const QcNode *node)
{
  return qc_node_is_passive(node) && node->op->kind != QC_OP_MAX_POOL &&
         node->op->kind != QC_OP_RESIZE;
}

static gboolean
is_affine(const QcNode *node)
{
  return (node->op->kind == QC_OP_ADD || node->op->kind == QC_OP_MUL) &&
         (qc_node_constant(node, 0) || qc_node_constant(node, 1));
}

/* The channels of a residual stream differ greatly in range, and an error in it reaches every later
 * block. */
static void
trace_stream(Placer *placer, const QcNode *node)
{
  QcOpKind kind = node->op->kind;
  QcNorm norm;

  if (qc_norm_find(placer->scheme->graph, node, &norm))
    placer->in_stream[norm.source->id] = TRUE;
  if (!node->outputs[0] || !placer->in_stream[node->outputs[0]->id] ||
      !(only_moves(node) || is_affine(node) || kind == QC_OP_ADD || kind == QC_OP_CONCAT ||
        kind == QC_OP_AVERAGE_POOL))
    return;
  for (guint i = 0; i < node->n_inputs; i++)
    if (node->inputs[i])
      placer->in_stream[node->inputs[i]->id] = TRUE;
}

static void
trace_captured(Placer *placer, const QcNode *node)
{
  if (qc_node_find_subgraph(node))
    for (guint i = qc_node_count_own_inputs(node); i < node->n_inputs; i++)
      placer->captured[node->inputs[i]->id] = TRUE;
  if (qc_node_is_passive(node) && node->outputs[0] && placer->captured[node->outputs[0]->id])
    placer->captured[node->inputs[0]->id] = TRUE;
}

/* ONNX Runtime would quantize such a node by itself, and then aborts when it comes to the subgraph.
 */
static gboolean
passes_integers_to_subgraph(const Placer *placer, const QcNode *node)
{
  return qc_node_is_passive(node) && node->outputs[0] && placer->captured[node->outputs[0]->id] &&
         (placer->facts[node->inputs[0]->id] & IS_INT) && is_candidate(placer, node);
}

static gboolean
gives_stream(const Placer *placer, const QcNode *node)
{
  return node->outputs[0] && placer->in_stream[node->outputs[0]->id];
}

/* Marks the nodes that could be quantized and would be of use. */
static void
look_back(Placer *placer, const QcNode *node)
{
  QcNodeScheme *scheme = &placer->scheme->nodes[node->id];
  guint8 after = facts_of_outputs(placer, node);
  gboolean is_layer = has_constant_weights(node) && !qc_rule_sampling_positions(node) &&
                      !((after & IN_TAIL) && qc_rule_expectation_layer(node));
  gboolean of_use = is_layer || override_for(placer->scheme, node) == QC_OVERRIDE_INTEGER ||
                    (after == WANTED_AS_INT && !gives_stream(placer, node));
  gboolean passes_tail = !is_layer && (after & IN_TAIL) && works_on_data(placer, node);

  scheme->quantized = of_use && is_candidate(placer, node);
  for (guint i = 0; i < node->n_inputs; i++) {
    if (!node->inputs[i])
      continue;
    if (scheme->quantized && scheme->inputs[i]->role == QC_PORT_ROLE_INPUT)
      placer->facts[node->inputs[i]->id] |= WANTED_AS_INT;
    else if (!scheme->quantized && passes_tail)
      placer->facts[node->inputs[i]->id] |= IN_TAIL;
  }
}

static gboolean
reads_integers(const Placer *placer, const QcNode *node)
{
  const QcChain *chain = qc_fusion_get_chain(placer->scheme->fusion, node);

  if (chain)
    return (placer->facts[chain->source->id] & IS_INT) != 0;
  for (guint i = 0; i < node->n_inputs; i++)
    if (node->inputs[i] && (placer->facts[node->inputs[i]->id] & IS_INT))
      return TRUE;
  return FALSE;
}

/* Runtimes have integer convolutions only with an integer output, but matrix products with either.
 * A transformer's products are followed by a bias and a residual that are best left in float. */
static gboolean
layer_quantizes_output(const Placer *placer, const QcNode *node)
{
  guint8 after = facts_of_outputs(placer, node);

  if (gives_stream(placer, node))
    return FALSE;
  if (node->op->kind == QC_OP_CONV || node->op->kind == QC_OP_CONV_TRANSPOSE)
    return !(after & IN_TAIL);
  return !placer->recipe->float_outputs ||
         (after == WANTED_AS_INT && node->outputs[0]->shape.rank == 2);
}

/* Whether the node is a clamp, or part of an activation, that the platform applies to the result of
 * a quantized node before that result is quantized. */
static gboolean
fuses_with_producer(const Placer *placer, const QcNode *node)
{
  const QcScheme *scheme = placer->scheme;
  const QcFusedNode *fused = scheme->fusion->of_node[node->id];
  const QcNode *producer = NULL;

  if (fused->clamp == node)
    producer = fused->node;
  else if (fused->chain && fused->layer && !fused->layer->clamp &&
           !fused->chain->source->quantization)
    producer = fused->layer->node;
  if (!producer || !scheme->nodes[producer->id].quantized)
    return FALSE;
  return lists(scheme, placer->rules->fusable, node) ||
         (placer->recipe->channel_gains == QC_CHANNEL_GAINS_ACTIVATIONS && fused->chain &&
          qc_chain_suits_epilogue(fused->chain));
}

/* Whether the node is an Add that the platform applies to a convolution's own sums. */
static gboolean
is_fused_residual(const Placer *placer, const QcNode *node)
{
  const QcFusedNode *fused = placer->scheme->fusion->of_node[node->id];
  const QcFusedNode *layer = fused->layer;

  return placer->rules->fuse_residuals && layer && layer->residual == fused &&
         fused->node == node && !layer->clamp && !layer->activation &&
         placer->scheme->nodes[layer->node->id].quantizes_output;
}

/* A Resize makes far more elements than it reads, so the rounding is better done ahead of it. */
static gboolean
enlarges_product(Placer *placer, const QcNode *node)
{
  gboolean reads_product = FALSE;

  for (guint i = 0; i < node->n_inputs; i++)
    reads_product |= node->inputs[i] && placer->from_product[node->inputs[i]->id];
  if (node->outputs[0])
    placer->from_product[node->outputs[0]->id] =
        node->op->kind == QC_OP_MATMUL ? placer->scheme->nodes[node->id].quantized
                                       : reads_product && (only_moves(node) || is_affine(node));
  return reads_product && node->op->kind == QC_OP_RESIZE;
}

static void
look_ahead(Placer *placer, const QcNode *node)
{
  QcNodeScheme *scheme = &placer->scheme->nodes[node->id];
  gboolean forced = override_for(placer->scheme, node) == QC_OVERRIDE_INTEGER;
  gboolean starts_integers = enlarges_product(placer, node) || forced;

  if (has_constant_weights(node)) {
    scheme->quantizes_output = scheme->quantized && (forced || !placer->rules->float_results ||
                                                     layer_quantizes_output(placer, node));
  } else {
    /* A clamp also follows a convolution whose output is quantized though no layer needs that. */
    gboolean follows = qc_fusion_is_clamp(placer->scheme->fusion, node) &&
                       reads_integers(placer, node) && is_candidate(placer, node) &&
                       fuses_with_producer(placer, node);
    scheme->quantized = scheme->quantizes_output =
        follows || passes_integers_to_subgraph(placer, node) ||
        (scheme->quantized && (starts_integers || reads_integers(placer, node)));
    scheme->fused =
        scheme->quantized && (fuses_with_producer(placer, node) || is_fused_residual(placer, node));
  }
  for (guint i = 0; scheme->quantizes_output && i < node->n_outputs; i++)
    if (node->outputs[i])
      placer->facts[node->outputs[i]->id] |= IS_INT;
}

static const QcNode *
find_unsized(const QcScheme *scheme, const QcNode *sized)
{
  const QcValue *value = qc_graph_find_value(scheme->graph, sized->outputs[0]->name);

  return value && value->producer && value->producer->op == sized->op ? value->producer : NULL;
}

/* The softmax and its shares stay float in the file, since 8 bits would round most shares to 0. */
static void
place_attention(Placer *placer, const QcNode *sized)
{
  QcScheme *scheme = placer->scheme;
  QcAttention attention;

  if (!qc_attention_find(placer->recipe->sized, sized, &attention))
    return;
  const QcNode *scores = find_unsized(scheme, attention.scores),
               *mixing = find_unsized(scheme, sized);
  if (!scores || !mixing || override_for(scheme, scores) == QC_OVERRIDE_FLOAT ||
      override_for(scheme, mixing) == QC_OVERRIDE_FLOAT ||
      !is_measured(placer, scores->inputs[0]) || !is_measured(placer, scores->inputs[1]) ||
      !is_measured(placer, mixing->inputs[1]) || (placer->facts[mixing->outputs[0]->id] & IN_TAIL))
    return;
  scheme->nodes[scores->id].attention_inputs = 1 << 0 | 1 << 1;
  scheme->nodes[mixing->id].attention_inputs = 1 << 1;
}

void
qc_scheme_place(QcScheme *self, const QcRecipe *recipe)
{
  const QcGraph *graph = self->graph;
  g_autofree guint8 *facts = g_new0(guint8, graph->values->len);
  g_autofree guint8 *in_stream = g_new0(guint8, graph->values->len);
  g_autofree guint8 *captured = g_new0(guint8, graph->values->len);
  g_autofree guint8 *from_product = g_new0(guint8, graph->values->len);
  Placer placer = {.scheme = self,
                   .recipe = recipe,
                   .rules = qc_platform_get_rules(recipe->platform),
                   .facts = facts,
                   .in_stream = in_stream,
                   .captured = captured,
                   .from_product = from_product};

  for (guint i = 0; i < graph->outputs->len; i++)
    facts[((QcValue *)graph->outputs->pdata[i])->id] =
        recipe->float_outputs ? IN_TAIL : WANTED_AS_INT;
  for (guint i = 0; i < graph->values->len; i++)
    facts[i] |= ((QcValue *)graph->values->pdata[i])->quantization ? IS_INT : 0;
  for (int i = (int)graph->nodes->len - 1; recipe->float_outputs && i >= 0; i--)
    trace_stream(&placer, graph->nodes->pdata[i]);
  for (int i = (int)graph->nodes->len - 1; i >= 0; i--) {
    trace_captured(&placer, graph->nodes->pdata[i]);
    look_back(&placer, graph->nodes->pdata[i]);
  }
  for (guint i = 0; i < graph->nodes->len; i++)
    look_ahead(&placer, graph->nodes->pdata[i]);
  /* The tokens that need scales of their own would stretch the one scale of the keys and values. */
  gboolean takes_attention =
      qc_list_has(placer.rules->operators, "Attention") && !recipe->token_scales;
  for (guint i = 0; takes_attention && i < recipe->sized->nodes->len; i++)
    place_attention(&placer, recipe->sized->nodes->pdata[i]);
}
