/* The messages only point at the graph's names and elements; a pool owns the rest. */
#include "onnx/qc-onnx-private.h"

static gpointer
allocate(GPtrArray *pool, gsize count, gsize size)
{
  gpointer block = g_malloc0_n(count, size);

  g_ptr_array_add(pool, block);
  return block;
}

static gpointer
new_message(GPtrArray *pool, const ProtobufCMessageDescriptor *descriptor)
{
  gpointer message = allocate(pool, 1, descriptor->sizeof_message);

  protobuf_c_message_init(descriptor, message);
  return message;
}

#define NEW(pool, type) new_message(pool, &qc_onnx__##type##__descriptor)
#define NEW_LIST(pool, count) allocate(pool, count, sizeof(gpointer))
#define SET(message, field, value) ((message)->has_##field = TRUE, (message)->field = (value))

static QcOnnx__Tensor *
describe_tensor(GPtrArray *pool, const QcTensor *tensor)
{
  QcOnnx__Tensor *message = NEW(pool, tensor);

  message->dims = (gint64 *)qc_tensor_get_dims(tensor, &message->n_dims);
  SET(message, dtype, qc_tensor_get_dtype(tensor));
  message->has_raw = TRUE;
  message->raw.data = (guint8 *)g_bytes_get_data(qc_tensor_get_bytes(tensor), &message->raw.len);
  return message;
}

static QcOnnx__Attribute *
describe_attribute(GPtrArray *pool, const QcAttribute *attribute)
{
  QcOnnx__Attribute *message = NEW(pool, attribute);

  message->name = attribute->name;
  SET(message, type, attribute->type);
  switch (attribute->type) {
  case QC_ATTRIBUTE_FLOAT:
    SET(message, real, *(const float *)attribute->data);
    break;
  case QC_ATTRIBUTE_INT:
    SET(message, integer, *(const gint64 *)attribute->data);
    break;
  case QC_ATTRIBUTE_STRING:
    message->text = attribute->data;
    break;
  case QC_ATTRIBUTE_TENSOR:
    message->tensor = describe_tensor(pool, attribute->data);
    break;
  case QC_ATTRIBUTE_FLOATS:
    message->reals = attribute->data;
    message->n_reals = attribute->count;
    break;
  case QC_ATTRIBUTE_INTS:
    message->integers = attribute->data;
    message->n_integers = attribute->count;
    break;
  default:
    break;
  }
  return message;
}

static char **
list_names(GPtrArray *pool, QcValue *const *values, guint count)
{
  char **names = NEW_LIST(pool, count);

  for (guint i = 0; i < count; i++)
    names[i] = values[i] ? values[i]->name : "";
  return names;
}

static QcOnnx__Node *
describe_node(GPtrArray *pool, const QcNode *node)
{
  QcOnnx__Node *message = NEW(pool, node);

  message->name = node->name;
  message->op = (char *)node->op->name;
  message->inputs = list_names(pool, node->inputs, message->n_inputs = node->n_inputs);
  message->outputs = list_names(pool, node->outputs, message->n_outputs = node->n_outputs);
  message->attributes = NEW_LIST(pool, message->n_attributes = node->attributes->len);
  for (guint i = 0; i < node->attributes->len; i++)
    message->attributes[i] = describe_attribute(pool, node->attributes->pdata[i]);
  return message;
}

static QcOnnx__Shape *
describe_shape(GPtrArray *pool, const QcValue *value)
{
  QcOnnx__Shape *shape = NEW(pool, shape);

  shape->sizes = NEW_LIST(pool, shape->n_sizes = value->shape.rank);
  for (int axis = 0; axis < value->shape.rank; axis++) {
    shape->sizes[axis] = NEW(pool, size);
    if (value->shape.dims[axis] >= 0)
      SET(shape->sizes[axis], value, value->shape.dims[axis]);
    else
      shape->sizes[axis]->name = value->dim_names[axis];
  }
  return shape;
}

static QcOnnx__Port **
describe_ports(GPtrArray *pool, const GPtrArray *values)
{
  QcOnnx__Port **ports = NEW_LIST(pool, values->len);

  for (guint i = 0; i < values->len; i++) {
    const QcValue *value = values->pdata[i];
    QcOnnx__TensorType *type = NEW(pool, tensor_type);

    SET(type, dtype, value->dtype);
    type->shape = value->shape.rank >= 0 ? describe_shape(pool, value) : NULL;
    ports[i] = NEW(pool, port);
    ports[i]->name = value->name;
    ports[i]->type = NEW(pool, type);
    ports[i]->type->tensor = type;
  }
  return ports;
}

