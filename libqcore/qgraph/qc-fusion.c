#include "qgraph/qc-fusion.h"

#include "graph/qc-builder.h"
#include "qgraph/qc-layer.h"

static gboolean
is_kept(const QcFusion *self, const QcValue *value)
{
  return self->keep && g_hash_table_contains(self->keep, value->name);
}

static QcNode *
find_sole_reader(const QcFusion *self, const QcValue *value)
{
  if (!qc_graph_has_one_use(self->graph, value) || is_kept(self, value))
    return NULL;
  return value->consumers->pdata[0];
}

QcNode *
qc_fusion_find_clamp(const QcFusion *self, const QcValue *value)
{
  QcNode *reader = find_sole_reader(self, value);
  float min, max;

  if (!reader || reader->op->kind != QC_OP_CLAMP || value->dtype != QC_DTYPE_FLOAT32 ||
      value->quantization)
    return NULL;
  return qc_node_get_clamp(reader, &min, &max) && min <= max ? reader : NULL;
}

static gboolean
fuse_chain(QcFusion *self, QcFusedNode *fused)
{
  QcChain chain;

  if (!qc_chain_find(self->graph, fused->node, &chain))
    return FALSE;
  for (guint i = 1; i < chain.n_nodes; i++)
    if (self->of_node[chain.nodes[i]->id])
      return FALSE;

  fused->chain = g_memdup2(&chain, sizeof chain);
  fused->output = chain.result;
  for (guint i = 0; i < chain.n_nodes; i++)
    self->of_node[chain.nodes[i]->id] = fused;
  return TRUE;
}

static void
fuse_clamp(QcFusion *self, QcFusedNode *fused)
{
  const QcOp *op = fused->node->op;

  if (qc_op_has_weights(op) || op->kind == QC_OP_ADD || op->kind == QC_OP_MUL ||
      op->kind == QC_OP_AVERAGE_POOL)
    fused->clamp = qc_fusion_find_clamp(self, fused->output);
  if (fused->clamp) {
    fused->output = fused->clamp->outputs[0];
    self->of_node[fused->clamp->id] = fused;
  }
}

static void
fuse_activation(QcFusion *self, QcFusedNode *layer)
{
  const GPtrArray *readers = layer->output->consumers;
  QcFusedNode *next = readers->len > 0 ? self->of_node[((QcNode *)readers->pdata[0])->id] : NULL;

  if (next && next->chain && !is_kept(self, layer->output) &&
      qc_chain_owns_source(self->graph, next->chain)) {
    layer->activation = next;
    next->layer = layer;
  }
}

static gboolean
runs_before(const QcFusion *self, const QcValue *value, const QcNode *node)
{
  if (!value->producer)
    return !value->constant;

  const QcFusedNode *fused = self->of_node[value->producer->id];
  return (fused->layer ? fused->layer : fused)->node->id < node->id;
}

static void
fuse_residual(QcFusion *self, QcFusedNode *layer)
{
  const QcValue *result = layer->activation ? layer->activation->output : layer->output;
  const QcNode *add = find_sole_reader(self, result);

  if (!add || add->op->kind != QC_OP_ADD || add->n_inputs != 2 || qc_fusion_get_chain(self, add))
    return;

  const QcValue *skip = add->inputs[0] == result ? add->inputs[1] : add->inputs[0];
  if (qc_shape_equal(&skip->shape, &result->shape) && runs_before(self, skip, layer->node)) {
    layer->residual = self->of_node[add->id];
    layer->residual->layer = layer;
  }
}

static void
free_fused_node(gpointer data)
{
  QcFusedNode *fused = data;

  g_free(fused->chain);
  g_free(fused);
}

QcFusion *
qc_fusion_new(const QcGraph *graph, GHashTable *keep)
{
  QcFusion *self = g_new(QcFusion, 1);

  *self = (QcFusion){.graph = graph,
                     .keep = keep,
                     .nodes = g_ptr_array_new_with_free_func(free_fused_node),
                     .of_node = g_new0(QcFusedNode *, graph->nodes->len)};
  for (guint i = 0; i < graph->nodes->len; i++) {
    if (self->of_node[i])
      continue;
    QcFusedNode *fused = g_new0(QcFusedNode, 1);
    fused->node = graph->nodes->pdata[i];
    fused->output = fused->node->outputs[0];
    self->of_node[i] = fused;
    g_ptr_array_add(self->nodes, fused);
    if (!fuse_chain(self, fused))
      fuse_clamp(self, fused);
  }

  for (guint i = 0; i < self->nodes->len; i++) {
    QcFusedNode *fused = self->nodes->pdata[i];
    if (qc_op_has_weights(fused->node->op))
      fuse_activation(self, fused);
    if (fused->node->op->kind == QC_OP_CONV)
      fuse_residual(self, fused);
  }
  return self;
}

void
qc_fusion_free(QcFusion *self)
{
  g_ptr_array_unref(self->nodes);
  g_free(self->of_node);
  g_free(self);
}

QcNode *
qc_fusion_find_next(const QcFusion *self, const QcValue *value)
{
  if (!value->producer)
    return NULL;

  const QcFusedNode *fused = self->of_node[value->producer->id];
  if (value != fused->output)
    return fused->chain || fused->clamp ? value->consumers->pdata[0] : NULL;
  if (fused->activation)
    return fused->activation->node;

  const QcFusedNode *layer = fused->layer ? fused->layer : fused;
  return layer->residual && layer->residual != fused ? layer->residual->node : NULL;
}

QcValue *
qc_fusion_get_result(const QcFusion *self, const QcNode *node)
{
  const QcChain *chain = qc_fusion_get_chain(self, node);

  return chain ? chain->result : node->outputs[0];
}

QcValue *
qc_fusion_find_end(const QcFusion *self, const QcValue *value)
{
  while (!value->quantization && qc_fusion_find_next(self, value))
    value = qc_fusion_get_result(self, qc_fusion_find_next(self, value));
  return (QcValue *)value;
}
