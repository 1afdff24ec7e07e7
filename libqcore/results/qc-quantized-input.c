/* A pixel has 256 values, so normalising and quantizing it is one look-up. */
#include "graph/qc-edit.h"
#include "graph/qc-passes.h"
#include "image/qc-preprocessor-private.h"
#include "model/qc-model-private.h"
#include "results/qc-results-private.h"
#include "runtime/qc-lowering.h"

/* The node that quantizes the input, at once or after transposing it. */
static QcNode *
find_quantizer(const QcGraph *graph)
{
  const QcValue *value = graph->inputs->pdata[0];

  while (qc_graph_has_one_use(graph, value)) {
    QcNode *node = value->consumers->pdata[0];

    if (!qc_node_is(node, "Transpose"))
      return node->op->kind == QC_OP_QUANTIZE && !qc_graph_is_output(graph, node->outputs[0])
                 ? node
                 : NULL;
    value = node->outputs[0];
  }
  return NULL;
}

QcModel *
qc_model_take_codes_from(QcModel *model, QcPreprocessor *preprocessor)
{
  g_autoptr(QcGraph) graph = qc_graph_copy(model->graph);
  QcNode *quantizer = find_quantizer(graph);
  QcAffine affine;

  if (!quantizer || !qc_node_get_affine(quantizer, &affine))
    return g_object_ref(model);

  QcDType dtype = quantizer->outputs[0]->dtype;
  ((QcValue *)graph->inputs->pdata[0])->dtype = dtype;
  qc_value_redirect_uses(quantizer->outputs[0], quantizer->inputs[0]);
  if (!qc_graph_tidy(graph, NULL) || !qc_graph_infer_shapes(graph, NULL) ||
      !qc_preprocessor_quantize(preprocessor, dtype, affine.scale, affine.zero_point))
    return g_object_ref(model);

  QcModel *taker = qc_model_derive(model);
  qc_graph_unref(taker->graph);
  taker->graph = g_steal_pointer(&graph);
  return taker;
}
