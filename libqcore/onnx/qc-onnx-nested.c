/* Local functions, which are written out at each call, and subgraphs. */
#include "base/qc-protobuf.h"
#include "graph/qc-subgraph.h"
#include "onnx/qc-onnx-reader.h"

#define MAX_CALL_DEPTH 32
#define MAX_PREFIX_BYTES 200
/* Ports, bytes of names and numbers in attributes, which each call of a function copies. */
#define MAX_NESTED_ITEMS (1 << 27)

static gsize
count_bytes(char *const *names, gsize count)
{
  gsize bytes = count;

  for (gsize i = 0; i < count; i++)
    bytes += strlen(names[i]);
  return bytes;
}

static gsize
count_items(const QcOnnx__Attribute *attribute)
{
  return 1 + strlen(attribute->name) + attribute->n_integers + attribute->n_reals +
         count_bytes(attribute->texts, attribute->n_texts) +
         (attribute->text ? strlen(attribute->text) : 0);
}

/* A few bytes of calls within calls can stand for any number of nodes. */
static gboolean
check_nested_limits(const QcOnnxScope *scope, QcOnnx__Node *const *nodes, gsize count,
                    GError **error)
{
  QcOnnxReader *reader = scope->reader;

  reader->n_nested_nodes += count;
  if (!qc_check_count(reader->n_nested_nodes, QC_MAX_NODES, "nodes in functions and subgraphs",
                      error))
    return FALSE;
  for (gsize i = 0; i < count; i++) {
    const QcOnnx__Node *node = nodes[i];
    if (!qc_onnx_check_node_limits(node, error))
      return FALSE;
    reader->n_nested_items += strlen(node->name) + count_bytes(node->inputs, node->n_inputs) +
                              count_bytes(node->outputs, node->n_outputs);
    for (gsize j = 0; j < node->n_attributes; j++) {
      const QcOnnx__Attribute *attribute = qc_onnx_resolve_attribute(scope, node->attributes[j]);
      reader->n_nested_items += attribute ? count_items(attribute) : 1;
    }
  }
  if (reader->n_nested_items > MAX_NESTED_ITEMS)
    return qc_fail(error, QC_ERROR_LIMIT, "its functions and subgraphs are too large to write out");
  return TRUE;
}

static char *
function_key(const char *domain, const char *name, const char *overload)
{
  return g_strjoin("\n", domain, name, overload, NULL);
}

GHashTable *
qc_onnx_index_functions(const QcOnnx__Model *model)
{
  GHashTable *functions = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

  for (gsize i = 0; i < model->n_functions; i++) {
    QcOnnx__Function *function = model->functions[i];
    g_hash_table_insert(
        functions, function_key(function->domain, function->name, function->overload), function);
  }
  return functions;
}

const QcOnnx__Function *
qc_onnx_find_function(const QcOnnxReader *reader, const QcOnnx__Node *call)
{
  if (g_hash_table_size(reader->functions) == 0)
    return NULL;

  g_autofree char *key = function_key(call->domain, call->op, call->overload);
  return g_hash_table_lookup(reader->functions, key);
}

static const QcOnnx__Attribute *
find_attribute(QcOnnx__Attribute *const *attributes, gsize count, const char *name)
{
  for (gsize i = 0; i < MIN(count, QC_MAX_NODE_ATTRIBUTES); i++)
    if (g_str_equal(attributes[i]->name, name))
      return attributes[i];
  return NULL;
}

const QcOnnx__Attribute *
qc_onnx_resolve_attribute(const QcOnnxScope *scope, const QcOnnx__Attribute *attribute)
{
  if (!attribute || !*attribute->reference)
    return attribute;
  if (!scope->call)
    return NULL;

  const char *name = attribute->reference;
  const QcOnnx__Attribute *given = qc_onnx_resolve_attribute(
      scope->caller, find_attribute(scope->call->attributes, scope->call->n_attributes, name));
  return given ? given
               : find_attribute(scope->function->defaults, scope->function->n_defaults, name);
}

/* The call's name, or else the function's, with a number if an earlier call has it. */
static const char *
choose_prefix(const QcOnnxScope *scope, const QcOnnx__Node *call)
{
  GHashTable *taken = scope->reader->prefixes;
  g_autofree char *stem =
      g_strdup_printf("%.*s%.*s", MAX_PREFIX_BYTES, scope->prefix ? scope->prefix : "",
                      MAX_PREFIX_BYTES, *call->name ? call->name : call->op);
  char *prefix = g_strconcat(stem, "/", NULL);

  for (guint number = g_hash_table_size(taken); g_hash_table_contains(taken, prefix); number++) {
    g_free(prefix);
    prefix = g_strdup_printf("%s_%u/", stem, number);
  }
  g_hash_table_add(taken, prefix);
  return prefix;
}

