/* From the messages of a graph or a function to values and nodes. */
#include "base/qc-limits.h"
#include "graph/qc-opaque.h"
#include "onnx/qc-onnx-reader.h"

void
qc_onnx_scope_open(QcOnnxScope *scope)
{
  scope->values = g_hash_table_new(g_str_hash, g_str_equal);
  scope->constants = g_hash_table_new(g_str_hash, g_str_equal);
  scope->results = g_hash_table_new(g_str_hash, g_str_equal);
}

void
qc_onnx_scope_clear(QcOnnxScope *scope)
{
  g_clear_pointer(&scope->values, g_hash_table_unref);
  g_clear_pointer(&scope->constants, g_hash_table_unref);
  g_clear_pointer(&scope->results, g_hash_table_unref);
}

static char *
name_in_scope(const QcOnnxScope *scope, const char *name)
{
  g_autofree char *whole = g_strconcat(scope->prefix ? scope->prefix : "", name, NULL);

  return g_utf8_make_valid(whole, -1);
}

QcValue *
qc_onnx_define_value(QcOnnxScope *scope, const char *name, GError **error)
{
  g_autofree char *text = name_in_scope(scope, name);
  QcValue *value = g_hash_table_lookup(scope->results, name);

  if (g_hash_table_contains(scope->values, name)) {
    g_set_error(error, QC_ERROR, QC_ERROR_INVALID_MODEL, "tensor '%s' is defined twice", name);
    return NULL;
  }
  if (!value)
    value = qc_graph_add_value(scope->graph, text);
  g_hash_table_insert(scope->values, (gpointer)name, value);
  return value;
}

QcTensor *
qc_onnx_read_tensor(QcOnnxReader *reader, QcOnnx__Tensor *message, GError **error)
{
  QcTensor *tensor = g_hash_table_lookup(reader->tensors, message);

  if (!tensor) {
    tensor = qc_onnx_take_tensor(message, reader->path, reader->files, error);
    if (!tensor)
      return NULL;
    g_hash_table_insert(reader->tensors, message, tensor);
  }
  return qc_tensor_ref(tensor);
}

static QcValue *
read_constant(QcOnnxScope *scope, QcOnnx__Tensor *message, GError **error)
{
  g_autoptr(QcTensor) tensor = qc_onnx_read_tensor(scope->reader, message, error);

  if (!tensor) {
    g_prefix_error(error, "tensor '%s': ", message->name);
    return NULL;
  }
  QcValue *value = qc_onnx_define_value(scope, message->name, error);
  qc_value_set_constant(value, tensor);
  return value;
}

/* The subgraph's input that stands for a value of the enclosing graph. */
static QcValue *
capture(QcOnnxScope *scope, QcValue *outer)
{
  QcValue *input = g_hash_table_lookup(scope->captures, outer);

  if (!input) {
    input = qc_graph_add_value(scope->graph, outer->name);
    g_hash_table_insert(scope->captures, outer, input);
    if (!g_ptr_array_find(scope->captured, outer, NULL))
      g_ptr_array_add(scope->captured, outer);
  }
  return input;
}

gboolean
qc_onnx_find_value(QcOnnxScope *scope, const char *name, QcValue **value, GError **error)
{
  QcOnnx__Tensor *message = g_hash_table_lookup(scope->constants, name);

  *value = NULL;
  if (!*name || g_hash_table_lookup_extended(scope->values, name, NULL, (gpointer *)value))
    return TRUE;
  if (message) {
    *value = read_constant(scope, message, error);
    return *value != NULL;
  }
  if (!scope->outer)
    return qc_invalid(error, "tensor '%s' is not defined", name);
  if (!qc_onnx_find_value(scope->outer, name, value, error) ||
      !qc_check_count(scope->captured->len, QC_MAX_NODE_PORTS, "captured inputs", error))
    return FALSE;
  if (*value)
    *value = capture(scope, *value);
  return TRUE;
}

