#include "onnx/qc-onnx-private.h"

#include "base/qc-file.h"
#include "base/qc-protobuf.h"

typedef struct {
  const char *path;
  QcGraph *graph;
  GHashTable *values;    /* by the file's names, which need not be valid UTF-8 */
  GHashTable *constants; /* their messages; only those in use are read */
  GHashTable *files;
} Reader;

static QcValue *
define_value(Reader *self, const char *name, GError **error)
{
  g_autofree char *text = g_utf8_make_valid(name, -1);

  if (g_hash_table_contains(self->values, name)) {
    g_set_error(error, QC_ERROR, QC_ERROR_INVALID_MODEL, "tensor '%s' is defined twice", name);
    return NULL;
  }
  QcValue *value = qc_graph_add_value(self->graph, text);
  g_hash_table_insert(self->values, (gpointer)name, value);
  return value;
}

static QcValue *
find_value(Reader *self, const char *name, GError **error)
{
  QcValue *value = g_hash_table_lookup(self->values, name);
  QcOnnx__Tensor *message = g_hash_table_lookup(self->constants, name);

  if (!value && !message)
    g_set_error(error, QC_ERROR, QC_ERROR_INVALID_MODEL, "tensor '%s' is not defined", name);
  if (value || !message)
    return value;

  g_autoptr(QcTensor) tensor = qc_onnx_take_tensor(message, self->path, self->files, error);
  if (!tensor) {
    g_prefix_error(error, "tensor '%s': ", name);
    return NULL;
  }
  value = define_value(self, name, error);
  qc_value_set_constant(value, tensor);
  return value;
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
    if (size->name && *size->name)
      value->dim_names[axis] = g_utf8_make_valid(size->name, -1);
  }
}

static gboolean
read_input(Reader *self, const QcOnnx__Port *port, GError **error)
{
  const QcOnnx__TensorType *type = port->type ? port->type->tensor : NULL;

  if (g_hash_table_contains(self->constants, port->name))
    return TRUE;
  if (!type || qc_dtype_size(type->dtype) == 0)
    return qc_unsupported(error, "input '%s' is not a tensor of a supported type", port->name);
  if (type->shape && type->shape->n_sizes > QC_MAX_RANK)
    return qc_unsupported(error, "input '%s' has over %d axes", port->name, QC_MAX_RANK);

  QcValue *value = define_value(self, port->name, error);
  if (!value)
    return FALSE;
  read_type(value, type);
  g_ptr_array_add(self->graph->inputs, value);
  return qc_value_check_size(value, error);
}

static gboolean
read_output(Reader *self, const QcOnnx__Port *port, GError **error)
{
  QcValue *value = find_value(self, port->name, error);

  if (!value)
    return FALSE;
  if (value->producer && !qc_graph_is_output(self->graph, value) && port->type &&
      port->type->tensor)
    read_type(value, port->type->tensor);
  g_ptr_array_add(self->graph->outputs, value);
  return TRUE;
}

static gboolean
read_attribute(Reader *self, QcNode *node, const QcOnnx__Attribute *message, GError **error)
{
  const char *name = message->name;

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
  } else if (message->type == QC_ATTRIBUTE_TENSOR && message->tensor) {
    g_autoptr(QcTensor) tensor =
        qc_onnx_take_tensor(message->tensor, self->path, self->files, error);
    if (!tensor)
      return FALSE;
    qc_node_set_tensor(node, name, tensor);
  } else {
    return qc_unsupported(error, "attribute '%s' has a type that is not supported", name);
  }
  return TRUE;
}

static gboolean
define_node(Reader *self, const QcOnnx__Node *message, GError **error)
{
  g_autofree char *name = g_utf8_make_valid(message->name, -1);
  QcNode *node = qc_graph_add_node(self->graph, qc_onnx_find_op(message)->name, name);

  for (gsize i = 0; i < message->n_outputs; i++) {
    if (!*message->outputs[i])
      continue;
    if (g_hash_table_contains(self->constants, message->outputs[i]))
      return qc_invalid(error, "tensor '%s' is defined twice", message->outputs[i]);
    QcValue *value = define_value(self, message->outputs[i], error);
    if (!value)
      return FALSE;
    qc_node_set_output(node, i, value);
  }
  return TRUE;
}

static gboolean
connect_node(Reader *self, QcNode *node, const QcOnnx__Node *message, GError **error)
{
  for (gsize i = 0; i < message->n_inputs; i++) {
    if (!*message->inputs[i])
      continue;
    QcValue *value = find_value(self, message->inputs[i], error);
    if (!value)
      return FALSE;
    qc_node_set_input(node, i, value);
  }
  for (gsize i = 0; i < message->n_attributes; i++)
    if (!read_attribute(self, node, message->attributes[i], error))
      return FALSE;
  return TRUE;
}

