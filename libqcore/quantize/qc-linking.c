/* Asks the platform for each port's config, then sees to it that each tensor is quantized once. */
#include "base/qc-python.h"
#include "graph/qc-builder.h"
#include "quantize/qc-given.h"

static gboolean
is_quantized(const QcScheme *self, const QcPortConfig *port)
{
  const QcNodeScheme *node = &self->nodes[port->node->id];

  for (guint i = 0; node->attention_inputs && i < node->n_inputs; i++)
    if (node->inputs[i] == port)
      return (node->attention_inputs & 1U << i) != 0;
  return node->quantized && port->role != QC_PORT_ROLE_OTHER &&
         (port->role != QC_PORT_ROLE_OUTPUT || node->quantizes_output);
}

/* With a zero point in the middle, the queries are signed bytes that need no correction. */
static gboolean
has_own_queries(const QcScheme *self, const QcPortConfig *port)
{
  const QcNodeScheme *node = &self->nodes[port->node->id];

  return node->attention_inputs && node->inputs[0] == port &&
         !(port->value->producer && self->nodes[port->value->producer->id].quantizes_output);
}

gboolean
qc_scheme_configure(QcScheme *self, const QcRecipe *recipe, GError **error)
{
  for (guint i = 0; i < self->ports->len; i++) {
    QcPortConfig *port = self->ports->pdata[i];
    if (!is_quantized(self, port))
      continue;
    gconstpointer before = qc_python_begin_call(recipe->platform);
    qc_platform_configure(recipe->platform, port);
    if (!qc_python_end_call(recipe->platform, before, error) ||
        !qc_port_config_validate(port, error)) {
      g_prefix_error(error, "platform %s, at node '%s': ", self->platform_name, port->node->name);
      return FALSE;
    }
    port->grid.symmetric |= has_own_queries(self, port);
    if (port->state == QC_PORT_STATE_ACTIVE && qc_recipe_find_given(recipe, port))
      port->grid = qc_grid_from_params(qc_recipe_find_given(recipe, port));
  }
  return TRUE;
}

static void
overlap(QcPortConfig *port, QcPortConfig *master)
{
  if (master->state == QC_PORT_STATE_FLOAT)
    port->state = QC_PORT_STATE_FLOAT;
  else
    qc_port_config_follow(port, master, QC_PORT_STATE_OVERLAPPED);
}

/* The output of the chain or fused node that `port` lies inside, or NULL. */
static QcPortConfig *
find_enclosing_output(const QcScheme *self, const QcPortConfig *port)
{
  const QcChain *chain = qc_fusion_get_chain(self->fusion, port->value->producer);
  const QcNode *next = qc_fusion_find_next(self->fusion, port->value);
  gboolean inside_chain = chain && port->value != chain->result;

  if (!next || !(inside_chain || self->nodes[next->id].fused))
    return NULL;
  return qc_scheme_find_source(self, qc_fusion_get_result(self->fusion, next));
}

/* A port that quantizes the same tensor in the same way, and comes earlier. */
static QcPortConfig *
find_equivalent(const QcScheme *self, const QcPortConfig *port, GPtrArray *quantizing_inputs)
{
  QcPortConfig *source = qc_scheme_find_source(self, port->value);

  if (qc_port_config_quantizes(source) && qc_grid_equal(&source->grid, &port->grid))
    return source;
  for (guint i = 0; i < quantizing_inputs->len; i++) {
    QcPortConfig *other = quantizing_inputs->pdata[i];
    if (other->value == port->value && qc_grid_equal(&other->grid, &port->grid))
      return other;
  }
  return NULL;
}

/* An average of the whole image is another operator there, which takes any scale. */
static gboolean
keeps_scale(const QcPlatformRules *rules, const QcNode *node)
{
  const QcShape *shape = &node->outputs[0]->shape;
  gboolean is_local = FALSE;

  for (int axis = 2; qc_node_is(node, "AveragePool") && axis < shape->rank; axis++)
    is_local |= shape->dims[axis] != 1;
  return qc_node_is_passive(node) || (rules->fixed_scales && is_local);
}

static void
link_port(QcScheme *self, const QcPlatformRules *rules, QcPortConfig *port,
          GPtrArray *quantizing_inputs)
{
  QcPortConfig *master = find_enclosing_output(self, port);

  if (master) {
    overlap(port, master);
  } else if (port->role == QC_PORT_ROLE_INPUT) {
    master = find_equivalent(self, port, quantizing_inputs);
    if (master)
      overlap(port, master);
    else
      g_ptr_array_add(quantizing_inputs, port);
  } else if (keeps_scale(rules, port->node)) {
    master = self->nodes[port->node->id].inputs[0];
    const QcQuantParams *own = port->value->quantization, *given = master->value->quantization;
    gboolean has_other_scale = own && !(given && qc_quant_params_equal(own, given));
    if (master->state != QC_PORT_STATE_FLOAT && !port->grid.per_channel && !has_other_scale &&
        qc_grid_equal(&master->grid, &port->grid))
      qc_port_config_follow(port, qc_port_config_root(master), QC_PORT_STATE_PASSIVE);
  }
}

void
qc_scheme_link(QcScheme *self, const QcPlatformRules *rules)
{
  g_autoptr(GPtrArray) quantizing_inputs = g_ptr_array_new();

  for (guint i = 0; i < self->ports->len; i++) {
    QcPortConfig *port = self->ports->pdata[i];
    if (port->state == QC_PORT_STATE_ACTIVE &&
        (port->role == QC_PORT_ROLE_INPUT || port->role == QC_PORT_ROLE_OUTPUT))
      link_port(self, rules, port, quantizing_inputs);
  }
}