/* Exporters write a dynamic size as a name, as nothing, as 0 or as -1. */
static void
read_type(QcValue *value, const QcOnnx__TensorType *type)
{
  value->dtype = qc_dtype_size(type->dtype) > 0 ? type->dtype : QC_DTYPE_UNKNOWN;
  if (!type->shape || type->shape->n_sizes > QC_MAX_RANK)
    return;
  value->shape.rank = type->shape->n_sizes;
  for (int axis = 0; axis < value->shape.rank; axis++) {
    const QcOnnx__Size *size = type->shape->sizes[axis];
    value->shape.dims[axis] = size->value > 0 ? size->value : QC_DYNAMIC;
    if (size->name && *size->name && !value->dim_names[axis])
      value->dim_names[axis] = g_utf8_make_valid(size->name, -1);
  }
}

static gboolean
read_input(QcOnnxScope *scope, const QcOnnx__Port *port, GError **error)
{
  const QcOnnx__TensorType *type = port->type ? port->type->tensor : NULL;

  if (g_hash_table_contains(scope->constants, port->name))
    return TRUE;
  /* A subgraph's inputs get their types from its node. */
  if (!scope->outer && (!type || qc_dtype_size(type->dtype) == 0))
    return qc_unsupported(error, "input '%s' is not a tensor of a supported type", port->name);
  if (type && type->shape && type->shape->n_sizes > QC_MAX_RANK)
    return qc_unsupported(error, "input '%s' has over %d axes", port->name, QC_MAX_RANK);

  QcValue *value = qc_onnx_define_value(scope, port->name, error);
  if (!value)
    return FALSE;
  if (type)
    read_type(value, type);
  g_ptr_array_add(scope->graph->inputs, value);
  return qc_value_check_size(value, error);
}

static gboolean
read_output(QcOnnxScope *scope, const QcOnnx__Port *port, GError **error)
{
  QcValue *value;

  if (!qc_onnx_find_value(scope, port->name, &value, error))
    return FALSE;
  if (!value)
    return qc_invalid(error, "tensor '%s' is not defined", port->name);
  if (!scope->outer && port->type && port->type->has_sequence)
    return qc_unsupported(error, "output '%s' is a sequence, not a tensor", port->name);
  if (value->producer && !qc_graph_is_output(scope->graph, value) && port->type &&
      port->type->tensor)
    read_type(value, port->type->tensor);
  g_ptr_array_add(scope->graph->outputs, value);
  return TRUE;
}

/* Only the file can tell the types that an unknown operator gives. Its sizes are often stale. */
static void
read_opaque_type(const QcOnnxScope *scope, const QcOnnx__Port *port)
{
  QcValue *value = g_hash_table_lookup(scope->values, port->name);

  if (value && value->producer && qc_op_get_opaque_name(value->producer->op) && port->type &&
      port->type->tensor) {
    read_type(value, port->type->tensor);
    value->shape = qc_shape_dynamic(value->shape.rank);
  }
}

static gboolean
read_attribute(QcOnnxScope *scope, QcNode *node, const char *name, const QcOnnx__Attribute *message,
               GError **error)
{
  if (message->type == QC_ATTRIBUTE_FLOAT) {
    qc_node_set_float(node, name, message->real);
  } else if (message->type == QC_ATTRIBUTE_INT) {
    qc_node_set_int(node, name, message->integer);
  } else if (message->type == QC_ATTRIBUTE_STRING) {
    qc_node_set_string(node, name, message->text ? message->text : "");
  } else if (message->type == QC_ATTRIBUTE_FLOATS) {
    qc_node_set_floats(node, name, message->reals, message->n_reals);
  } else if (message->type == QC_ATTRIBUTE_INTS) {
    qc_node_set_ints(node, name, message->integers, message->n_integers);
  } else if (message->type == QC_ATTRIBUTE_STRINGS) {
    qc_node_set_strings(node, name, (const char *const *)message->texts, message->n_texts);
  } else if (message->type == QC_ATTRIBUTE_TENSOR && message->tensor) {
    g_autoptr(QcTensor) tensor = qc_onnx_read_tensor(scope->reader, message->tensor, error);
    if (!tensor)
      return FALSE;
    qc_node_set_tensor(node, name, tensor);
  } else if (message->type != QC_ATTRIBUTE_GRAPH) {
    return qc_unsupported(error, "attribute '%s' has a type that is not supported", name);
  }
  return TRUE;
}

