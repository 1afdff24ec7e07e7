#include "runtime/qc-narrow.h"

#include "graph/ops/qc-ops.h"
#include "qgraph/qc-layer.h"
#include "qgraph/qc-quantized-graph.h"

/* Tensors have the axes batch, token and channel. */
#define RANK 3
#define TOKENS 1

typedef struct {
  QcGraph *graph;
  QcNode *pick;
  gint64 token, n_tokens;
  guint8 *narrowed; /* by node id */
} Narrowing;

/* A Gather of one token. */
static gboolean
read_pick(Narrowing *self)
{
  const QcShape *shape = &self->pick->inputs[0]->shape;
  QcTensor *indices = qc_node_is(self->pick, "Gather") ? qc_node_constant(self->pick, 1) : NULL;

  if (!indices || qc_shape_count(qc_tensor_shape(indices)) != 1 || shape->rank != RANK ||
      qc_node_axis(self->pick, 0) != TOKENS)
    return FALSE;
  qc_convert(&self->token, QC_DTYPE_INT64, qc_tensor_array(indices).data,
             qc_tensor_get_dtype(indices), 1);
  self->n_tokens = shape->dims[TOKENS];
  self->token += self->token < 0 ? self->n_tokens : 0;
  return self->n_tokens > 1 && self->token >= 0 && self->token < self->n_tokens;
}

static gboolean
has_tokens(const Narrowing *self, const QcValue *value)
{
  return value && value->shape.rank == RANK && value->shape.dims[TOKENS] == self->n_tokens &&
         value->dtype == QC_DTYPE_FLOAT32 && !value->constant;
}

static gboolean
is_same_for_all_tokens(const QcValue *value)
{
  return !value || value->shape.rank < 2 || value->shape.dims[value->shape.rank - 2] == 1;
}

static gboolean
takes_tokens_singly(const Narrowing *self, const QcNode *node)
{
  QcLayer layer;
  QcInts axes;

  if (node->op->kind == QC_OP_MATMUL)
    return qc_layer_describe(node, &layer) && has_tokens(self, node->inputs[0]);
  for (guint i = 0; i < node->n_inputs; i++)
    if (!has_tokens(self, node->inputs[i]) && !is_same_for_all_tokens(node->inputs[i]))
      return FALSE;
  if (qc_node_is(node, "LayerNormalization") || qc_node_is(node, "RMSNormalization"))
    return qc_node_axis(node, -1) == RANK - 1;
  if (qc_node_is(node, "ReduceMean"))
    return qc_node_read_reduced_axes(node, &axes, NULL) && axes.known && axes.count == 1 &&
           axes.items[0] == RANK - 1;
  return qc_op_is_pointwise(node->op);
}

static gboolean
can_narrow(const Narrowing *self, const QcNode *node)
{
  const QcValue *output = node->outputs[0];

  if (node->n_outputs != 1 || !has_tokens(self, output) || qc_graph_is_output(self->graph, output))
    return FALSE;
  for (guint i = 0; i < output->consumers->len; i++)
    if (!self->narrowed[((const QcNode *)output->consumers->pdata[i])->id])
      return FALSE;
  return takes_tokens_singly(self, node);
}

static QcValue *
slice_token(const Narrowing *self, QcValue *whole)
{
  QcNode *slice = qc_graph_derive_node(self->graph, "Slice", whole->name, "token", whole, NULL);
  QcValue *token = slice->outputs[0];

  qc_node_feed_ints(self->graph, slice, 1, "starts", &self->token, 1);
  qc_node_feed_ints(self->graph, slice, 2, "ends", &(gint64){self->token + 1}, 1);
  qc_node_feed_ints(self->graph, slice, 3, "axes", &(gint64){TOKENS}, 1);
  token->dtype = whole->dtype;
  token->shape = whole->shape;
  token->shape.dims[TOKENS] = 1;
  qc_value_set_quantization(token, whole->quantization);
  return token;
}

/* The readers of one tensor share its slice, or the patterns among them would not be recognised. */
static void
narrow_node(const Narrowing *self, QcNode *node, GHashTable *slices)
{
  for (guint port = 0; port < node->n_inputs; port++) {
    QcValue *input = node->inputs[port];
    if (!has_tokens(self, input))
      continue;
    if (!g_hash_table_contains(slices, input))
      g_hash_table_insert(slices, input, slice_token(self, input));
    qc_node_set_input(node, port, g_hash_table_lookup(slices, input));
  }
  node->outputs[0]->shape.dims[TOKENS] = 1;
}

/* Returns whether it changed the graph, which it does only where that spares a product. */
static gboolean
narrow_ahead_of(QcGraph *graph, QcNode *pick)
{
  Narrowing self = {.graph = graph, .pick = pick};
  gboolean spares_product = FALSE;

  if (!read_pick(&self))
    return FALSE;
  g_autofree guint8 *narrowed = g_new0(guint8, graph->nodes->len);
  self.narrowed = narrowed;
  narrowed[pick->id] = TRUE;
  for (guint i = pick->id; i-- > 0;) {
    const QcNode *node = graph->nodes->pdata[i];
    narrowed[i] = can_narrow(&self, node);
    spares_product |= narrowed[i] && node->op->kind == QC_OP_MATMUL;
  }
  if (!spares_product)
    return FALSE;

  g_autoptr(GHashTable) slices = g_hash_table_new(NULL, NULL);
  for (guint i = 0; i < pick->id; i++)
    if (narrowed[i])
      narrow_node(&self, graph->nodes->pdata[i], slices);
  g_autoptr(QcTensor) first = qc_tensor_from(QC_DTYPE_INT64, &pick->inputs[1]->shape, &(gint64){0});
  qc_node_feed(graph, pick, 1, "token", first);
  return TRUE;
}

/* Only the last Gather is tried, which keeps the time linear in the nodes. */
gboolean
qc_graph_narrow_to_picked_tokens(QcGraph *graph, GError **error)
{
  for (guint i = graph->nodes->len; i-- > 0;)
    if (qc_node_is(graph->nodes->pdata[i], "Gather"))
      return !narrow_ahead_of(graph, graph->nodes->pdata[i]) || qc_graph_tidy(graph, error);
  return TRUE;
}
