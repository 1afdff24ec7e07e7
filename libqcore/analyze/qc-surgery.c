#include "analyze/qc-surgery.h"

#include "graph/ops/qc-ops.h"
#include "graph/qc-edit.h"

GPtrArray *
qc_graph_list_crossing(const QcGraph *graph, guint cut)
{
  GPtrArray *crossing = g_ptr_array_new();

  for (guint i = 0; i < graph->values->len; i++) {
    QcValue *value = graph->values->pdata[i];
    gboolean needed = qc_graph_is_output(graph, value);
    for (guint j = 0; j < value->consumers->len; j++)
      needed |= ((QcNode *)value->consumers->pdata[j])->id >= cut;
    if (needed && !value->constant && (!value->producer || value->producer->id < cut))
      g_ptr_array_add(crossing, value);
  }
  return crossing;
}

QcGraph *
qc_graph_copy_front(const QcGraph *graph, guint cut, GError **error)
{
  g_autoptr(QcGraph) front = qc_graph_copy(graph);
  GPtrArray *crossing = qc_graph_list_crossing(front, cut);

  g_ptr_array_unref(front->outputs);
  front->outputs = crossing;
  return qc_graph_tidy(front, error) ? g_steal_pointer(&front) : NULL;
}

QcGraph *
qc_graph_copy_back(const QcGraph *graph, guint cut, GError **error)
{
  g_autoptr(QcGraph) back = qc_graph_copy(graph);

  g_ptr_array_unref(back->inputs);
  back->inputs = qc_graph_list_crossing(back, cut);
  for (guint i = 0; i < cut; i++)
    qc_node_detach(back->nodes->pdata[i]);
  return qc_graph_tidy(back, error) ? g_steal_pointer(&back) : NULL;
}

QcTensor *
qc_value_dequantize(const QcValue *value, GError **error)
{
  g_autoptr(GPtrArray) conversions = g_ptr_array_new();

  for (; !value->constant; value = value->producer->inputs[0])
    g_ptr_array_add(conversions, value->producer);

  QcTensor *result = qc_tensor_ref(value->constant);
  while (conversions->len > 0) {
    const QcNode *node = g_ptr_array_steal_index(conversions, conversions->len - 1);
    g_autoptr(QcTensor) given = g_steal_pointer(&result);
    QcTensor *inputs[] = {given, qc_node_constant(node, 1), qc_node_constant(node, 2)};
    if (!inputs[1] || (qc_node_input(node, 2) && !inputs[2])) {
      g_set_error(error, QC_ERROR, QC_ERROR_UNSUPPORTED, "the scale of '%s' is not a constant",
                  value->name);
      return NULL;
    }
    if (!qc_node_evaluate(node, inputs, &result, error))
      return NULL;
  }
  return result;
}

gboolean
qc_graph_adopt_weights(QcGraph *graph, const QcPair *pair, GError **error)
{
  QcNode *node = qc_graph_find_value(graph, pair->node->outputs[0]->name)->producer;
  const QcNode *twin = pair->twin;

  for (guint i = 0; i < MAX(node->n_inputs, twin->n_inputs); i++) {
    const QcValue *input = qc_node_input(twin, i);
    if (!input) {
      qc_node_set_input(node, i, NULL);
    } else if (qc_value_is_weights(input)) {
      g_autoptr(QcTensor) real = qc_value_dequantize(input, error);
      if (!real)
        return FALSE;
      qc_node_set_input(node, i, qc_graph_add_constant(graph, input->name, real));
    }
  }
  /* Only a float matrix can have its transposition and factors folded in. */
  if (node->op->kind == QC_OP_GEMM) {
    g_ptr_array_set_size(node->attributes, 0);
    qc_node_copy_attributes(node, twin);
  }
  return TRUE;
}

/* A copy of what makes `value` from the values that `copies` has already. */
static QcValue *
graft(QcGraph *graph, const QcValue *value, GHashTable *copies)
{
  QcValue *copy = g_hash_table_lookup(copies, value);

  if (copy)
    return copy;
  if (value->constant)
    return qc_graph_add_constant(graph, value->name, value->constant);

  const QcNode *original = value->producer;
  QcNode *node = qc_graph_add_node(graph, original->op->name, NULL);
  node->opset = original->opset;
  qc_node_copy_attributes(node, original);
  for (guint i = 0; i < original->n_inputs; i++)
    if (original->inputs[i])
      qc_node_set_input(node, i, graft(graph, original->inputs[i], copies));
  copy = qc_graph_add_value(graph, "rounding");
  qc_node_set_output(node, 0, copy);
  g_hash_table_insert(copies, (gpointer)value, copy);
  return copy;
}

QcValue *
qc_graph_add_rounding(QcGraph *graph, const QcPair *pair, QcValue *real)
{
  g_autoptr(GHashTable) copies = g_hash_table_new(NULL, NULL);

  g_hash_table_insert(copies, (gpointer)pair->unrounded, real);
  return graft(graph, pair->rounded, copies);
}

void
qc_graph_adopt_rounding(QcGraph *graph, const QcPair *pair)
{
  QcValue *real = qc_graph_find_value(graph, pair->tensor->name);
  g_autoptr(GPtrArray) readers = g_ptr_array_copy(real->consumers, NULL, NULL);
  QcValue *rounded = qc_graph_add_rounding(graph, pair, real);

  for (guint i = 0; i < readers->len; i++) {
    QcNode *reader = readers->pdata[i];
    for (guint port = 0; port < reader->n_inputs; port++)
      if (reader->inputs[port] == real)
        qc_node_set_input(reader, port, rounded);
  }
  for (guint port = 0; port < graph->outputs->len; port++)
    if (graph->outputs->pdata[port] == real)
      graph->outputs->pdata[port] = rounded;
}