/* A call of a function gets its outputs, but no node. */
static gboolean
define_node(QcOnnxScope *scope, const QcOnnx__Node *message, QcNode **node, GError **error)
{
  if (!qc_onnx_find_function(scope->reader, message)) {
    const QcOp *op = qc_onnx_find_op(scope->reader->model, message, error);
    g_autofree char *name =
        name_in_scope(scope, *message->name || !scope->prefix ? message->name : message->op);
    if (!op)
      return FALSE;
    *node = qc_graph_add_op_node(scope->graph, op, name);
  }
  for (gsize i = 0; i < message->n_outputs; i++) {
    if (!*message->outputs[i])
      continue;
    if (g_hash_table_contains(scope->constants, message->outputs[i]))
      return qc_invalid(error, "tensor '%s' is defined twice", message->outputs[i]);
    QcValue *value = qc_onnx_define_value(scope, message->outputs[i], error);
    if (!value)
      return FALSE;
    if (*node)
      qc_node_set_output(*node, i, value);
  }
  return TRUE;
}

static gboolean
connect_node(QcOnnxScope *scope, QcNode *node, const QcOnnx__Node *message, GError **error)
{
  gboolean has_subgraphs = FALSE;

  /* A recurrent layer may give only its last state, but passes need every node's first output. */
  if (node->n_outputs > 1 && !node->outputs[0])
    qc_node_set_output(node, 0, qc_graph_derive_value(scope->graph, node->name, "unused"));
  for (gsize i = 0; i < message->n_inputs; i++) {
    QcValue *value;
    if (!qc_onnx_find_value(scope, message->inputs[i], &value, error))
      return FALSE;
    if (value)
      qc_node_set_input(node, i, value);
  }
  for (gsize i = 0; i < message->n_attributes; i++) {
    const QcOnnx__Attribute *attribute = qc_onnx_resolve_attribute(scope, message->attributes[i]);
    if (attribute && !read_attribute(scope, node, message->attributes[i]->name, attribute, error))
      return FALSE;
    has_subgraphs |= message->attributes[i]->type == QC_ATTRIBUTE_GRAPH;
  }
  return has_subgraphs ? qc_onnx_read_subgraphs(scope, node, message, error) : TRUE;
}

/* All outputs are defined before any input is looked up, so the nodes may be in any order. */
gboolean
qc_onnx_read_nodes(QcOnnxScope *scope, QcOnnx__Node *const *messages, gsize count, GError **error)
{
  g_autofree QcNode **nodes = g_new0(QcNode *, count);

  for (gsize i = 0; i < count; i++)
    if (!define_node(scope, messages[i], &nodes[i], error))
      return FALSE;
  if (!scope->prefix)
    qc_graph_name_nodes(scope->graph);
  for (gsize i = 0; i < count; i++) {
    if (!nodes[i] && !qc_onnx_read_call(scope, messages[i], error))
      return FALSE;
    if (nodes[i] && !connect_node(scope, nodes[i], messages[i], error)) {
      qc_node_prefix_error(nodes[i], error);
      return FALSE;
    }
  }
  return TRUE;
}

gboolean
qc_onnx_read_graph(QcOnnxScope *scope, const QcOnnx__Graph *message, GError **error)
{
  if (message->n_sparse_constants > 0)
    return qc_unsupported(error, "sparse weights are not supported");
  if (message->n_outputs == 0)
    return qc_invalid(error, "the graph has no outputs");
  for (gsize i = 0; i < message->n_constants; i++)
    g_hash_table_insert(scope->constants, message->constants[i]->name, message->constants[i]);
  for (gsize i = 0; i < message->n_inputs; i++)
    if (!read_input(scope, message->inputs[i], error))
      return FALSE;
  if (!qc_onnx_read_nodes(scope, message->nodes, message->n_nodes, error))
    return FALSE;
  for (gsize i = 0; i < message->n_types; i++)
    read_opaque_type(scope, message->types[i]);
  for (gsize i = 0; i < message->n_outputs; i++)
    if (!read_output(scope, message->outputs[i], error))
      return FALSE;
  return TRUE;
}
