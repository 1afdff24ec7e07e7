#include "runtime/qc-hoist.h"

#include "qgraph/qc-pattern.h"
#include "qgraph/qc-quantized-graph.h"

static gboolean
only_moves(const QcNode *node)
{
  switch (node->op->kind) {
  case QC_OP_RESHAPE:
  case QC_OP_TRANSPOSE:
  case QC_OP_SLICE:
  case QC_OP_SPLIT:
  case QC_OP_MOVE:
  case QC_OP_CONCAT:
    return TRUE;
  default:
    return FALSE;
  }
}

/* By value id: whether it comes from a product or a norm. Elsewhere the layout in which a
 * convolution wants its input is better made by the quantizing step, where the file has that. */
static guint8 *
find_token_values(const QcGraph *graph)
{
  static const char *const writers[] = {"MatMul",           "Gemm",       "LayerNormalization",
                                        "RMSNormalization", "ReduceMean", NULL};
  guint8 *found = g_new0(guint8, graph->values->len);

  for (guint i = 0; i < graph->nodes->len; i++) {
    const QcNode *node = graph->nodes->pdata[i];
    gboolean passes = only_moves(node) || qc_op_is_pointwise(node->op);
    gboolean has_tokens = g_strv_contains(writers, node->op->name);

    for (guint port = 0; passes && port < node->n_inputs; port++)
      has_tokens |= node->inputs[port] && found[node->inputs[port]->id];
    for (guint port = 0; port < node->n_outputs; port++)
      if (node->outputs[port])
        found[node->outputs[port]->id] = has_tokens;
  }
  return found;
}

/* The parameters with which `reader` could take `value`, or NULL. Only a scale behind a move is
 * passed: any other is part of an activation, or goes into the multipliers of a product. */
static QcQuantParams *
find_wanted(const QcValue *value, const QcNode *reader)
{
  QcQuantParams *params = reader->outputs[0] ? reader->outputs[0]->quantization : NULL;
  float factor;

  if (!params || reader->outputs[0]->dtype != QC_DTYPE_FLOAT32)
    return NULL;
  if (only_moves(value->producer) && qc_node_get_scaled_input(reader, &factor) && factor > 0) {
    g_autoptr(QcQuantParams) scaled = qc_quant_params_new(value->name, params->dtype, 1, -1);
    scaled->scales[0] = params->scales[0] / factor;
    scaled->zero_points[0] = params->zero_points[0];
    return qc_quant_params_suit_kernels(scaled) ? g_steal_pointer(&scaled) : NULL;
  }
  if (!only_moves(reader) && !qc_node_is(reader, "Identity"))
    return NULL;
  for (guint port = 1; port < reader->n_outputs; port++) {
    const QcQuantParams *other = reader->outputs[port] ? reader->outputs[port]->quantization : NULL;
    if (!other || !qc_quant_params_equal(other, params))
      return NULL;
  }
  return qc_quant_params_ref(params);
}

static void
hoist_to(QcValue *value)
{
  g_autoptr(QcQuantParams) agreed = NULL;

  for (guint i = 0; i < value->consumers->len; i++) {
    g_autoptr(QcQuantParams) wanted = find_wanted(value, value->consumers->pdata[i]);
    if (!wanted || (agreed && !qc_quant_params_equal(agreed, wanted)))
      return;
    if (!agreed)
      agreed = g_steal_pointer(&wanted);
  }
  qc_value_set_quantization(value, agreed);
}

void
qc_graph_hoist_quantization(QcGraph *graph, GHashTable *keep)
{
  g_autofree guint8 *has_tokens = find_token_values(graph);

  for (guint i = graph->nodes->len; i-- > 0;) {
    const QcNode *node = graph->nodes->pdata[i];
    for (guint port = 0; port < node->n_outputs; port++) {
      QcValue *value = node->outputs[port];
      if (value && has_tokens[value->id] && value->dtype == QC_DTYPE_FLOAT32 &&
          !value->quantization && !qc_graph_is_output(graph, value) &&
          !(keep && g_hash_table_contains(keep, value->name)))
        hoist_to(value);
    }
  }
}
