#include "graph/qc-edit.h"

void
qc_value_free(QcValue *value)
{
  for (int axis = 0; axis < QC_MAX_RANK; axis++)
    g_free(value->dim_names[axis]);
  g_clear_pointer(&value->constant, qc_tensor_unref);
  g_clear_pointer(&value->quantization, qc_quant_params_unref);
  qc_value_forget(value);
  g_ptr_array_unref(value->consumers);
  g_free(value->name);
  g_free(value);
}

void
qc_value_forget(QcValue *value)
{
  g_clear_pointer(&value->known, qc_tensor_unref);
  g_clear_pointer(&value->partial, qc_tensor_unref);
  memset(value->symbols, 0, sizeof value->symbols);
}

void
qc_node_free(QcNode *node)
{
  g_ptr_array_unref(node->attributes);
  g_free(node->inputs);
  g_free(node->outputs);
  g_free(node->name);
  g_free(node);
}

QcGraph *
qc_graph_new(const char *name, int opset)
{
  QcGraph *graph = g_atomic_rc_box_new0(QcGraph);

  graph->name = g_strdup(name);
  graph->opset = opset;
  graph->nodes = g_ptr_array_new_with_free_func((GDestroyNotify)qc_node_free);
  graph->values = g_ptr_array_new_with_free_func((GDestroyNotify)qc_value_free);
  graph->inputs = g_ptr_array_new();
  graph->outputs = g_ptr_array_new();
  graph->values_by_name = g_hash_table_new(g_str_hash, g_str_equal);
  graph->metadata = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
  graph->files = g_ptr_array_new_with_free_func(g_free);
  return graph;
}

QcGraph *
qc_graph_ref(QcGraph *graph)
{
  return g_atomic_rc_box_acquire(graph);
}

static void
clear_graph(gpointer data)
{
  QcGraph *graph = data;

  g_ptr_array_unref(graph->files);
  g_hash_table_unref(graph->metadata);
  g_hash_table_unref(graph->values_by_name);
  g_ptr_array_unref(graph->outputs);
  g_ptr_array_unref(graph->inputs);
  g_ptr_array_unref(graph->nodes);
  g_ptr_array_unref(graph->values);
  g_free(graph->name);
}

void
qc_graph_unref(QcGraph *graph)
{
  g_atomic_rc_box_release_full(graph, clear_graph);
}

static QcTensor *
share(QcTensor *tensor)
{
  return tensor ? qc_tensor_ref(tensor) : NULL;
}

static void
copy_value(QcGraph *graph, const QcValue *source)
{
  QcValue *value = qc_graph_add_value(graph, source->name);

  value->dtype = source->dtype;
  value->shape = source->shape;
  for (int axis = 0; axis < QC_MAX_RANK; axis++)
    value->dim_names[axis] = g_strdup(source->dim_names[axis]);
  memcpy(value->layout, source->layout, sizeof value->layout);
  memcpy(value->symbols, source->symbols, sizeof value->symbols);
  value->constant = share(source->constant);
  value->known = share(source->known);
  value->partial = share(source->partial);
  if (source->quantization)
    value->quantization = qc_quant_params_ref(source->quantization);
}

static QcValue *
counterpart(const QcGraph *graph, const QcValue *value)
{
  return value ? graph->values->pdata[value->id] : NULL;
}

static void
copy_node(QcGraph *graph, const QcNode *source)
{
  QcNode *node = qc_graph_add_op_node(graph, source->op, source->name);

  node->opset = source->opset;
  qc_node_copy_attributes(node, source);
  for (guint i = 0; i < source->n_inputs; i++)
    qc_node_set_input(node, i, counterpart(graph, source->inputs[i]));
  for (guint i = 0; i < source->n_outputs; i++)
    qc_node_set_output(node, i, counterpart(graph, source->outputs[i]));
}

QcGraph *
qc_graph_copy(const QcGraph *graph)
{
  QcGraph *copy = qc_graph_new(graph->name, graph->opset);
  GHashTableIter entries;
  gpointer key, text;

  for (guint i = 0; i < graph->values->len; i++)
    copy_value(copy, graph->values->pdata[i]);
  for (guint i = 0; i < graph->nodes->len; i++)
    copy_node(copy, graph->nodes->pdata[i]);
  for (guint i = 0; i < graph->inputs->len; i++)
    g_ptr_array_add(copy->inputs, counterpart(copy, graph->inputs->pdata[i]));
  for (guint i = 0; i < graph->outputs->len; i++)
    g_ptr_array_add(copy->outputs, counterpart(copy, graph->outputs->pdata[i]));
  copy->n_captured = graph->n_captured;
  g_hash_table_iter_init(&entries, graph->metadata);
  while (g_hash_table_iter_next(&entries, &key, &text))
    g_hash_table_insert(copy->metadata, g_strdup(key), g_strdup(text));
  return copy;
}

