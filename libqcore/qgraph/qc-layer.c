#include "qgraph/qc-layer.h"

gboolean
qc_op_has_weights(const QcOp *op)
{
  return op->kind == QC_OP_CONV || op->kind == QC_OP_CONV_TRANSPOSE || op->kind == QC_OP_GEMM ||
         op->kind == QC_OP_MATMUL;
}

int
qc_layer_input_axis(const QcNode *node)
{
  return node->op->kind == QC_OP_MATMUL ? node->inputs[0]->shape.rank - 1 : 1;
}

static gboolean
is_parameter(const QcValue *value)
{
  return value->constant && qc_shape_count(&value->shape) > 0 &&
         (value->dtype == QC_DTYPE_FLOAT32 || value->quantization);
}

static gboolean
has_plain_form(const QcNode *node)
{
  int rank = node->inputs[1]->shape.rank;

  switch (node->op->kind) {
  case QC_OP_GEMM:
    return !qc_node_get_int(node, "transA", 0) && qc_node_get_float(node, "alpha", 1) == 1 &&
           (!qc_node_input(node, 2) || qc_node_get_float(node, "beta", 1) == 1);
  case QC_OP_MATMUL:
    return rank == 2 && node->inputs[0]->shape.rank != 1;
  default:
    return rank >= 3 && rank <= 5;
  }
}

gboolean
qc_layer_describe(const QcNode *node, QcLayer *layer)
{
  QcOpKind kind = node->op->kind;

  if (!qc_op_has_weights(node->op) || !is_parameter(node->inputs[1]) || !has_plain_form(node))
    return FALSE;

  const QcShape *weights = &node->inputs[1]->shape;
  gint64 groups =
      kind == QC_OP_CONV || kind == QC_OP_CONV_TRANSPOSE ? qc_node_get_int(node, "group", 1) : 1;
  gboolean inputs_first =
      kind != QC_OP_CONV && !(kind == QC_OP_GEMM && qc_node_get_int(node, "transB", 0));
  gint64 whole = weights->dims[0], grouped = weights->dims[1] * groups;
  gboolean depthwise = groups > 1 && groups == whole && groups == grouped;

  *layer = (QcLayer){
      .inputs_first = inputs_first,
      .n_outputs = inputs_first ? grouped : whole,
      .n_inputs = inputs_first ? whole : grouped,
      .groups = groups,
      .taps = qc_shape_product(weights, 2, weights->rank),
      .scale_axis = inputs_first && !depthwise,
  };

  const QcValue *bias = qc_node_input(node, 2);
  return !bias ||
         (is_parameter(bias) && qc_shape_count(&bias->shape) == layer->n_outputs &&
          bias->shape.rank > 0 && bias->shape.dims[bias->shape.rank - 1] == layer->n_outputs);
}

double
qc_layer_count_macs(const QcNode *node)
{
  QcLayer layer;

  if (!qc_layer_describe(node, &layer))
    return 0;
  gint64 places = node->op->kind == QC_OP_CONV_TRANSPOSE
                      ? qc_shape_count(&node->inputs[0]->shape) / layer.n_inputs
                      : qc_shape_count(&node->outputs[0]->shape) / layer.n_outputs;
  return (double)places * (double)qc_shape_count(&node->inputs[1]->shape);
}
