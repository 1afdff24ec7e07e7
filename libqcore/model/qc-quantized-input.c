/* A pixel has 256 values, so normalising and quantizing it is one look-up. */
#include "model/qc-quantized-input.h"

#include "graph/qc-edit.h"
#include "graph/qc-passes.h"
#include "image/qc-model-input.h"
#include "model/qc-model-private.h"
#include "runtime/qc-lowering.h"

static guint
count_inputs_among(const QcNode *node, GHashTable *values)
{
  guint count = 0;

  for (guint port = 0; port < node->n_inputs; port++)
    count += g_hash_table_contains(values, node->inputs[port]);
  return count;
}

/* Whether the node's output holds nothing but elements of `pixels`. */
static gboolean
only_moves(const QcNode *node, GHashTable *pixels)
{
  if (node->op->kind == QC_OP_CONCAT)
    return count_inputs_among(node, pixels) == node->n_inputs;
  return node->op->kind == QC_OP_TRANSPOSE || node->op->kind == QC_OP_SLICE;
}

/* The one quantized tensor that the input becomes, at once or after its pixels are rearranged, as
 * by a Transpose or by YOLO's Focus layer; or NULL. */
static const QcValue *
find_quantized_input(const QcGraph *graph)
{
  QcValue *input = graph->inputs->pdata[0];
  const QcValue *found = NULL;
  g_autoptr(GHashTable) pixels = g_hash_table_new(NULL, NULL);

  if (input->quantization)
    return input;
  g_hash_table_add(pixels, input);
  for (guint i = 0; i < graph->nodes->len; i++) {
    const QcNode *node = graph->nodes->pdata[i];

    if (count_inputs_among(node, pixels) == 0)
      continue;
    if (!only_moves(node, pixels) || (found && node->outputs[0]->quantization))
      return NULL;
    if (node->outputs[0]->quantization)
      found = node->outputs[0];
    else
      g_hash_table_add(pixels, node->outputs[0]);
  }
  for (guint i = 0; i < graph->outputs->len; i++)
    if (g_hash_table_contains(pixels, graph->outputs->pdata[i]))
      return NULL;
  return found;
}

QcModel *
qc_model_with_quantized_input(QcModel *model, QcPreprocessor *preprocessor)
{
  g_autoptr(QcGraph) lifted = qc_graph_lift_for_kernels(model->graph, NULL, NULL);
  const QcValue *tensor = lifted ? find_quantized_input(lifted) : NULL;

  if (!tensor)
    return g_object_ref(model);

  const QcQuantParams *params = tensor->quantization;
  g_autoptr(QcGraph) graph = qc_graph_copy(model->graph);
  QcValue *quantized = qc_graph_find_value(graph, params->quantized_name);
  if (qc_graph_is_output(graph, quantized))
    return g_object_ref(model);

  ((QcValue *)graph->inputs->pdata[0])->dtype = params->dtype;
  qc_value_redirect_uses(quantized, quantized->producer->inputs[0]);
  if (!qc_graph_tidy(graph, NULL) || !qc_graph_infer_shapes(graph, NULL) ||
      !qc_preprocessor_quantize(preprocessor, params->dtype, params->scales[0],
                                qc_unsigned_zero_point(params)))
    return g_object_ref(model);

  QcModel *taker = qc_model_derive(model);
  qc_graph_unref(taker->graph);
  taker->graph = g_steal_pointer(&graph);
  return taker;
}