static gboolean
bind_ports(QcOnnxScope *caller, QcOnnxScope *body, GError **error)
{
  const QcOnnx__Function *function = body->function;
  const QcOnnx__Node *call = body->call;

  if (call->n_inputs > function->n_inputs || call->n_outputs > function->n_outputs ||
      function->n_inputs > QC_MAX_NODE_PORTS)
    return qc_invalid(error, "its ports do not match the function's");
  for (gsize i = 0; i < function->n_inputs; i++) {
    QcValue *value = NULL;
    if (i < call->n_inputs && !qc_onnx_find_value(caller, call->inputs[i], &value, error))
      return FALSE;
    g_hash_table_insert(body->values, function->inputs[i], value);
  }
  for (gsize i = 0; i < call->n_outputs; i++)
    if (*call->outputs[i])
      g_hash_table_insert(body->results, function->outputs[i],
                          g_hash_table_lookup(caller->values, call->outputs[i]));
  return TRUE;
}

/* A function may return one of its inputs, or one value twice. */
static gboolean
copy_remaining_results(const QcOnnxScope *caller, QcOnnxScope *body, GError **error)
{
  for (gsize i = 0; i < body->call->n_outputs; i++) {
    QcValue *output = g_hash_table_lookup(caller->values, body->call->outputs[i]), *result;
    if (!*body->call->outputs[i] || output->producer)
      continue;
    if (!qc_onnx_find_value(body, body->function->outputs[i], &result, error))
      return FALSE;
    QcNode *copy = qc_graph_add_node(body->graph, "Identity", NULL);
    qc_node_set_input(copy, 0, result);
    qc_node_set_output(copy, 0, output);
  }
  return TRUE;
}

gboolean
qc_onnx_read_call(QcOnnxScope *scope, const QcOnnx__Node *call, GError **error)
{
  const QcOnnx__Function *function = qc_onnx_find_function(scope->reader, call);

  if (scope->call_depth == MAX_CALL_DEPTH)
    return qc_fail(error, QC_ERROR_LIMIT, "function '%s' calls itself, or lies over %d calls deep",
                   function->name, MAX_CALL_DEPTH);

  g_auto(QcOnnxScope) body = {
      .reader = scope->reader,
      .graph = scope->graph,
      .graph_depth = scope->graph_depth,
      .call_depth = scope->call_depth + 1,
      .function = function,
      .call = call,
      .caller = scope,
      .prefix = choose_prefix(scope, call),
  };
  qc_onnx_scope_open(&body);
  if (check_nested_limits(&body, function->nodes, function->n_nodes, error) &&
      bind_ports(scope, &body, error) &&
      qc_onnx_read_nodes(&body, function->nodes, function->n_nodes, error) &&
      copy_remaining_results(scope, &body, error))
    return TRUE;
  if (scope->call_depth == 0)
    g_prefix_error(error, "in a call of '%s': ", function->name);
  return FALSE;
}

static const QcOnnx__Graph *
parse_subgraph(QcOnnxReader *reader, const QcOnnx__Attribute *attribute, GError **error)
{
  ProtobufCAllocator allocator = {qc_protobuf_alloc, qc_protobuf_free, &reader->parse_budget};
  QcOnnx__Graph *message = g_hash_table_lookup(reader->subgraphs, attribute);

  if (!message) {
    message = qc_onnx__graph__unpack(&allocator, attribute->graph.len, attribute->graph.data);
    if (!message) {
      g_set_error(error, QC_ERROR, QC_ERROR_INVALID_MODEL, "it is damaged, or too large");
      return NULL;
    }
    g_hash_table_insert(reader->subgraphs, (gpointer)attribute, message);
  }
  reader->n_nested_items += message->n_constants + message->n_inputs + message->n_outputs;
  return qc_onnx_check_limits(message, error) ? message : NULL;
}

