#include "graph/qc-interpreter.h"

#include "graph/ops/qc-ops.h"
#include "graph/qc-opaque.h"
#include "graph/qc-passes.h"
#include "graph/qc-subgraph.h"

#include <gio/gio.h>

/* Turns the node's outputs into constants, and lets go of inputs that nothing else needs. */
static gboolean
run_node(const QcGraph *graph, QcNode *node, GError **error)
{
  /* A subgraph's nodes are checked as they run. */
  if (!qc_node_find_subgraph(node) && !qc_node_infer(node, error))
    return FALSE;

  g_autoptr(GPtrArray) results = qc_node_compute(node, error);
  if (!results) {
    qc_node_prefix_error(node, error);
    return FALSE;
  }
  for (guint i = 0; i < node->n_outputs; i++)
    if (node->outputs[i])
      qc_value_set_constant(node->outputs[i], results->pdata[i]);
  for (guint i = 0; i < node->n_inputs; i++) {
    QcValue *input = node->inputs[i];
    if (input && qc_graph_has_one_use(graph, input))
      g_clear_pointer(&input->constant, qc_tensor_unref);
    qc_node_set_input(node, i, NULL);
  }
  return TRUE;
}

GPtrArray *
qc_graph_interpret(const QcGraph *graph, QcTensor *const *inputs, GError **error)
{
  g_autoptr(QcGraph) copy = qc_graph_copy(graph);
  GCancellable *cancellable = g_cancellable_get_current();

  for (guint i = 0; i < copy->values->len; i++)
    qc_value_forget(copy->values->pdata[i]);
  for (guint i = 0; i < copy->inputs->len; i++)
    qc_value_set_constant(copy->inputs->pdata[i], inputs[i]);
  for (guint i = 0; i < copy->nodes->len; i++)
    if (g_cancellable_set_error_if_cancelled(cancellable, error) ||
        !run_node(copy, copy->nodes->pdata[i], error))
      return NULL;

  GPtrArray *outputs = g_ptr_array_new_with_free_func((GDestroyNotify)qc_tensor_unref);
  for (guint i = 0; i < copy->outputs->len; i++)
    g_ptr_array_add(outputs, qc_tensor_ref(((QcValue *)copy->outputs->pdata[i])->constant));
  return outputs;
}

GPtrArray *
qc_graph_evaluate(const QcGraph *graph, QcTensor *const *inputs, GError **error)
{
  if (!qc_graph_check_operators(graph, error))
    return NULL;
  for (guint i = 0; i < graph->inputs->len; i++) {
    const QcValue *input = graph->inputs->pdata[i];
    if (qc_tensor_get_dtype(inputs[i]) != input->dtype) {
      g_set_error(error, QC_ERROR, QC_ERROR_MISMATCH, "input '%s' is %s, and cannot take %s",
                  input->name, qc_dtype_name(input->dtype),
                  qc_dtype_name(qc_tensor_get_dtype(inputs[i])));
      return NULL;
    }
    if (!qc_value_check_takes(input, qc_tensor_shape(inputs[i]), error))
      return NULL;
  }
  return qc_graph_interpret(graph, inputs, error);
}
