#include "quantize/qc-scheme.h"

#include "qgraph/qc-layer.h"

gboolean
qc_node_is_passive(const QcNode *node)
{
  switch (node->op->kind) {
  case QC_OP_MAX_POOL:
  case QC_OP_RESIZE:
  case QC_OP_RESHAPE:
  case QC_OP_TRANSPOSE:
  case QC_OP_SLICE:
  case QC_OP_SPLIT:
  case QC_OP_MOVE:
    return TRUE;
  default:
    return FALSE;
  }
}

static QcPortRole
role_of_input(const QcNode *node, guint index, gboolean is_layer)
{
  const QcValue *value = qc_node_input(node, index);

  if (is_layer && index > 0)
    return index == 1 ? QC_PORT_ROLE_WEIGHT : QC_PORT_ROLE_BIAS;
  if (value->constant || value->dtype != QC_DTYPE_FLOAT32 ||
      (index > 0 && qc_node_is_passive(node)))
    return QC_PORT_ROLE_OTHER;
  return QC_PORT_ROLE_INPUT;
}

static QcPortConfig *
add_port(QcScheme *self, const QcNode *node, const QcValue *value, QcPortRole role)
{
  QcPortConfig *port = qc_port_config_new(self->graph, node, value, role);

  g_ptr_array_add(self->ports, port);
  return port;
}

static void
add_ports(QcScheme *self, const QcNode *node)
{
  QcNodeScheme *scheme = &self->nodes[node->id];
  QcLayer layer;
  gboolean is_layer = qc_layer_describe(node, &layer);
  gboolean takes_bias = is_layer && node->op->kind != QC_OP_MATMUL;

  scheme->n_inputs = takes_bias ? 3 : node->n_inputs;
  scheme->inputs = g_new0(QcPortConfig *, scheme->n_inputs);
  scheme->outputs = g_new0(QcPortConfig *, node->n_outputs);
  for (guint i = 0; i < scheme->n_inputs; i++)
    if (takes_bias || node->inputs[i])
      scheme->inputs[i] =
          add_port(self, node, qc_node_input(node, i), role_of_input(node, i, is_layer));
  for (guint i = 0; i < node->n_outputs; i++) {
    const QcValue *value = node->outputs[i];
    if (value)
      scheme->outputs[i] =
          add_port(self, node, value,
                   value->dtype == QC_DTYPE_FLOAT32 ? QC_PORT_ROLE_OUTPUT : QC_PORT_ROLE_OTHER);
  }
}

QcScheme *
qc_scheme_new(QcGraph *graph, const char *platform_name)
{
  QcScheme *self = g_atomic_rc_box_new0(QcScheme);

  self->graph = qc_graph_ref(graph);
  self->nodes = g_new0(QcNodeScheme, graph->nodes->len);
  self->ports = g_ptr_array_new_with_free_func(g_object_unref);
  self->warnings = g_ptr_array_new_null_terminated(1, g_free, TRUE);
  self->platform_name = g_strdup(platform_name);
  self->fusion = qc_fusion_new(graph, NULL);
  for (guint i = 0; i < graph->nodes->len; i++)
    add_ports(self, graph->nodes->pdata[i]);
  return self;
}

QcScheme *
qc_scheme_ref(QcScheme *self)
{
  return g_atomic_rc_box_acquire(self);
}

static void
clear_scheme(gpointer data)
{
  QcScheme *self = data;

  for (guint i = 0; i < self->graph->nodes->len; i++) {
    g_free(self->nodes[i].inputs);
    g_free(self->nodes[i].outputs);
    g_clear_pointer(&self->nodes[i].corrected_addend, qc_tensor_unref);
  }
  g_free(self->nodes);
  g_free(self->platform_name);
  g_ptr_array_unref(self->ports);
  g_ptr_array_unref(self->warnings);
  qc_fusion_free(self->fusion);
  qc_graph_unref(self->graph);
}

void
qc_scheme_unref(QcScheme *self)
{
  g_atomic_rc_box_release_full(self, clear_scheme);
}

void
qc_scheme_warn(QcScheme *self, const char *format, ...)
{
  va_list arguments;

  va_start(arguments, format);
  g_ptr_array_add(self->warnings, g_strdup_vprintf(format, arguments));
  va_end(arguments);
}

QcPortConfig *
qc_scheme_find_source(const QcScheme *self, const QcValue *value)
{
  for (guint i = 0; value->producer && i < value->producer->n_outputs; i++)
    if (value->producer->outputs[i] == value)
      return self->nodes[value->producer->id].outputs[i];
  return NULL;
}

const QcRange *
qc_recipe_find_equalized_range(const QcRecipe *recipe, const QcValue *value)
{
  return recipe->equalized_ranges ? g_hash_table_lookup(recipe->equalized_ranges, value->name)
                                  : NULL;
}

const QcNode *
qc_recipe_find_sized(const QcRecipe *recipe, const QcNode *node)
{
  const QcValue *value = recipe->sized && node->outputs[0]
                             ? qc_graph_find_value(recipe->sized, node->outputs[0]->name)
                             : NULL;

  return value && value->producer && value->producer->op == node->op ? value->producer : NULL;
}