QcValue *
qc_graph_find_value(const QcGraph *graph, const char *name)
{
  return g_hash_table_lookup(graph->values_by_name, name);
}

gboolean
qc_graph_is_output(const QcGraph *graph, const QcValue *value)
{
  return g_ptr_array_find(graph->outputs, value, NULL);
}

void
qc_graph_rename_value(QcGraph *graph, QcValue *value, const char *name)
{
  g_autofree char *stem = g_strdup(name && *name ? name : "tensor");

  if (value->name)
    g_hash_table_remove(graph->values_by_name, value->name);
  g_free(value->name);
  value->name = g_strdup(stem);
  for (guint number = 1; qc_graph_find_value(graph, value->name); number++) {
    g_free(value->name);
    value->name = g_strdup_printf("%s_%u", stem, number);
  }
  g_hash_table_insert(graph->values_by_name, value->name, value);
}

QcValue *
qc_graph_add_value(QcGraph *graph, const char *name)
{
  QcValue *value = g_new0(QcValue, 1);

  value->id = graph->values->len;
  value->shape.rank = QC_DYNAMIC;
  value->consumers = g_ptr_array_new();
  qc_graph_rename_value(graph, value, name);
  g_ptr_array_add(graph->values, value);
  return value;
}

void
qc_value_set_constant(QcValue *value, QcTensor *tensor)
{
  QcTensor *previous = value->constant;

  value->constant = qc_tensor_ref(tensor);
  value->dtype = qc_tensor_get_dtype(tensor);
  value->shape = *qc_tensor_shape(tensor);
  qc_value_forget(value);
  if (previous)
    qc_tensor_unref(previous);
}

QcValue *
qc_graph_add_constant(QcGraph *graph, const char *name, QcTensor *tensor)
{
  QcValue *value = qc_graph_add_value(graph, name);

  qc_value_set_constant(value, tensor);
  return value;
}

QcNode *
qc_graph_add_node(QcGraph *graph, const char *op, const char *name)
{
  const QcOp *entry = qc_op_find(op);

  g_return_val_if_fail(entry != NULL, NULL);
  return qc_graph_add_op_node(graph, entry, name);
}

QcNode *
qc_graph_add_op_node(QcGraph *graph, const QcOp *op, const char *name)
{
  QcNode *node = g_new0(QcNode, 1);

  node->name = g_strdup(name ? name : "");
  node->id = graph->nodes->len;
  node->op = op;
  node->opset = graph->opset;
  node->attributes = g_ptr_array_new_with_free_func(qc_attribute_unref);
  g_ptr_array_add(graph->nodes, node);
  return node;
}

static QcValue **
reach_port(QcValue ***ports, guint *count, guint index)
{
  if (index >= *count) {
    *ports = g_renew(QcValue *, *ports, index + 1);
    while (*count <= index)
      (*ports)[(*count)++] = NULL;
  }
  return &(*ports)[index];
}

void
qc_node_set_input(QcNode *node, guint index, QcValue *value)
{
  QcValue **port = reach_port(&node->inputs, &node->n_inputs, index);

  if (*port)
    g_ptr_array_remove((*port)->consumers, node);
  *port = value;
  if (value)
    g_ptr_array_add(value->consumers, node);
}

void
qc_node_set_output(QcNode *node, guint index, QcValue *value)
{
  QcValue **port = reach_port(&node->outputs, &node->n_outputs, index);

  if (*port)
    (*port)->producer = NULL;
  QcNode *previous = value ? value->producer : NULL;
  for (guint i = 0; previous && i < previous->n_outputs; i++)
    if (previous->outputs[i] == value)
      previous->outputs[i] = NULL;
  *port = value;
  if (value)
    value->producer = node;
}

QcValue *
qc_node_input(const QcNode *node, guint index)
{
  return index < node->n_inputs ? node->inputs[index] : NULL;
}

QcTensor *
qc_node_constant(const QcNode *node, guint index)
{
  const QcValue *value = qc_node_input(node, index);

  return value ? value->constant : NULL;
}