static void
add_constants(GPtrArray *pool, QcOnnx__Graph *message, QcValue *const *values, guint count,
              gboolean *written)
{
  for (guint i = 0; i < count; i++) {
    if (values[i] && values[i]->constant && !written[values[i]->id]) {
      QcOnnx__Tensor *tensor = describe_tensor(pool, values[i]->constant);
      tensor->name = values[i]->name;
      message->constants[message->n_constants++] = tensor;
      written[values[i]->id] = TRUE;
    }
  }
}

/* Constants come in order of first use, whatever order the graph made them in. */
static QcOnnx__Graph *
describe_graph(GPtrArray *pool, const QcGraph *graph)
{
  QcOnnx__Graph *message = NEW(pool, graph);
  gboolean *written = allocate(pool, graph->values->len, sizeof *written);

  message->name = graph->name && *graph->name ? graph->name : "graph";
  message->nodes = NEW_LIST(pool, message->n_nodes = graph->nodes->len);
  message->constants = NEW_LIST(pool, graph->values->len);
  for (guint i = 0; i < graph->nodes->len; i++) {
    const QcNode *node = graph->nodes->pdata[i];
    message->nodes[i] = describe_node(pool, node);
    add_constants(pool, message, node->inputs, node->n_inputs, written);
  }
  add_constants(pool, message, (QcValue **)graph->outputs->pdata, graph->outputs->len, written);
  message->inputs = describe_ports(pool, graph->inputs);
  message->n_inputs = graph->inputs->len;
  message->outputs = describe_ports(pool, graph->outputs);
  message->n_outputs = graph->outputs->len;
  return message;
}

static void
describe_metadata(GPtrArray *pool, QcOnnx__Model *model, GHashTable *metadata)
{
  g_autoptr(GList) keys = g_list_sort(g_hash_table_get_keys(metadata), (GCompareFunc)strcmp);

  model->metadata = NEW_LIST(pool, g_hash_table_size(metadata));
  for (const GList *key = keys; key; key = key->next) {
    QcOnnx__Entry *entry = NEW(pool, entry);
    entry->key = key->data;
    entry->value = g_hash_table_lookup(metadata, key->data);
    model->metadata[model->n_metadata++] = entry;
  }
}

/* The oldest that allows the opset, so that as many runtimes as possible take the file. */
static int
ir_version_for(int opset)
{
  static const int first_opsets[] = {15, 19, 21, 23, 24, 25, 28}; /* of versions 8 to 14 */
  int version = 7;

  for (gsize i = 0; i < G_N_ELEMENTS(first_opsets); i++)
    version += opset >= first_opsets[i];
  return version;
}

GBytes *
qc_onnx_serialize(const QcGraph *graph, GError **error)
{
  g_autoptr(GPtrArray) pool = g_ptr_array_new_with_free_func(g_free);
  QcOnnx__Model *model = NEW(pool, model);
  QcOnnx__Opset *opset = NEW(pool, opset);

  opset->domain = "";
  SET(opset, version, graph->opset);
  SET(model, ir_version, ir_version_for(graph->opset));
  model->producer_name = "qcore";
  model->producer_version = QC_VERSION;
  model->opsets = &opset;
  model->n_opsets = 1;
  model->graph = describe_graph(pool, graph);
  describe_metadata(pool, model, graph->metadata);
  /* Import writes some operators out as several, which can take a model past a limit. */
  if (!qc_onnx_check_limits(model->graph, error)) {
    g_prefix_error(error, "the file could not be read again, since ");
    return NULL;
  }

  gsize size = qc_onnx__model__get_packed_size(model);
  guint8 *data = size <= G_MAXINT32 ? g_try_malloc(size) : NULL;
  if (!data) {
    g_set_error(error, QC_ERROR, QC_ERROR_LIMIT,
                "a model of %zu bytes is too large for memory or for an ONNX file", size);
    return NULL;
  }
  return g_bytes_new_take(data, qc_onnx__model__pack(model, data));
}
