/* The scheme as a QDQ graph. Tensors keep their names; a rounded one goes on as NAME_dequantized.
 */
#include "graph/qc-edit.h"
#include "graph/qc-passes.h"
#include "quantize/qc-qdq.h"
#include "quantize/qc-scheme.h"

#include <math.h>

#define FIRST_OPSET_WITH_INT16 21

typedef struct {
  const QcScheme *scheme;
  QcGraph *graph;        /* a copy of the scheme's, with the same ids */
  GHashTable *constants; /* a root config to its QcQdqConstants */
  GHashTable *results;   /* an input's config that rounds to the value that it gives */
} Emitter;

static QcQdqConstants
constants_of(Emitter *emitter, QcPortConfig *root)
{
  QcQdqConstants *kept = g_hash_table_lookup(emitter->constants, root);

  if (!kept) {
    QcQdqConstants constants = qc_qdq_add_constants(emitter->graph, root, root->value->name);
    kept = g_memdup2(&constants, sizeof constants);
    g_hash_table_insert(emitter->constants, root, kept);
  }
  return *kept;
}

static QcValue *
round_input(Emitter *emitter, QcPortConfig *port, QcValue *real)
{
  QcPortConfig *root = qc_port_config_root(port);
  QcQdqConstants constants = constants_of(emitter, root);
  QcValue *codes = qc_qdq_quantize(emitter->graph, root, constants, real,
                                   (QcRange){-INFINITY, INFINITY}, port->value->name);
  QcValue *result = qc_qdq_dequantize(emitter->graph, root, constants, codes, port->value->name);

  g_hash_table_insert(emitter->results, port, result);
  return result;
}

/* Layers that share weights each get their own: ONNX Runtime's exact mode for AVX2 cannot load a
 * file in which they do not. */
static QcValue *
emit_parameter(Emitter *emitter, QcPortConfig *port)
{
  g_autofree char *stem =
      port->value ? g_strdup(port->value->name) : g_strconcat(port->node->name, "_bias", NULL);

  if (port->state == QC_PORT_STATE_FLOAT)
    return qc_graph_derive_constant(emitter->graph, stem, "corrected", port->baked);

  QcValue *codes = qc_graph_derive_constant(emitter->graph, stem, "quantized", port->baked);
  return qc_qdq_dequantize(emitter->graph, port, qc_qdq_add_constants(emitter->graph, port, stem),
                           codes, stem);
}

/* `given` is what the node reads so far. */
static QcValue *
emit_input(Emitter *emitter, QcPortConfig *port, QcValue *given)
{
  if (port->baked)
    return emit_parameter(emitter, port);
  if (qc_port_config_rounds(port))
    return round_input(emitter, port, given);
  if (port->master && port->master->role == QC_PORT_ROLE_INPUT)
    return g_hash_table_lookup(emitter->results, port->master);
  return given;
}

/* A fused clamp goes where saturation does the same, since runtimes then fuse the most. */
static QcRange
absorb_clamp(Emitter *emitter, QcPortConfig *port, QcNode *node)
{
  const QcPortConfig *root = qc_port_config_root(port);
  QcRange bounds = {-INFINITY, INFINITY};

  if (node->op->kind != QC_OP_CLAMP || !qc_node_get_clamp(node, &bounds.min, &bounds.max))
    return (QcRange){-INFINITY, INFINITY};

  QcRange reach = qc_port_config_get_reach(root);
  if (!emitter->scheme->nodes[node->id].fused ||
      !emitter->scheme->units.is_fusable_clamp[node->id] || root->axis >= 0 ||
      reach.min < bounds.min || reach.max > bounds.max)
    return bounds;

  QcValue *clamped = node->outputs[0];
  QcNode *producer = node->inputs[0]->producer;
  qc_node_detach(node);
  qc_node_set_output(producer, 0, clamped);
  return (QcRange){-INFINITY, INFINITY};
}

static void
emit_output(Emitter *emitter, QcPortConfig *port, QcNode *node)
{
  QcGraph *graph = emitter->graph;
  QcValue *value = graph->values->pdata[port->value->id];
  QcRange bounds = absorb_clamp(emitter, port, node);
  QcPortConfig *root = qc_port_config_root(port);
  QcValue *result = qc_qdq_insert(graph, root, constants_of(emitter, root), value, bounds);

  if (!qc_graph_is_output(graph, value))
    return;

  /* The graph's output keeps its name and description, so the two values change places. */
  QcValue *unrounded = qc_graph_derive_value(graph, value->name, "unrounded");
  QcNode *producer = value->producer;
  for (guint index = 0; index < producer->n_outputs; index++)
    if (producer->outputs[index] == value)
      qc_node_set_output(producer, index, unrounded);
  qc_value_redirect_uses(value, unrounded);
  qc_value_redirect_uses(result, value);
  qc_node_set_output(result->producer, 0, value);
}

static void
emit_node(Emitter *emitter, QcNode *node, const QcNodeScheme *scheme)
{
  for (guint i = 0; i < scheme->n_inputs; i++) {
    QcValue *given = qc_node_input(node, i);
    QcValue *input = scheme->inputs[i] ? emit_input(emitter, scheme->inputs[i], given) : given;
    if (input != given)
      qc_node_set_input(node, i, input);
  }
  for (guint i = 0; i < node->n_outputs; i++)
    if (qc_port_config_rounds(scheme->outputs[i]))
      emit_output(emitter, scheme->outputs[i], node);
}

static gboolean
needs_16_bits(const QcScheme *self)
{
  for (guint i = 0; i < self->ports->len; i++) {
    const QcPortConfig *port = self->ports->pdata[i];
    if (port->n_scales > 0 && port->role != QC_PORT_ROLE_BIAS && port->grid.bits > 8)
      return TRUE;
  }
  return FALSE;
}

QcGraph *
qc_scheme_emit(const QcScheme *self, GError **error)
{
  g_autoptr(QcGraph) graph = qc_graph_copy(self->graph);
  g_autoptr(GHashTable) constants = g_hash_table_new_full(NULL, NULL, NULL, g_free);
  g_autoptr(GHashTable) results = g_hash_table_new(NULL, NULL);
  Emitter emitter = {self, graph, constants, results};

  for (guint i = 0; i < self->graph->nodes->len; i++)
    emit_node(&emitter, graph->nodes->pdata[i], &self->nodes[i]);
  if (!qc_graph_tidy(graph, error) ||
      !qc_graph_upgrade(graph, needs_16_bits(self) ? FIRST_OPSET_WITH_INT16 : graph->opset, error))
    return NULL;
  qc_graph_infer_layouts(graph);
  return g_steal_pointer(&graph);
}
