/* From dynamic shapes to static ones, and the cut between a static front and its tail. */
#include "graph/passes/qc-rules.h"
#include "graph/qc-interpreter.h"
#include "graph/qc-opaque.h"

static QcGraph *
fix_shapes(const QcGraph *graph, const QcShape *shapes, GError **error)
{
  g_autoptr(QcGraph) copy = qc_graph_copy(graph);
  QcSweep sweep = {.rules = (const QcRule[]){qc_rule_fold_constants, qc_rule_inline_if, NULL}};

  for (guint i = 0; i < copy->inputs->len; i++) {
    QcValue *input = copy->inputs->pdata[i];
    if (!qc_value_check_takes(input, &shapes[i], error))
      return NULL;
    input->shape = shapes[i];
    if (!qc_value_check_size(input, error))
      return NULL;
  }
  qc_graph_renew_fold_budget(copy);
  if (!qc_graph_sweep(copy, &sweep, error) || !qc_graph_check_operators(copy, error))
    return NULL;
  return g_steal_pointer(&copy);
}

/* By node id: whether a size of its outputs depends on the data, or it follows such a node. */
static gboolean *
mark_tail(const QcGraph *graph)
{
  gboolean *in_tail = g_new0(gboolean, graph->nodes->len + 1);

  for (guint id = 0; id < graph->nodes->len; id++) {
    const QcNode *node = graph->nodes->pdata[id];
    for (guint i = 0; i < node->n_outputs; i++)
      in_tail[id] |= node->outputs[i] && !qc_shape_is_static(&node->outputs[i]->shape);
    for (guint i = 0; i < node->n_inputs; i++)
      if (node->inputs[i] && node->inputs[i]->producer)
        in_tail[id] |= in_tail[node->inputs[i]->producer->id];
  }
  return in_tail;
}

/* The values that the front hands to the tail. NULL when there is no tail. */
static GPtrArray *
find_cut(const QcGraph *graph)
{
  g_autofree gboolean *in_tail = mark_tail(graph);
  g_autoptr(GPtrArray) cut = g_ptr_array_new();
  gboolean has_tail = FALSE;

  for (guint id = 0; id < graph->nodes->len; id++)
    has_tail |= in_tail[id];
  for (guint id = 0; has_tail && id < graph->values->len; id++) {
    QcValue *value = graph->values->pdata[id];
    gboolean needed = qc_graph_is_output(graph, value);

    for (guint i = 0; i < value->consumers->len; i++)
      needed |= in_tail[((const QcNode *)value->consumers->pdata[i])->id];
    if (needed && !qc_value_is_weights(value) && !(value->producer && in_tail[value->producer->id]))
      g_ptr_array_add(cut, value);
  }
  return has_tail ? g_steal_pointer(&cut) : NULL;
}

QcGraph *
qc_graph_specialize(const QcGraph *graph, const QcShape *shapes, GError **error)
{
  g_autoptr(QcGraph) front = fix_shapes(graph, shapes, error);
  g_autoptr(GPtrArray) cut = front ? find_cut(front) : NULL;

  if (cut) {
    g_ptr_array_set_size(front->outputs, 0);
    g_ptr_array_extend(front->outputs, cut, NULL, NULL);
    if (!qc_graph_tidy(front, error))
      return NULL;
  }
  return g_steal_pointer(&front);
}

/* So that no run of the tail need dequantize its weights again. */
static gboolean
dequantize_weights(QcGraph *graph, QcNode *node)
{
  if (node->op->kind != QC_OP_QUANTIZE && node->op->kind != QC_OP_DEQUANTIZE)
    return FALSE;
  for (guint i = 0; i < node->n_inputs; i++)
    if (node->inputs[i] && !node->inputs[i]->constant)
      return FALSE;

  g_autoptr(QcTensor) result = qc_node_compute_constant(node, NULL);
  if (result)
    qc_node_fix_output(node, 0, result);
  return result != NULL;
}

gboolean
qc_graph_specialize_tail(const QcGraph *graph, const QcShape *shapes, QcGraph **result,
                         GError **error)
{
  g_autoptr(QcGraph) tail = fix_shapes(graph, shapes, error);
  g_autoptr(GPtrArray) cut = tail ? find_cut(tail) : NULL;
  QcSweep sweep = {.rules = (const QcRule[]){dequantize_weights, NULL}};

  *result = NULL;
  if (!cut)
    return tail != NULL;

  /* Each value of the cut becomes an input, and its producer gets a new output that nothing reads.
   */
  g_ptr_array_set_size(tail->inputs, 0);
  for (guint i = 0; i < cut->len; i++) {
    QcValue *value = cut->pdata[i];
    QcNode *producer = value->producer;
    for (guint port = 0; producer && port < producer->n_outputs; port++)
      if (producer->outputs[port] == value)
        qc_node_set_output(producer, port, qc_graph_derive_value(tail, value->name, "front"));
    g_ptr_array_add(tail->inputs, value);
  }
  if (!qc_graph_tidy(tail, error) || !qc_graph_sweep(tail, &sweep, error))
    return FALSE;
  *result = g_steal_pointer(&tail);
  return TRUE;
}
