/* The messages only point at the graph's names and elements; a pool owns the rest. */
#include "graph/qc-opaque.h"
#include "graph/qc-subgraph.h"
#include "onnx/qc-onnx-private.h"

typedef struct {
  GPtrArray *pool;
  GHashTable *domains; /* of the nodes outside ONNX's own, with a QcOnnx__Opset for each */
  const QcGraph *graph;
  gboolean is_subgraph;
  char **names;      /* by value id */
  GHashTable *taken; /* the names of this graph, of those around it, and of earlier subgraphs */
} Scope;

static QcOnnx__Graph *describe_graph(const Scope *scope);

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

static char *
keep(GPtrArray *pool, char *text)
{
  g_ptr_array_add(pool, text);
  return text;
}

/* ONNX lets no subgraph define a name that is visible from outside it. */
static char *
claim_name(const Scope *scope, char *wanted)
{
  char *name = wanted;

  for (guint number = g_hash_table_size(scope->taken); !g_hash_table_add(scope->taken, name);
       number++)
    name = keep(scope->pool, g_strdup_printf("%s_%u", wanted, number));
  return name;
}

/* In the file, a subgraph reads the values that it captures by their outer names. */
static ProtobufCBinaryData
pack_subgraph(const Scope *outer, const QcNode *node, const QcGraph *graph)
{
  Scope scope = *outer;

  scope.graph = graph;
  scope.is_subgraph = TRUE;
  scope.names = NEW_LIST(scope.pool, graph->values->len);
  for (guint back = 1; back <= graph->n_captured; back++) {
    const QcValue *input = graph->inputs->pdata[graph->inputs->len - back];
    scope.names[input->id] = outer->names[node->inputs[node->n_inputs - back]->id];
  }
  for (guint id = 0; id < graph->values->len; id++)
    if (!scope.names[id])
      scope.names[id] = claim_name(&scope, ((const QcValue *)graph->values->pdata[id])->name);

  const QcOnnx__Graph *message = describe_graph(&scope);
  guint8 *data = allocate(scope.pool, qc_onnx__graph__get_packed_size(message), 1);
  return (ProtobufCBinaryData){qc_onnx__graph__pack(message, data), data};
}

static QcOnnx__Attribute *
describe_attribute(const Scope *scope, const QcNode *node, const QcAttribute *attribute)
{
  GPtrArray *pool = scope->pool;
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
  case QC_ATTRIBUTE_STRINGS:
    message->texts = attribute->data;
    message->n_texts = g_strv_length(attribute->data);
    break;
  case QC_ATTRIBUTE_GRAPH:
    SET(message, graph, pack_subgraph(scope, node, attribute->data));
    break;
  }
  return message;
}

static char **
list_names(const Scope *scope, QcValue *const *values, guint count)
{
  char **names = NEW_LIST(scope->pool, count);

  for (guint i = 0; i < count; i++)
    names[i] = values[i] ? scope->names[values[i]->id] : "";
  return names;
}

/* The table's operators of other domains are named "domain.Type", and are of version 1. */
static void
name_operator(const Scope *scope, QcOnnx__Node *message, const QcOp *op)
{
  const QcOpName *opaque = qc_op_get_opaque_name(op);
  const char *dot = strrchr(op->name, '.');
  QcOpName name = {"", op->name, 1};

  if (opaque)
    name = *opaque;
  else if (dot)
    name = (QcOpName){keep(scope->pool, g_strndup(op->name, dot - op->name)), dot + 1, 1};
  message->op = (char *)name.type;
  if (!*name.domain)
    return;

  QcOnnx__Opset *opset = NEW(scope->pool, opset);
  message->domain = opset->domain = (char *)name.domain;
  SET(opset, version, name.version);
  g_hash_table_insert(scope->domains, opset->domain, opset);
}

