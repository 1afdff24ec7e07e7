#include "graph/passes/qc-rules.h"
#include "graph/qc-opaque.h"

typedef struct {
  QcGraph *graph;
  QcSweep *sweep;
  GHashTable *visited;
} Visitor;

static gboolean visit(Visitor *self, QcNode *node, GError **error);

/* Only producers that a rewrite has just added can be new, so this does not recurse far. */
static gboolean
visit_producers(Visitor *self, const QcNode *node, GError **error)
{
  for (guint i = 0; i < node->n_inputs; i++)
    if (node->inputs[i] && node->inputs[i]->producer &&
        !visit(self, node->inputs[i]->producer, error))
      return FALSE;
  return TRUE;
}

static gboolean
prepare(Visitor *self, QcNode *node, GError **error)
{
  for (const QcOp *op = NULL; self->sweep->prepare && node->op != op;) {
    op = node->op;
    if (!visit_producers(self, node, error))
      return FALSE;
    if (!self->sweep->prepare(self->graph, node, error)) {
      qc_node_prefix_error(node, error);
      return FALSE;
    }
  }
  return TRUE;
}

static gboolean
apply_a_rule(Visitor *self, QcNode *node)
{
  /* Rules rely on what inference has checked, and it checks nothing without types. */
  if (qc_op_get_opaque_name(node->op) || node->outputs[0]->dtype == QC_DTYPE_UNKNOWN)
    return FALSE;
  for (const QcRule *rule = self->sweep->rules; rule && *rule; rule++)
    if ((*rule)(self->graph, node))
      return TRUE;
  return FALSE;
}

static gboolean
visit(Visitor *self, QcNode *node, GError **error)
{
  guint first_added = self->graph->nodes->len;

  if (!g_hash_table_add(self->visited, node))
    return TRUE;
  if (!prepare(self, node, error))
    return FALSE;
  while (qc_node_is_live(node)) {
    if (!visit_producers(self, node, error) || !qc_node_infer(node, error))
      return FALSE;
    if (!apply_a_rule(self, node))
      break;
    self->sweep->changed = TRUE;
  }
  /* A branch that replaced the node can be long, so it is taken in order and not by recursion. */
  for (guint i = first_added; qc_node_is(node, "If") && i < self->graph->nodes->len; i++)
    if (!visit(self, self->graph->nodes->pdata[i], error))
      return FALSE;
  return TRUE;
}

gboolean
qc_graph_sweep(QcGraph *graph, QcSweep *sweep, GError **error)
{
  g_autoptr(GHashTable) visited = g_hash_table_new(NULL, NULL);
  Visitor visitor = {graph, sweep, visited};

  sweep->changed = FALSE;
  for (guint i = 0, count = graph->nodes->len, added = count; i < count; i++) {
    if (!visit(&visitor, graph->nodes->pdata[i], error))
      return FALSE;
    for (; added < graph->nodes->len; added++)
      if (!visit(&visitor, graph->nodes->pdata[added], error))
        return FALSE;
  }
  return qc_graph_tidy(graph, error);
}

gboolean
qc_graph_infer_shapes(QcGraph *graph, GError **error)
{
  for (guint i = 0; i < graph->nodes->len; i++)
    if (!qc_node_infer(graph->nodes->pdata[i], error))
      return FALSE;
  return TRUE;
}
