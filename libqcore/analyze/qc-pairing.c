#include "analyze/qc-pairing.h"

#include "qgraph/qc-fusion.h"
#include "qgraph/qc-layer.h"
#include "qgraph/qc-quantized-graph.h"
#include "quantize/qc-scheme.h"

#include <math.h>

typedef struct {
  QcPairing *result;
  const QcGraph *reference;
  const QcFusion *fusion;
  QcPair **pair_of;      /* by the id of a float tensor */
  QcPair **pair_of_node; /* by the id of a float node */
  QcPair **pair_giving;  /* by the id of a tensor of the quantized graph */
} Matcher;

static const QcValue *
find_by_name(const Matcher *self, const char *name)
{
  const QcValue *value = qc_graph_find_value(self->reference, name);

  return value && !value->constant && value->dtype == QC_DTYPE_FLOAT32 ? value : NULL;
}

static gboolean
shapes_agree(const QcShape *a, const QcShape *b)
{
  for (int axis = 0; axis < MIN(a->rank, b->rank); axis++)
    if (a->dims[axis] >= 0 && b->dims[axis] >= 0 && a->dims[axis] != b->dims[axis])
      return FALSE;
  return a->rank == b->rank || a->rank < 0 || b->rank < 0;
}

/* A quantized output gives its name to the dequantized tensor, and a QOperator file names only the
 * integers. */
static const QcValue *
find_float_tensor(const Matcher *self, const QcValue *value)
{
  static const char suffix[] = "_quantized";
  const QcQuantParams *params = value->quantization;
  const QcValue *tensor = find_by_name(self, qc_value_skip_requantize(value)->name);

  if (!tensor && params->dequantized_name)
    tensor = find_by_name(self, params->dequantized_name);
  if (!tensor && g_str_has_suffix(params->quantized_name, suffix)) {
    g_autofree char *stem =
        g_strndup(params->quantized_name, strlen(params->quantized_name) - strlen(suffix));
    tensor = find_by_name(self, stem);
  }
  return tensor && shapes_agree(&tensor->shape, &value->shape) ? tensor : NULL;
}

gboolean
qc_node_only_moves(const QcNode *node)
{
  return node && (qc_node_is_passive(node) || node->op->kind == QC_OP_CONCAT);
}

static gboolean
has_params(const Matcher *self, const QcValue *tensor, const QcQuantParams *params)
{
  const QcPair *pair = self->pair_of[tensor->id];

  return pair && qc_quant_params_equal(pair->params, params);
}

static gboolean
is_inherited(const Matcher *self, const QcPair *pair)
{
  const QcNode *node = pair->tensor->producer;

  if (!qc_node_only_moves(node))
    return FALSE;
  for (guint i = 0; i < (node->op->kind == QC_OP_CONCAT ? node->n_inputs : 1); i++) {
    const QcValue *input = node->inputs[i];
    while (!self->pair_of[input->id] && input->producer && qc_node_is_passive(input->producer))
      input = input->producer->inputs[0];
    if (!has_params(self, input, pair->params))
      return FALSE;
  }
  return TRUE;
}

static QcPair *
add_pair(Matcher *self, const QcValue *tensor, const QcValue *result)
{
  QcPair *pair = g_new0(QcPair, 1);

  pair->tensor = tensor;
  pair->result = result;
  self->pair_of[tensor->id] = self->pair_giving[result->id] = pair;
  g_ptr_array_add(self->result->pairs, pair);
  return pair;
}

static void
match_activation(Matcher *self, const QcValue *value)
{
  const QcValue *tensor = find_float_tensor(self, value), *result = qc_value_skip_requantize(value);

  if (tensor && !self->pair_of[tensor->id])
    add_pair(self, tensor, result)->params = value->quantization;
  /* Some tools quantize a tensor once for each of its readers. */
  else if (!tensor || !has_params(self, tensor, value->quantization))
    g_ptr_array_add(self->result->unmatched, result->name);
}

/* The node that gives `tensor`, or whose fused activation does. */
static const QcNode *
find_head(const Matcher *self, const QcValue *tensor)
{
  const QcNode *node = tensor->producer;

  if (!node)
    return NULL;
  const QcChain *chain = qc_fusion_get_chain(self->fusion, node);
  const QcValue *source = qc_fusion_is_clamp(self->fusion, node) ? node->inputs[0] : NULL;
  if (chain && chain->result == tensor && qc_chain_owns_source(self->reference, chain))
    source = chain->source;
  return source && source->producer && !self->pair_of[source->id] ? source->producer : node;
}

static gboolean
has_quantized_constant(const QcNode *node)
{
  for (guint i = 0; i < node->n_inputs; i++)
    if (qc_node_constant(node, i) && node->inputs[i]->quantization)
      return TRUE;
  return FALSE;
}

