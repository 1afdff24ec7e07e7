#include "qgraph/qc-pattern.h"

#include <math.h>

static gboolean
has_node(const QcPattern *self, const QcNode *node)
{
  for (guint i = 0; i < self->n_nodes; i++)
    if (self->nodes[i] == node)
      return TRUE;
  return FALSE;
}

const QcNode *
qc_pattern_take(QcPattern *self, const QcValue *value, const char *op)
{
  const QcNode *node = value->producer;

  if (!qc_node_is(node, op) || self->n_nodes == QC_PATTERN_MAX_NODES)
    return NULL;
  if (!has_node(self, node))
    self->nodes[self->n_nodes++] = node;
  return node;
}

gboolean
qc_pattern_is_closed(const QcPattern *self, const QcGraph *graph)
{
  for (guint i = 1; i < self->n_nodes; i++) {
    const QcValue *value = self->nodes[i]->outputs[0];
    if (value->quantization || qc_graph_is_output(graph, value))
      return FALSE;
    for (guint use = 0; use < value->consumers->len; use++) {
      const QcNode *reader = value->consumers->pdata[use];
      if (!has_node(self, reader) && !qc_node_is(reader, "Shape"))
        return FALSE;
    }
  }
  return TRUE;
}

gboolean
qc_value_get_scalar(const QcValue *value, float *number)
{
  const float *numbers = qc_value_floats(value);

  if (!numbers || qc_shape_count(&value->shape) != 1)
    return FALSE;
  *number = *numbers;
  return TRUE;
}

QcValue *
qc_node_get_scaled_input(const QcNode *node, float *factor)
{
  gboolean divides = qc_node_is(node, "Div");

  if (!divides && !qc_node_is(node, "Mul"))
    return NULL;
  guint port = !divides && node->inputs[0]->constant ? 1 : 0;
  QcValue *input = node->inputs[port];
  if (!qc_value_get_scalar(node->inputs[1 - port], factor) ||
      input->shape.rank != node->outputs[0]->shape.rank)
    return NULL;
  *factor = divides ? 1 / *factor : *factor;
  return isnormal(*factor) ? input : NULL;
}
