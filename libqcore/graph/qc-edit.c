#include "graph/qc-edit.h"

QcTensor *
qc_value_elements(const QcValue *value)
{
  if (!value)
    return NULL;
  return value->constant ? value->constant : value->known;
}

const float *
qc_value_floats(const QcValue *value)
{
  if (!value || !value->constant || value->dtype != QC_DTYPE_FLOAT32)
    return NULL;
  return qc_tensor_array(value->constant).data;
}

gboolean
qc_value_is_weights(const QcValue *value)
{
  while (qc_node_is(value->producer, "DequantizeLinear") ||
         qc_node_is(value->producer, "QuantizeLinear"))
    value = value->producer->inputs[0];
  return value->constant != NULL;
}

gboolean
qc_node_is(const QcNode *node, const char *op)
{
  return node && strcmp(node->op->name, op) == 0;
}

QcValue *
qc_node_output(const QcNode *node, guint index)
{
  return index < node->n_outputs ? node->outputs[index] : NULL;
}

gboolean
qc_node_is_live(const QcNode *node)
{
  return qc_node_output(node, 0) != NULL;
}

void
qc_node_prefix_error(const QcNode *node, GError **error)
{
  g_prefix_error(error, "node '%s' (%s): ", node->name, node->op->name);
}

void
qc_node_trim_inputs(QcNode *node, guint count)
{
  for (; node->n_inputs > count; node->n_inputs--)
    qc_node_set_input(node, node->n_inputs - 1, NULL);
}

void
qc_node_detach(QcNode *node)
{
  qc_node_trim_inputs(node, 0);
  for (; node->n_outputs > 0; node->n_outputs--)
    qc_node_set_output(node, node->n_outputs - 1, NULL);
}

void
qc_node_become(QcNode *node, const char *op)
{
  node->op = qc_op_find(op);
  g_ptr_array_set_size(node->attributes, 0);
}

gboolean
qc_graph_has_one_use(const QcGraph *graph, const QcValue *value)
{
  return value->consumers->len == 1 && !qc_graph_is_output(graph, value);
}

void
qc_value_redirect_uses(QcValue *from, QcValue *to)
{
  while (from->consumers->len > 0) {
    QcNode *consumer = from->consumers->pdata[0];
    for (guint i = 0; i < consumer->n_inputs; i++)
      if (consumer->inputs[i] == from)
        qc_node_set_input(consumer, i, to);
  }
}

gboolean
qc_graph_bypass(QcGraph *graph, QcNode *node)
{
  QcValue *input = node->inputs[0], *output = node->outputs[0];
  QcNode *producer = input->producer;

  if (!qc_graph_is_output(graph, output)) {
    qc_node_detach(node);
    qc_value_redirect_uses(output, input);
    return TRUE;
  }
  if (!producer || qc_graph_is_output(graph, input))
    return FALSE;
  qc_node_detach(node);
  qc_value_redirect_uses(input, output);
  for (guint i = 0; i < producer->n_outputs; i++)
    if (producer->outputs[i] == input)
      qc_node_set_output(producer, i, output);
  return TRUE;
}

QcValue *
qc_graph_derive_value(QcGraph *graph, const char *stem, const char *role)
{
  g_autofree char *name = g_strdup_printf("%s_%s", stem, role);

  return qc_graph_add_value(graph, name);
}

QcValue *
qc_graph_derive_constant(QcGraph *graph, const char *stem, const char *role, QcTensor *tensor)
{
  QcValue *value = qc_graph_derive_value(graph, stem, role);

  qc_value_set_constant(value, tensor);
  return value;
}

QcValue *
qc_graph_derive_scalar(QcGraph *graph, const char *stem, const char *role, float number)
{
  g_autoptr(QcTensor) tensor = qc_tensor_from(QC_DTYPE_FLOAT32, &(QcShape){0}, &number);

  return qc_graph_derive_constant(graph, stem, role, tensor);
}