/* All outputs are defined before any input is looked up, so the nodes may be in any order. */
static gboolean
read_graph(Reader *self, const QcOnnx__Graph *message, GError **error)
{
  if (message->n_sparse_constants > 0)
    return qc_unsupported(error, "sparse weights are not supported");
  for (gsize i = 0; i < message->n_constants; i++)
    g_hash_table_insert(self->constants, message->constants[i]->name, message->constants[i]);
  for (gsize i = 0; i < message->n_inputs; i++)
    if (!read_input(self, message->inputs[i], error))
      return FALSE;
  for (gsize i = 0; i < message->n_nodes; i++)
    if (!define_node(self, message->nodes[i], error))
      return FALSE;
  qc_graph_name_nodes(self->graph);
  for (gsize i = 0; i < message->n_nodes; i++) {
    if (!connect_node(self, self->graph->nodes->pdata[i], message->nodes[i], error)) {
      qc_node_prefix_error(self->graph->nodes->pdata[i], error);
      return FALSE;
    }
  }
  for (gsize i = 0; i < message->n_outputs; i++)
    if (!read_output(self, message->outputs[i], error))
      return FALSE;
  return message->n_outputs > 0 ? qc_graph_tidy(self->graph, error)
                                : qc_invalid(error, "the graph has no outputs");
}

static void
note_data_files(QcGraph *graph, GHashTable *files)
{
  g_autofree gpointer *paths = g_hash_table_get_keys_as_array(files, NULL);

  for (gpointer *path = paths; *path; path++)
    g_ptr_array_add(graph->files, g_strdup(*path));
}

static QcGraph *
read_model(const QcOnnx__Model *model, const char *path, GError **error)
{
  int opset;

  if (!qc_onnx_read_opset(model, &opset, error) || !qc_onnx_check_limits(model->graph, error) ||
      !qc_onnx_check_operators(model, error))
    return NULL;

  g_autofree char *name = g_utf8_make_valid(model->graph->name, -1);
  g_autoptr(QcGraph) graph = qc_graph_new(name, opset);
  g_autoptr(GHashTable) values = g_hash_table_new(g_str_hash, g_str_equal);
  g_autoptr(GHashTable) constants = g_hash_table_new(g_str_hash, g_str_equal);
  g_autoptr(GHashTable) files = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

  for (gsize i = 0; i < model->n_metadata; i++)
    g_hash_table_insert(graph->metadata, g_utf8_make_valid(model->metadata[i]->key, -1),
                        g_utf8_make_valid(model->metadata[i]->value, -1));
  if (!read_graph(&(Reader){path, graph, values, constants, files}, model->graph, error))
    return NULL;
  note_data_files(graph, files);
  return g_steal_pointer(&graph);
}

static QcOnnx__Model *
parse(GBytes *bytes, GError **error)
{
  QcOnnx__Model *model = qc_protobuf_unpack(&qc_onnx__model__descriptor, bytes, error);

  if (model && model->graph)
    return model;
  qc_onnx__model__free_unpacked(model, NULL);
  if (!*error)
    g_set_error(error, QC_ERROR, QC_ERROR_INVALID_MODEL,
                g_bytes_get_size(bytes) == 0 ? "the file is empty"
                                             : "it is not an ONNX model, or is cut short");
  return NULL;
}

QcGraph *
qc_onnx_read(const char *path, GError **error)
{
  g_autofree char *name = g_filename_display_name(path);

  /* A pipe would wait for a writer. */
  if (g_file_test(path, G_FILE_TEST_EXISTS) &&
      !g_file_test(path, G_FILE_TEST_IS_REGULAR | G_FILE_TEST_IS_DIR)) {
    g_set_error(error, G_FILE_ERROR, G_FILE_ERROR_INVAL,
                "%s: cannot be read: it is not a regular file", name);
    return NULL;
  }
  GBytes *bytes = qc_file_read_up_to(path, QC_MAX_PROTOBUF_BYTES, error);
  if (!bytes)
    return NULL;

  g_autoptr(GError) cause = NULL;
  QcOnnx__Model *model = parse(bytes, &cause);
  g_bytes_unref(bytes);
  QcGraph *graph = model ? read_model(model, path, &cause) : NULL;
  qc_onnx__model__free_unpacked(model, NULL);
  if (cause) {
    g_autofree char *text = g_utf8_make_valid(cause->message, -1);
    g_set_error(error, cause->domain, cause->code, "%s: %s", name, text);
  }
  return graph;
}
