#include "calibrate/qc-units.h"

#include "runtime/qc-layer.h"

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

int
qc_value_channel_axis(const QcValue *value)
{
  const char *letter = strchr(value->layout, 'C');
  int axis = letter ? letter - value->layout : -1;

  /* Bias correction needs the means along the axis that a layer sums over. */
  for (int i = (int)value->consumers->len - 1; i >= 0; i--) {
    const QcNode *consumer = value->consumers->pdata[i];
    if (qc_op_has_weights(consumer->op) && consumer->inputs[0] == value)
      axis = qc_layer_input_axis(consumer);
  }
  return axis >= 0 && axis < value->shape.rank && value->shape.dims[axis] > 0 ? axis : -1;
}

static gboolean
is_inner(const QcUnits *units, const QcGraph *graph, const QcValue *value)
{
  const QcChain *chain = value->producer ? units->chain_of[value->producer->id] : NULL;
  const QcNode *clamp = qc_graph_find_clamp(graph, value);

  return (chain && chain->result != value) || (clamp && units->is_fusable_clamp[clamp->id]);
}

GHashTable *
qc_graph_list_observed(const QcGraph *graph, QcNeeds needs)
{
  GHashTable *observed = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
  g_auto(QcUnits) units = {0};

  qc_units_init(&units, graph);
  for (guint i = 0; i < graph->values->len; i++) {
    const QcValue *value = graph->values->pdata[i];
    if (value->dtype == QC_DTYPE_FLOAT32 && !value->constant &&
        ((needs & QC_NEEDS_EVERY_TENSOR) || !is_inner(&units, graph, value)))
      g_hash_table_insert(observed, g_strdup(value->name),
                          GINT_TO_POINTER(qc_value_channel_axis(value)));
  }
  return observed;
}
