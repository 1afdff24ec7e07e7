#include "experiment/qc-row-order.h"

#include "graph/qc-edit.h"

/* Whether the indices, or numbers that are computed from them, pick elements of another tensor. */
static gboolean
reaches_gather(const QcGraph *graph, const QcValue *indices)
{
  g_autofree guint8 *derived = g_new0(guint8, graph->values->len);

  derived[indices->id] = TRUE;
  for (guint i = indices->producer->id + 1; i < graph->nodes->len; i++) {
    const QcNode *node = graph->nodes->pdata[i];
    for (guint port = 0; port < node->n_inputs; port++) {
      if (!node->inputs[port] || !derived[node->inputs[port]->id])
        continue;
      if (port == 1 && g_str_has_prefix(node->op->name, "Gather"))
        return TRUE;
      if (node->outputs[0])
        derived[node->outputs[0]->id] = TRUE;
    }
  }
  return FALSE;
}

/* Where the indices themselves are the result, pinning them would hide every error. */
static gboolean
orders_rows(const QcGraph *graph, const QcNode *node)
{
  if (!qc_node_is(node, "TopK"))
    return FALSE;

  const QcValue *values = node->outputs[0];
  gboolean has_several_rows = qc_shape_count(&values->shape) != 1;
  gboolean uses_values = values->consumers->len > 0 || qc_graph_is_output(graph, values);
  return (has_several_rows && uses_values) || reaches_gather(graph, node->outputs[1]);
}

static GPtrArray *
list_indices(const QcGraph *graph)
{
  GPtrArray *indices = g_ptr_array_new();

  for (guint i = 0; i < graph->nodes->len; i++) {
    const QcNode *node = graph->nodes->pdata[i];
    if (orders_rows(graph, node))
      g_ptr_array_add(indices, node->outputs[1]);
  }
  return indices;
}

static gboolean
filters_rows(const QcNode *node)
{
  static const char *const filters[] = {"NonMaxSuppression", "NonZero", "Compress", "Unique", NULL};

  /* Old exports spell a range of numbers as NonZero of ConstantOfShape. */
  return g_strv_contains(filters, node->op->name) &&
         !qc_node_is(node->inputs[0]->producer, "ConstantOfShape");
}

static void
add_unfiltered(GPtrArray *outputs, QcValue *value, const guint8 *filtered)
{
  if (!value || (value->producer && filtered[value->producer->id]) || qc_value_is_weights(value))
    return;
  if (!g_ptr_array_find(outputs, value, NULL))
    g_ptr_array_add(outputs, value);
}

/* A copy that ends ahead of any filter, with the real numbers that the rest would read. */
static QcGraph *
copy_without_filters(const QcGraph *graph)
{
  QcGraph *copy = qc_graph_copy(graph);
  g_autofree guint8 *filtered = g_new0(guint8, copy->nodes->len);
  g_autoptr(GPtrArray) outputs = g_ptr_array_new();

  for (guint id = 0; id < copy->nodes->len; id++) {
    const QcNode *node = copy->nodes->pdata[id];
    filtered[id] = filters_rows(node);
    for (guint port = 0; port < node->n_inputs; port++)
      if (node->inputs[port] && node->inputs[port]->producer)
        filtered[id] |= filtered[node->inputs[port]->producer->id];
    for (guint port = 0; filtered[id] && port < node->n_inputs; port++)
      if (node->inputs[port] && node->inputs[port]->dtype == QC_DTYPE_FLOAT32)
        add_unfiltered(outputs, node->inputs[port], filtered);
  }
  if (outputs->len == 0)
    return copy;

  for (guint port = 0; port < copy->outputs->len; port++)
    add_unfiltered(outputs, copy->outputs->pdata[port], filtered);
  g_ptr_array_unref(copy->outputs);
  copy->outputs = g_steal_pointer(&outputs);
  qc_graph_tidy(copy, NULL);
  return copy;
}

gboolean
qc_graph_filters_rows(const QcGraph *graph)
{
  for (guint i = 0; i < graph->nodes->len; i++)
    if (filters_rows(graph->nodes->pdata[i]))
      return TRUE;
  return FALSE;
}

gboolean
qc_graph_orders_rows(const QcGraph *graph)
{
  g_autoptr(GPtrArray) indices = list_indices(graph);

  return indices->len > 0;
}

QcGraph *
qc_graph_find_row_order(const QcGraph *graph)
{
  QcGraph *copy = copy_without_filters(graph);
  GPtrArray *indices = list_indices(copy);

  g_ptr_array_unref(copy->outputs);
  copy->outputs = indices;
  qc_graph_tidy(copy, NULL);
  return copy;
}

QcGraph *
qc_graph_pin_row_order(const QcGraph *graph)
{
  QcGraph *copy = copy_without_filters(graph);
  g_autoptr(GPtrArray) pinned = list_indices(copy);

  for (guint i = 0; i < pinned->len; i++) {
    QcValue *indices = pinned->pdata[i];
    QcNode *node = indices->producer;
    gint64 axis = qc_node_get_int(node, "axis", -1);
    qc_node_set_output(node, 1, NULL);
    qc_node_become(node, "GatherElements");
    qc_node_set_int(node, "axis", axis);
    qc_node_set_input(node, 1, indices);
    g_ptr_array_add(copy->inputs, indices);
  }
  qc_graph_tidy(copy, NULL);
  return copy;
}
