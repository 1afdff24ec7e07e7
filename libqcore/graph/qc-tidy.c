/* Dead code, running order and ids. */
#include "graph/qc-edit.h"

typedef enum {
  UNNEEDED,
  NEEDED,
  WAITING, /* for its producers to be placed */
  PLACED,
} NodeState;

static void
need_producer(const QcValue *value, guint8 *states, GPtrArray *pending)
{
  if (value && value->producer && states[value->producer->id] == UNNEEDED) {
    states[value->producer->id] = NEEDED;
    g_ptr_array_add(pending, value->producer);
  }
}

static void
mark_needed(const QcGraph *graph, guint8 *states)
{
  g_autoptr(GPtrArray) pending = g_ptr_array_new();

  for (guint i = 0; i < graph->outputs->len; i++)
    need_producer(graph->outputs->pdata[i], states, pending);
  while (pending->len > 0) {
    const QcNode *node = g_ptr_array_steal_index(pending, pending->len - 1);
    for (guint i = 0; i < node->n_inputs; i++)
      need_producer(node->inputs[i], states, pending);
  }
}

static QcNode *
unplaced_producer(const QcNode *node, const guint8 *states)
{
  for (guint i = 0; i < node->n_inputs; i++) {
    QcNode *producer = node->inputs[i] ? node->inputs[i]->producer : NULL;
    if (producer && states[producer->id] != PLACED)
      return producer;
  }
  return NULL;
}

/* Depth first, with a stack of its own: a file decides how deep that goes. */
static gboolean
place(QcNode *root, guint8 *states, GPtrArray *order, GError **error)
{
  g_autoptr(GPtrArray) stack = g_ptr_array_new();

  g_ptr_array_add(stack, root);
  while (stack->len > 0) {
    QcNode *node = stack->pdata[stack->len - 1];
    QcNode *producer = unplaced_producer(node, states);

    states[node->id] = producer ? WAITING : PLACED;
    if (!producer)
      g_ptr_array_add(order, g_ptr_array_steal_index(stack, stack->len - 1));
    else if (states[producer->id] == WAITING)
      return qc_fail(error, QC_ERROR_INVALID_MODEL, "the graph has a cycle through node '%s' (%s)",
                     producer->name, producer->op->name);
    else
      g_ptr_array_add(stack, producer);
  }
  return TRUE;
}

static void
keep_nodes(QcGraph *graph, const guint8 *states, GPtrArray *order)
{
  gsize count;
  g_autofree QcNode **nodes = (QcNode **)g_ptr_array_steal(graph->nodes, &count);

  for (gsize i = 0; i < count; i++) {
    if (states[i] == UNNEEDED) {
      qc_node_detach(nodes[i]);
      qc_node_free(nodes[i]);
    }
  }
  for (guint i = 0; i < order->len; i++) {
    QcNode *node = order->pdata[i];
    node->id = i;
    while (node->n_inputs > 0 && !node->inputs[node->n_inputs - 1])
      node->n_inputs--;
    while (node->n_outputs > 0 && !node->outputs[node->n_outputs - 1])
      node->n_outputs--;
    g_ptr_array_add(graph->nodes, node);
  }
}

static int
compare_nodes(gconstpointer a, gconstpointer b)
{
  guint first = (*(QcNode *const *)a)->id, second = (*(QcNode *const *)b)->id;

  return (first > second) - (first < second);
}

static void
keep_used_values(QcGraph *graph)
{
  gsize count;
  g_autofree QcValue **values = (QcValue **)g_ptr_array_steal(graph->values, &count);

  for (gsize i = 0; i < count; i++) {
    QcValue *value = values[i];
    if (value->producer || value->consumers->len > 0 || qc_graph_is_output(graph, value) ||
        g_ptr_array_find(graph->inputs, value, NULL)) {
      value->id = graph->values->len;
      g_ptr_array_sort(value->consumers, compare_nodes);
      g_ptr_array_add(graph->values, value);
    } else {
      g_hash_table_remove(graph->values_by_name, value->name);
      qc_value_free(value);
    }
  }
}

gboolean
qc_graph_tidy(QcGraph *graph, GError **error)
{
  g_autofree guint8 *states = g_new0(guint8, graph->nodes->len + 1);
  g_autoptr(GPtrArray) order = g_ptr_array_new();

  mark_needed(graph, states);
  for (guint i = 0; i < graph->nodes->len; i++)
    if (states[i] == NEEDED && !place(graph->nodes->pdata[i], states, order, error))
      return FALSE;
  keep_nodes(graph, states, order);
  keep_used_values(graph);
  qc_graph_name_nodes(graph);
  return TRUE;
}
