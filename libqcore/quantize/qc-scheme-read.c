/* The ports of a model that was loaded quantized. */
#include "qgraph/qc-layer.h"
#include "qgraph/qc-quantized-graph.h"
#include "quantize/qc-scheme.h"

typedef struct {
  QcScheme *scheme;
  const QcGraph *quantized; /* the scheme's graph, with its requantizing Identity nodes */
  QcPlatform *platform;
  GHashTable *params; /* from each quantized port to its QcQuantParams */
} Reader;

/* Ports stand for those nodes: an input's config says how the node's own copy is quantized. */
static QcGraph *
copy_without_requantizing(const QcGraph *quantized, GError **error)
{
  g_autoptr(QcGraph) graph = qc_graph_copy(quantized);

  for (guint i = 0; i < graph->nodes->len; i++) {
    QcNode *node = graph->nodes->pdata[i];
    QcValue *output = node->outputs[0];
    if (output && qc_value_skip_requantize(output) != output && !qc_graph_is_output(graph, output))
      qc_graph_bypass(graph, node);
  }
  return qc_graph_tidy(graph, error) ? g_steal_pointer(&graph) : NULL;
}

static const QcQuantParams *
find_output_params(const Reader *reader, const QcValue *value)
{
  return qc_fusion_find_end(reader->scheme->fusion, value)->quantization;
}

static const QcQuantParams *
find_input_params(const Reader *reader, const QcNode *node, guint index)
{
  const QcValue *own = qc_node_input(node, index);
  const QcValue *output =
      node->outputs[0] ? qc_graph_find_value(reader->quantized, node->outputs[0]->name) : NULL;

  if (!own || !output)
    return NULL;
  const QcValue *read = output->producer->inputs[index];
  return read->quantization ? read->quantization : find_output_params(reader, own);
}

/* A tensor inside a fused node counts as quantized only if the node that it comes from is. */
static gboolean
reads_quantized(const Reader *reader, const QcNode *node)
{
  const QcNodeScheme *ports = &reader->scheme->nodes[node->id];

  for (guint i = 0; i < node->n_inputs; i++) {
    QcPortRole role = ports->inputs[i] ? ports->inputs[i]->role : QC_PORT_ROLE_OTHER;
    if (role != QC_PORT_ROLE_INPUT && role != QC_PORT_ROLE_WEIGHT)
      continue;
    const QcValue *input = node->inputs[i];
    gboolean is_inner = !input->quantization && qc_fusion_find_next(reader->scheme->fusion, input);
    if (!find_input_params(reader, node, i) ||
        (is_inner && !reader->scheme->nodes[input->producer->id].quantized))
      return FALSE;
  }
  return TRUE;
}

static void
place_node(const Reader *reader, const QcNode *node)
{
  const QcScheme *scheme = reader->scheme;
  QcNodeScheme *ports = &scheme->nodes[node->id];
  const QcFusedNode *fused = scheme->fusion->of_node[node->id];

  if (!node->outputs[0] || !qc_scheme_can_quantize(scheme, reader->platform, node) ||
      !reads_quantized(reader, node))
    return;
  ports->quantizes_output = find_output_params(reader, node->outputs[0]) != NULL;
  ports->quantized = ports->quantizes_output || qc_op_has_weights(node->op);
  for (guint i = 0; ports->quantized && i < node->n_inputs; i++) {
    const QcValue *input = node->inputs[i];
    if (input && !input->quantization && qc_fusion_find_next(scheme->fusion, input))
      ports->fused |= fused->clamp == node || fused->layer;
  }
}

/* A file says neither whether a scale is the output's or the next node's input's, nor how narrow
 * the weights' limits were. The platform does. */