/* Both are left out, or both are activations, or both are constants of one size. */
static gboolean
are_alike(const QcValue *a, const QcValue *b)
{
  if (a && b && a->constant && b->constant)
    return qc_shape_count(&a->shape) == qc_shape_count(&b->shape);
  return a && b ? !a->constant && !b->constant : a == b;
}

static gboolean
can_swap_constants(const QcNode *node, const QcNode *quantized)
{
  if (node->op != quantized->op)
    return FALSE;
  for (guint i = 0; i < MAX(node->n_inputs, quantized->n_inputs); i++) {
    const QcValue *ours = qc_node_input(node, i), *theirs = qc_node_input(quantized, i);
    gboolean is_bias = i == 2 && qc_op_has_weights(node->op);
    /* Bias correction may add a bias. */
    if (is_bias && (!ours || ours->constant) && (!theirs || theirs->constant))
      continue;
    if (!are_alike(ours, theirs))
      return FALSE;
  }
  return TRUE;
}

static void
match_constants(Matcher *self, const QcNode *quantized)
{
  const QcValue *result = quantized->outputs[0];
  const QcPair *giving = self->pair_giving[result->id];
  const QcValue *tensor = giving ? giving->tensor : find_by_name(self, result->name);
  const QcNode *node = tensor ? tensor->producer : NULL;
  QcPair *pair = NULL;

  if (node && node->op != quantized->op)
    node = find_head(self, tensor);
  if (node && can_swap_constants(node, quantized)) {
    pair = self->pair_of_node[node->id];
    if (!pair && !self->pair_of[tensor->id] && shapes_agree(&tensor->shape, &result->shape))
      pair = add_pair(self, tensor, result);
  }
  if (pair && !pair->quantized_node) {
    pair->node = node;
    pair->quantized_node = quantized;
  } else {
    g_ptr_array_add(self->result->unmatched, quantized->name);
  }
}

static int
compare_pairs(gconstpointer a, gconstpointer b)
{
  const QcNode *first = (*(QcPair *const *)a)->node, *second = (*(QcPair *const *)b)->node;

  return (first ? (int)first->id : -1) - (second ? (int)second->id : -1);
}

void
qc_pairing_init(QcPairing *self, const QcGraph *reference, const QcGraph *quantized)
{
  g_autofree QcPair **pair_of = g_new0(QcPair *, reference->values->len);
  g_autofree QcPair **pair_of_node = g_new0(QcPair *, reference->nodes->len);
  g_autofree QcPair **pair_giving = g_new0(QcPair *, quantized->values->len);
  g_autoptr(QcFusion) fusion = qc_fusion_new(reference, NULL);
  Matcher matcher = {.fusion = fusion,
                     .result = self,
                     .reference = reference,
                     .pair_of = pair_of,
                     .pair_of_node = pair_of_node,
                     .pair_giving = pair_giving};

  self->pairs = g_ptr_array_new_with_free_func(g_free);
  self->unmatched = g_ptr_array_new();
  for (guint i = 0; i < quantized->values->len; i++) {
    const QcValue *value = quantized->values->pdata[i];
    if (value->quantization && !value->constant && value->dtype == QC_DTYPE_FLOAT32)
      match_activation(&matcher, value);
  }
  for (guint i = 0; i < self->pairs->len; i++) {
    QcPair *pair = self->pairs->pdata[i];
    pair->node = find_head(&matcher, pair->tensor);
    pair->inherited = is_inherited(&matcher, pair);
    if (pair->node)
      pair_of_node[pair->node->id] = pair;
  }
  for (guint i = 0; i < quantized->nodes->len; i++)
    if (has_quantized_constant(quantized->nodes->pdata[i]))
      match_constants(&matcher, quantized->nodes->pdata[i]);

  g_ptr_array_sort(self->pairs, compare_pairs);
  for (guint i = 0; i < self->pairs->len; i++) {
    QcPair *pair = self->pairs->pdata[i];
    pair->name = pair->node && pair->node->n_outputs == 1 ? pair->node->name : pair->tensor->name;
    pair->op = pair->node ? pair->node->op->name : "Input";
  }
}

void
qc_pairing_clear(QcPairing *self)
{
  g_clear_pointer(&self->pairs, g_ptr_array_unref);
  g_clear_pointer(&self->unmatched, g_ptr_array_unref);
}

void
qc_pair_get_range(const QcPair *self, float *low, float *high)
{
  *low = INFINITY;
  *high = -INFINITY;
  for (gsize channel = 0; channel < self->params->n_scales; channel++) {
    float min, max;
    qc_quant_params_get_range(self->params, channel, &min, &max);
    *low = fminf(*low, min);
    *high = fmaxf(*high, max);
  }
}
