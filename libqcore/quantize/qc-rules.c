#include "quantize/qc-rules.h"

#include "graph/qc-builder.h"
#include "qgraph/qc-layer.h"
#include "quantize/qc-scheme.h"

/* Such as the convolution with which YOLOv8 turns probabilities into a box's sides. */
gboolean
qc_rule_expectation_layer(const QcNode *node)
{
  if (!qc_op_has_weights(node->op) || !qc_value_floats(node->inputs[1]))
    return FALSE;

  const QcNode *before = node->inputs[0]->producer;
  while (before && qc_node_is_passive(before))
    before = before->inputs[0]->producer;
  return qc_node_is(before, "Softmax");
}

/* A mask or an objectness map is saturated nearly everywhere. The mean input is that of those
 * places, and would mislead at the few where the result is in doubt. */
gboolean
qc_rule_probability_map(const QcNode *node)
{
  const QcValue *value = node->outputs[0];
  const QcNode *next = NULL;
  QcLayer layer;

  if (!qc_layer_describe(node, &layer) || qc_shape_count(&value->shape) == layer.n_outputs)
    return FALSE;
  while (value && value->consumers->len == 1) {
    next = value->consumers->pdata[0];
    gboolean only_moves = next->op->kind == QC_OP_RESHAPE || next->op->kind == QC_OP_TRANSPOSE;
    value = only_moves ? next->outputs[0] : NULL;
  }
  return qc_node_is(next, "Sigmoid");
}

const QcNamedRule qc_named_rules[] = {
    {"expectation-layer", "a last layer that reads a Softmax stays in float",
     qc_rule_expectation_layer},
    {"probability-map", "a layer that gives a map to a Sigmoid gets no bias correction",
     qc_rule_probability_map},
    {0},
};