static QcOnnx__Node *
describe_node(const Scope *scope, const QcNode *node)
{
  QcOnnx__Node *message = NEW(scope->pool, node);

  message->name = node->name;
  name_operator(scope, message, node->op);
  message->n_inputs = qc_node_is(node, "SequenceEmpty") ? 0 : qc_node_count_own_inputs(node);
  message->inputs = list_names(scope, node->inputs, message->n_inputs);
  message->n_outputs = node->n_outputs;
  message->outputs = list_names(scope, node->outputs, node->n_outputs);
  message->n_attributes = node->attributes->len;
  message->attributes = NEW_LIST(scope->pool, node->attributes->len);
  for (guint i = 0; i < node->attributes->len; i++)
    message->attributes[i] = describe_attribute(scope, node, node->attributes->pdata[i]);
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
describe_ports(const Scope *scope, const GPtrArray *values)
{
  GPtrArray *pool = scope->pool;
  QcOnnx__Port **ports = NEW_LIST(pool, values->len);

  for (guint i = 0; i < values->len; i++) {
    const QcValue *value = values->pdata[i];
    QcOnnx__TensorType *type = NEW(pool, tensor_type);

    SET(type, dtype, value->dtype);
    type->shape = value->shape.rank >= 0 ? describe_shape(pool, value) : NULL;
    ports[i] = NEW(pool, port);
    ports[i]->name = scope->names[value->id];
    /* In a subgraph, this may be a sequence, and runtimes infer the type. */
    if (scope->is_subgraph && value->shape.rank < 0)
      continue;
    ports[i]->type = NEW(pool, type);
    ports[i]->type->tensor = type;
  }
  return ports;
}

static void
add_constants(const Scope *scope, QcOnnx__Graph *message, QcValue *const *values, guint count,
              gboolean *written)
{
  for (guint i = 0; i < count; i++) {
    if (values[i] && values[i]->constant && !written[values[i]->id]) {
      QcOnnx__Tensor *tensor = describe_tensor(scope->pool, values[i]->constant);
      tensor->name = scope->names[values[i]->id];
      message->constants[message->n_constants++] = tensor;
      written[values[i]->id] = TRUE;
    }
  }
}

/* No one could infer what an unknown operator gives. */
static void
add_opaque_types(const Scope *scope, QcOnnx__Graph *message)
{
  g_autoptr(GPtrArray) typed = g_ptr_array_new();

  for (guint id = 0; id < scope->graph->values->len; id++) {
    QcValue *value = scope->graph->values->pdata[id];
    if (value->producer && qc_op_get_opaque_name(value->producer->op) &&
        value->dtype != QC_DTYPE_UNKNOWN && !qc_graph_is_output(scope->graph, value))
      g_ptr_array_add(typed, value);
  }
  message->types = describe_ports(scope, typed);
  message->n_types = typed->len;
}

/* Constants come in order of first use, whatever order the graph made them in. */
static QcOnnx__Graph *
describe_graph(const Scope *scope)
{
  const QcGraph *graph = scope->graph;
  GPtrArray *pool = scope->pool;
  QcOnnx__Graph *message = NEW(pool, graph);
  gboolean *written = allocate(pool, graph->values->len, sizeof *written);

  message->name = graph->name && *graph->name ? graph->name : "graph";
  message->nodes = NEW_LIST(pool, message->n_nodes = graph->nodes->len);
  message->constants = NEW_LIST(pool, graph->values->len);
  for (guint i = 0; i < graph->nodes->len; i++) {
    const QcNode *node = graph->nodes->pdata[i];
    message->nodes[i] = describe_node(scope, node);
    add_constants(scope, message, node->inputs, node->n_inputs, written);
  }
  add_constants(scope, message, (QcValue **)graph->outputs->pdata, graph->outputs->len, written);
  message->inputs = describe_ports(scope, graph->inputs);
  message->n_inputs = graph->inputs->len - graph->n_captured;
  message->outputs = describe_ports(scope, graph->outputs);
  message->n_outputs = graph->outputs->len;
  add_opaque_types(scope, message);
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

/* ONNX's own comes first. */
static void
describe_opsets(const Scope *scope, QcOnnx__Model *model)
{
  g_autoptr(GList) domains =
      g_list_sort(g_hash_table_get_keys(scope->domains), (GCompareFunc)strcmp);
  QcOnnx__Opset *standard = NEW(scope->pool, opset);

  standard->domain = "";
  SET(standard, version, scope->graph->opset);
  model->opsets = NEW_LIST(scope->pool, g_hash_table_size(scope->domains) + 1);
  model->opsets[model->n_opsets++] = standard;
  for (const GList *domain = domains; domain; domain = domain->next)
    model->opsets[model->n_opsets++] = g_hash_table_lookup(scope->domains, domain->data);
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
  g_autoptr(GHashTable) domains = g_hash_table_new(g_str_hash, g_str_equal);
  g_autoptr(GHashTable) taken = g_hash_table_new(g_str_hash, g_str_equal);
  Scope scope = {.pool = pool, .domains = domains, .graph = graph, .taken = taken};

  scope.names = NEW_LIST(pool, graph->values->len);
  for (guint id = 0; id < graph->values->len; id++)
    scope.names[id] = claim_name(&scope, ((const QcValue *)graph->values->pdata[id])->name);
  SET(model, ir_version, ir_version_for(graph->opset));
  model->producer_name = "qcore";
  model->producer_version = QC_VERSION;
  model->graph = describe_graph(&scope);
  describe_opsets(&scope, model);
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
