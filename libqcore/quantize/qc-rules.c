#include "quantize/qc-rules.h"

#include "graph/qc-builder.h"
#include "qgraph/qc-layer.h"
#include "quantize/qc-scheme.h"

/* These bound the search from a layer to the sampling that it steers. */
#define MOST_NODES_TO_POSITIONS 10
#define MOST_READERS 2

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

static gboolean
leads_to_positions(const QcValue *value, int depth)
{
  for (guint i = 0; value && depth > 0 && i < value->consumers->len; i++) {
    const QcNode *reader = value->consumers->pdata[i];
    if ((qc_node_is(reader, "GridSample") && reader->inputs[1] == value) ||
        (qc_node_is(reader, "DeformConv") && reader->inputs[2] == value))
      return TRUE;
    gboolean passes = qc_op_is_pointwise(reader->op) || qc_node_is_passive(reader);
    if (passes && value->consumers->len <= MOST_READERS &&
        leads_to_positions(reader->outputs[0], depth - 1))
      return TRUE;
  }
  return FALSE;
}

/* An error in where a tensor is sampled grows with the steepness of that tensor. */
gboolean
qc_rule_sampling_positions(const QcNode *node)
{
  return qc_op_has_weights(node->op) && qc_value_floats(node->inputs[1]) &&
         leads_to_positions(node->outputs[0], MOST_NODES_TO_POSITIONS);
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
    {"sampling-positions",
     "a layer that says where GridSample or DeformConv samples stays in float",
     qc_rule_sampling_positions},
    {"probability-map", "a layer that gives a map to a Sigmoid gets no bias correction",
     qc_rule_probability_map},
    {0},
};