QcNode *
qc_graph_derive_node(QcGraph *graph, const char *op, const char *stem, const char *role,
                     QcValue *first, QcValue *second)
{
  QcValue *output = qc_graph_derive_value(graph, stem, role);
  QcNode *node = qc_graph_add_node(graph, op, output->name);

  qc_node_set_input(node, 0, first);
  if (second)
    qc_node_set_input(node, 1, second);
  qc_node_set_output(node, 0, output);
  return node;
}

QcNode *
qc_graph_append_node(QcGraph *graph, QcNode *node, guint index, const char *op, const char *role)
{
  QcValue *result = node->outputs[index];
  g_autofree char *name = g_strdup_printf("%s_%s", node->name, role);
  QcNode *next = qc_graph_add_node(graph, op, name);

  qc_node_set_output(next, 0, result);
  qc_node_set_output(node, index, qc_graph_derive_value(graph, node->name, "output"));
  qc_node_set_input(next, 0, node->outputs[index]);
  return next;
}

QcNode *
qc_graph_prepend_node(QcGraph *graph, QcNode *node, guint index, const char *op, const char *role)
{
  QcNode *previous = qc_graph_derive_node(graph, op, node->name, role, node->inputs[index], NULL);

  qc_node_set_input(node, index, previous->outputs[0]);
  return previous;
}

void
qc_node_fix_output(QcNode *node, guint index, QcTensor *tensor)
{
  qc_value_set_constant(node->outputs[index], tensor);
  qc_node_set_output(node, index, NULL);
}

QcTensor *
qc_tensor_from(QcDType dtype, const QcShape *shape, gconstpointer data)
{
  g_autoptr(GBytes) bytes = g_bytes_new(data, qc_shape_count(shape) * qc_dtype_size(dtype));

  return qc_tensor_new(dtype, shape->dims, shape->rank, bytes, NULL);
}

QcTensor *
qc_tensor_reshaped(const QcTensor *tensor, const QcShape *shape)
{
  return qc_tensor_new(qc_tensor_get_dtype(tensor), shape->dims, shape->rank,
                       qc_tensor_get_bytes(tensor), NULL);
}

void
qc_node_feed(QcGraph *graph, QcNode *node, guint index, const char *role, QcTensor *tensor)
{
  QcValue *old = qc_node_input(node, index);

  if (old && old->constant && qc_graph_has_one_use(graph, old))
    qc_value_set_constant(old, tensor);
  else
    qc_node_set_input(node, index, qc_graph_derive_constant(graph, node->name, role, tensor));
}

void
qc_node_feed_ints(QcGraph *graph, QcNode *node, guint index, const char *role, const gint64 *values,
                  gsize count)
{
  g_autoptr(QcTensor) tensor = qc_tensor_from(QC_DTYPE_INT64, &(QcShape){1, {count}}, values);

  qc_node_feed(graph, node, index, role, tensor);
}

void
qc_node_feed_floats(QcGraph *graph, QcNode *node, guint index, const char *role,
                    const float *values, gsize count)
{
  g_autoptr(QcTensor) tensor = qc_tensor_from(QC_DTYPE_FLOAT32, &(QcShape){1, {count}}, values);

  qc_node_feed(graph, node, index, role, tensor);
}

void
qc_node_move_ints_to_input(QcGraph *graph, QcNode *node, const char *name, guint index)
{
  gsize count;
  const gint64 *values = qc_node_get_ints(node, name, &count);

  if (count > 0)
    qc_node_feed_ints(graph, node, index, name, values, count);
  qc_node_remove_attribute(node, name);
}

void
qc_node_move_float_to_input(QcGraph *graph, QcNode *node, const char *name, guint index)
{
  const QcAttribute *attribute = qc_node_get_attribute(node, name, QC_ATTRIBUTE_FLOAT);

  if (!attribute)
    return;
  g_autoptr(QcTensor) tensor = qc_tensor_from(QC_DTYPE_FLOAT32, &(QcShape){0}, attribute->data);
  qc_node_feed(graph, node, index, name, tensor);
  qc_node_remove_attribute(node, name);
}
