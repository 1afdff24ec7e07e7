#include "base/qc-limits.h"
#include "onnx/qc-onnx-private.h"

/* Quantizing adds up to eight QuantizeLinear and DequantizeLinear nodes around a layer, so those
 * have a limit of their own. */
#define MAX_CONVERSIONS (8 * (gsize)QC_MAX_NODES)

static gsize
count_conversions(const QcOnnx__Graph *graph)
{
  gsize count = 0;

  for (gsize i = 0; i < graph->n_nodes; i++)
    count += g_str_equal(graph->nodes[i]->op, "QuantizeLinear") ||
             g_str_equal(graph->nodes[i]->op, "DequantizeLinear");
  return count;
}

/* A double cannot overflow. Sizes that make no sense are refused when the tensor is read. */
static double
count_bytes(const QcOnnx__Tensor *tensor)
{
  double bytes = tensor ? (double)qc_dtype_size(tensor->dtype) : 0;

  for (gsize axis = 0; tensor && axis < MIN(tensor->n_dims, QC_MAX_RANK); axis++)
    bytes *= (double)MAX(tensor->dims[axis], 0);
  return bytes;
}

gboolean
qc_onnx_check_node_limits(const QcOnnx__Node *node, GError **error)
{
  if (qc_check_count(node->n_inputs, QC_MAX_NODE_PORTS, "inputs", error) &&
      qc_check_count(node->n_outputs, QC_MAX_NODE_PORTS, "outputs", error) &&
      qc_check_count(node->n_attributes, QC_MAX_NODE_ATTRIBUTES, "attributes", error))
    return TRUE;
  g_prefix_error(error, "node '%s' (%s): ", node->name, node->op);
  return FALSE;
}

gboolean
qc_onnx_check_limits(const QcOnnx__Graph *graph, GError **error)
{
  /* Older files list their weights as inputs too. */
  gsize n_inputs = graph->n_inputs - MIN(graph->n_inputs, graph->n_constants);
  gsize n_conversions = count_conversions(graph);
  double bytes = 0;

  if (!qc_check_count(graph->n_nodes - n_conversions, QC_MAX_NODES, "nodes", error) ||
      !qc_check_count(n_conversions, MAX_CONVERSIONS, "Q/DQ nodes", error) ||
      !qc_check_count(n_inputs, QC_MAX_MODEL_PORTS, "inputs", error) ||
      !qc_check_count(graph->n_outputs, QC_MAX_MODEL_PORTS, "outputs", error))
    return FALSE;
  for (gsize i = 0; i < graph->n_nodes; i++) {
    if (!qc_onnx_check_node_limits(graph->nodes[i], error))
      return FALSE;
    for (gsize j = 0; j < graph->nodes[i]->n_attributes; j++)
      bytes += count_bytes(graph->nodes[i]->attributes[j]->tensor);
  }
  for (gsize i = 0; i < graph->n_constants; i++)
    bytes += count_bytes(graph->constants[i]);
  if (bytes <= QC_MAX_WEIGHT_BYTES)
    return TRUE;
  return qc_fail(error, QC_ERROR_LIMIT, "its weights are over the limit of %d GiB",
                 (int)(QC_MAX_WEIGHT_BYTES / QC_GIB));
}
