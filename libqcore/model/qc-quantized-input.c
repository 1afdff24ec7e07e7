/* A pixel has 256 values, so normalising and quantizing it is one look-up. */
#include "model/qc-quantized-input.h"

#include "graph/qc-edit.h"
#include "graph/qc-passes.h"
#include "image/qc-model-input.h"
#include "model/qc-model-private.h"
#include "runtime/qc-lowering.h"

/* The quantized tensor that the input becomes, at once or after it is transposed; or NULL. */
static const QcValue *
find_quantized_input(const QcGraph *graph)
{
  const QcValue *value = graph->inputs->pdata[0];

  while (!value->quantization && qc_graph_has_one_use(graph, value) &&
         qc_node_is(value->consumers->pdata[0], "Transpose"))
    value = ((QcNode *)value->consumers->pdata[0])->outputs[0];
  return value->quantization ? value : NULL;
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
