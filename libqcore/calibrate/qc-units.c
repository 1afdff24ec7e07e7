#include "calibrate/qc-units.h"

#include "qgraph/qc-layer.h"

const QcNode *
qc_graph_find_clamp(const QcGraph *graph, const QcValue *value)
{
  const QcNode *next = value->consumers->len == 1 ? value->consumers->pdata[0] : NULL;
  float min, max;

  if (!next || next->op->kind != QC_OP_CLAMP || qc_graph_is_output(graph, value))
    return NULL;
  return qc_node_get_clamp(next, &min, &max) && min <= max ? next : NULL;
}

static gboolean
can_clamp(const QcNode *node)
{
  QcOpKind kind = node->op->kind;

  return qc_op_has_weights(node->op) || kind == QC_OP_ADD || kind == QC_OP_MUL ||
         kind == QC_OP_AVERAGE_POOL;
}

static gboolean
try_chain(QcUnits *self, const QcGraph *graph, QcNode *first)
{
  QcChain chain;

  if (!qc_chain_find(graph, first, &chain))
    return FALSE;
  for (guint i = 0; i < chain.n_nodes; i++)
    if (self->chain_of[chain.nodes[i]->id])
      return FALSE;

  QcChain *kept = g_memdup2(&chain, sizeof chain);
  g_ptr_array_add(self->chains, kept);
  for (guint i = 0; i < chain.n_nodes; i++)
    self->chain_of[chain.nodes[i]->id] = kept;
  return TRUE;
}

void
qc_units_init(QcUnits *self, const QcGraph *graph)
{
  self->chains = g_ptr_array_new_with_free_func(g_free);
  self->chain_of = g_new0(QcChain *, graph->nodes->len);
  self->is_fusable_clamp = g_new0(guint8, graph->nodes->len);

  for (guint i = 0; i < graph->nodes->len; i++) {
    QcNode *node = graph->nodes->pdata[i];
    if (self->chain_of[i] || self->is_fusable_clamp[i] || try_chain(self, graph, node) ||
        !can_clamp(node))
      continue;
    const QcNode *clamp = qc_graph_find_clamp(graph, node->outputs[0]);
    if (clamp)
      self->is_fusable_clamp[clamp->id] = TRUE;
  }
}

void
qc_units_clear(QcUnits *self)
{
  g_clear_pointer(&self->chains, g_ptr_array_unref);
  g_clear_pointer(&self->chain_of, g_free);
  g_clear_pointer(&self->is_fusable_clamp, g_free);
}
