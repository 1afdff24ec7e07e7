#include "graph/qc-subgraph.h"

#include "graph/ops/qc-ops.h"
#include "graph/qc-passes.h"

const QcGraph *
qc_node_find_subgraph(const QcNode *node)
{
  for (guint i = 0; i < node->attributes->len; i++) {
    const QcAttribute *attribute = node->attributes->pdata[i];
    if (attribute->type == QC_ATTRIBUTE_GRAPH)
      return attribute->data;
  }
  return NULL;
}

guint
qc_node_count_own_inputs(const QcNode *node)
{
  const QcGraph *subgraph = qc_node_find_subgraph(node);

  return node->n_inputs - (subgraph ? subgraph->n_captured : 0);
}

QcGraph *
qc_node_open_subgraph(const QcNode *node, const char *name)
{
  QcGraph *copy = qc_graph_copy(qc_node_get_graph(node, name));

  for (guint back = 1; back <= copy->n_captured; back++) {
    const QcValue *outer = node->inputs[node->n_inputs - back];
    QcValue *inner = copy->inputs->pdata[copy->inputs->len - back];
    QcTensor *elements = qc_value_elements(outer);

    inner->dtype = outer->dtype;
    inner->shape = outer->shape;
    qc_value_forget(inner);
    inner->known = elements ? qc_tensor_ref(elements) : NULL;
  }
  return copy;
}

static void
restore_shapes(const GPtrArray *ports, const GPtrArray *declared)
{
  for (guint i = 0; i < ports->len; i++) {
    QcValue *port = ports->pdata[i];
    if (!port->constant) {
      port->shape = ((const QcValue *)declared->pdata[i])->shape;
      qc_value_forget(port);
    }
  }
}

static void
forget_captured_shapes(const QcGraph *subgraph)
{
  for (guint back = 1; back <= subgraph->n_captured; back++) {
    QcValue *input = subgraph->inputs->pdata[subgraph->inputs->len - back];
    input->shape.rank = QC_DYNAMIC;
    qc_value_forget(input);
  }
}

gboolean
qc_node_upgrade_subgraph(QcNode *node, const char *name, QcGraph *copy, int opset, GError **error)
{
  const QcGraph *original = qc_node_get_graph(node, name);
  g_autoptr(QcGraph) upgraded = qc_graph_copy(copy);

  /* A branch that is never taken need not fit the shapes around it. */
  if (!qc_graph_upgrade(upgraded, opset, NULL)) {
    qc_graph_unref(upgraded);
    upgraded = qc_graph_ref(copy);
    forget_captured_shapes(upgraded);
    if (!qc_graph_upgrade(upgraded, opset, error)) {
      g_prefix_error(error, "in its %s: ", name);
      return FALSE;
    }
  }
  restore_shapes(upgraded->inputs, original->inputs);
  restore_shapes(upgraded->outputs, original->outputs);
  qc_node_set_graph(node, name, upgraded);
  return TRUE;
}

/* `values` maps the subgraph's ids to the values of `graph`, which are added as they are met. */
static QcValue *
adopt_value(QcGraph *graph, QcValue **values, const QcValue *value)
{
  if (!value)
    return NULL;
  if (!values[value->id]) {
    values[value->id] = qc_graph_add_value(graph, value->name);
    if (value->constant)
      qc_value_set_constant(values[value->id], value->constant);
  }
  return values[value->id];
}

void
qc_graph_inline(QcGraph *graph, QcNode *node, const QcGraph *subgraph)
{
  g_autofree QcValue **values = g_new0(QcValue *, subgraph->values->len);

  for (guint i = 0; i < subgraph->inputs->len; i++) {
    const QcValue *input = subgraph->inputs->pdata[i];
    values[input->id] = node->inputs[qc_node_count_own_inputs(node) + i];
  }
  for (guint i = 0; i < subgraph->nodes->len; i++) {
    const QcNode *source = subgraph->nodes->pdata[i];
    QcNode *copy = qc_graph_add_op_node(graph, source->op, source->name);

    qc_node_copy_attributes(copy, source);
    for (guint port = 0; port < source->n_inputs; port++)
      qc_node_set_input(copy, port, adopt_value(graph, values, source->inputs[port]));
    for (guint port = 0; port < source->n_outputs; port++)
      qc_node_set_output(copy, port, adopt_value(graph, values, source->outputs[port]));
  }
  for (guint i = 0; i < node->n_outputs; i++) {
    if (!node->outputs[i])
      continue;
    QcNode *identity = qc_graph_add_node(graph, "Identity", node->name);
    qc_node_set_input(identity, 0, adopt_value(graph, values, subgraph->outputs->pdata[i]));
    qc_node_set_output(identity, 0, node->outputs[i]);
  }
  qc_node_detach(node);
}