/* `captures` receives the inputs that stand for the values which this subgraph uses. */
static QcGraph *
read_subgraph(QcOnnxScope *outer, const QcOnnx__Attribute *attribute, GPtrArray *captured,
              GHashTable *captures, GError **error)
{
  const QcOnnx__Graph *message = parse_subgraph(outer->reader, attribute, error);

  if (!message)
    return NULL;

  g_autofree char *name = g_utf8_make_valid(message->name, -1);
  g_autoptr(QcGraph) graph = qc_graph_new(name, outer->reader->opset);
  g_auto(QcOnnxScope) scope = {
      .reader = outer->reader,
      .graph = graph,
      .graph_depth = outer->graph_depth + 1,
      .call_depth = outer->call_depth,
      .outer = outer,
      .captured = captured,
      .captures = captures,
      .function = outer->function,
      .call = outer->call,
      .caller = outer->caller,
  };
  qc_onnx_scope_open(&scope);
  if (!check_nested_limits(&scope, message->nodes, message->n_nodes, error) ||
      !qc_onnx_read_graph(&scope, message, error))
    return NULL;
  return g_steal_pointer(&graph);
}

/* Every subgraph of a node takes all the captured values, so that each finds them at the end. */
static gboolean
attach_subgraph(QcNode *node, const char *name, QcGraph *graph, const GPtrArray *captured,
                GHashTable *captures, GError **error)
{
  for (guint i = 0; i < captured->len; i++) {
    const QcValue *outer = captured->pdata[i];
    QcValue *input = g_hash_table_lookup(captures, outer);
    g_ptr_array_add(graph->inputs, input ? input : qc_graph_add_value(graph, outer->name));
  }
  graph->n_captured = captured->len;
  qc_node_set_graph(node, name, graph);
  return qc_graph_tidy(graph, error);
}

static gboolean
check_may_nest(const QcOnnxScope *scope, const QcNode *node, const QcOnnx__Attribute *attribute,
               GError **error)
{
  gboolean is_branch =
      g_str_equal(attribute->name, "then_branch") || g_str_equal(attribute->name, "else_branch");
  gboolean is_loop = qc_node_is(node, "Loop") || qc_node_is(node, "Scan");
  gboolean expected =
      is_loop ? g_str_equal(attribute->name, "body") : qc_node_is(node, "If") && is_branch;

  if (!expected || *attribute->reference)
    return qc_unsupported(error, "the graph in attribute '%s' is not supported", attribute->name);
  if (scope->graph_depth == QC_MAX_GRAPH_DEPTH)
    return qc_fail(error, QC_ERROR_LIMIT, "its subgraphs lie over %d deep, the limit",
                   QC_MAX_GRAPH_DEPTH);
  return TRUE;
}

gboolean
qc_onnx_read_subgraphs(QcOnnxScope *scope, QcNode *node, const QcOnnx__Node *message,
                       GError **error)
{
  g_autoptr(GPtrArray) attributes = g_ptr_array_new(), captured = g_ptr_array_new();
  g_autoptr(GPtrArray) graphs = g_ptr_array_new_with_free_func((GDestroyNotify)qc_graph_unref);
  g_autoptr(GPtrArray) captures =
      g_ptr_array_new_with_free_func((GDestroyNotify)g_hash_table_unref);

  for (gsize i = 0; i < message->n_attributes; i++) {
    QcOnnx__Attribute *attribute = message->attributes[i];
    if (attribute->type != QC_ATTRIBUTE_GRAPH)
      continue;
    if (!check_may_nest(scope, node, attribute, error))
      return FALSE;

    GHashTable *inputs = g_hash_table_new(NULL, NULL);
    g_ptr_array_add(captures, inputs);
    QcGraph *graph = read_subgraph(scope, attribute, captured, inputs, error);
    if (!graph) {
      g_prefix_error(error, "in its %s: ", attribute->name);
      return FALSE;
    }
    g_ptr_array_add(attributes, attribute);
    g_ptr_array_add(graphs, graph);
  }
  for (guint i = 0; i < graphs->len; i++) {
    const QcOnnx__Attribute *attribute = attributes->pdata[i];
    if (!attach_subgraph(node, attribute->name, graphs->pdata[i], captured, captures->pdata[i],
                         error))
      return FALSE;
  }

  /* Loop may leave out both of its first inputs, but they keep their places. */
  gsize first = MAX(message->n_inputs, qc_node_is(node, "Loop") ? 2 : 0);
  for (guint i = 0; i < captured->len; i++)
    qc_node_set_input(node, first + i, captured->pdata[i]);
  return TRUE;
}