static void
configure_port(const Reader *reader, QcPortConfig *port, const QcQuantParams *params)
{
  gboolean is_parameter = port->role == QC_PORT_ROLE_WEIGHT || port->role == QC_PORT_ROLE_BIAS;

  if (!params || port->role == QC_PORT_ROLE_OTHER ||
      (!is_parameter && !reader->scheme->nodes[port->node->id].quantized))
    return;
  qc_platform_configure(reader->platform, port);
  if (!is_parameter && port->state == QC_PORT_STATE_FLOAT)
    return;

  gboolean agrees =
      port->state != QC_PORT_STATE_FLOAT && qc_port_config_validate(port, NULL) &&
      qc_grid_dtype(&port->grid) == params->dtype &&
      (!port->grid.symmetric || port->grid.min >= 0 || qc_quant_params_is_symmetric(params)) &&
      (port->grid.per_channel || params->axis < 0 || port->role == QC_PORT_ROLE_BIAS);
  if (!agrees)
    port->grid = qc_grid_from_params(params);
  port->state = is_parameter ? QC_PORT_STATE_BAKED : QC_PORT_STATE_ACTIVE;
  g_hash_table_insert(reader->params, port, (gpointer)params);
}

static void
configure_node(const Reader *reader, const QcNode *node)
{
  const QcNodeScheme *ports = &reader->scheme->nodes[node->id];

  for (guint i = 0; i < node->n_inputs; i++)
    if (ports->inputs[i])
      configure_port(reader, ports->inputs[i], find_input_params(reader, node, i));
  for (guint i = 0; i < node->n_outputs; i++)
    if (ports->outputs[i])
      configure_port(reader, ports->outputs[i], find_output_params(reader, node->outputs[i]));
}

/* A shared scale is named after the tensor that it was chosen for. */
static QcPortConfig *
find_owner(const Reader *reader, const QcQuantParams *params)
{
  const QcValue *value = qc_graph_find_value(reader->scheme->graph, params->name);
  QcPortConfig *owner = value ? qc_scheme_find_source(reader->scheme, value) : NULL;
  const QcQuantParams *own = owner ? g_hash_table_lookup(reader->params, owner) : NULL;

  return owner && own && owner->state == QC_PORT_STATE_ACTIVE &&
                 g_str_equal(own->name, params->name) && qc_quant_params_equal(own, params)
             ? owner
             : NULL;
}

/* Linking assumes that the ports of one tensor share a scale, which another tool's need not. */
static void
read_scales(const Reader *reader, QcPortConfig *port, const QcQuantParams *params)
{
  if (port->master) {
    if (qc_quant_params_equal(params, g_hash_table_lookup(reader->params, port->master)))
      return;
    port->state = QC_PORT_STATE_ACTIVE;
  }

  QcPortConfig *owner = port->state == QC_PORT_STATE_ACTIVE ? find_owner(reader, params) : NULL;
  if (owner && owner != port)
    qc_port_config_follow(port, owner, QC_PORT_STATE_PASSIVE);
  else
    qc_port_config_take_scales(port, params);
}

QcScheme *
qc_scheme_read(const QcGraph *quantized, QcPlatform *platform, GError **error)
{
  g_autoptr(QcGraph) graph = copy_without_requantizing(quantized, error);

  if (!graph)
    return NULL;
  QcScheme *scheme = qc_scheme_new(graph, qc_platform_get_rules(platform)->name);
  g_autoptr(GHashTable) params = g_hash_table_new(NULL, NULL);
  const Reader reader = {
      .scheme = scheme, .quantized = quantized, .platform = platform, .params = params};

  for (guint i = 0; i < graph->nodes->len; i++) {
    place_node(&reader, graph->nodes->pdata[i]);
    configure_node(&reader, graph->nodes->pdata[i]);
  }
  qc_scheme_link(scheme, qc_platform_get_rules(platform));
  for (guint i = 0; i < scheme->ports->len; i++) {
    QcPortConfig *port = scheme->ports->pdata[i];
    if (port->state != QC_PORT_STATE_FLOAT)
      read_scales(&reader, port, g_hash_table_lookup(params, port));
  }
  return scheme;
}
