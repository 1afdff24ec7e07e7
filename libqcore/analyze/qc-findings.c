#include "analyze/qc-findings.h"

#include "model/qc-model-private.h"
#include "qgraph/qc-layer.h"
#include "qgraph/qc-quantized-graph.h"

/* For each value, whether a convolution or matrix product depends on it. */
static guint8 *
mark_layer_inputs(const QcGraph *graph)
{
  guint8 *marked = g_new0(guint8, graph->values->len);

  for (guint i = graph->nodes->len; i > 0; i--) {
    const QcNode *node = graph->nodes->pdata[i - 1];
    gboolean leads_to_layer = qc_op_has_weights(node->op);
    for (guint port = 0; port < node->n_outputs; port++)
      leads_to_layer |= node->outputs[port] && marked[node->outputs[port]->id];
    for (guint port = 0; leads_to_layer && port < node->n_inputs; port++)
      if (node->inputs[port])
        marked[node->inputs[port]->id] = TRUE;
  }
  return marked;
}

QcFindings *
qc_findings_new(QcGraph *reference, QcGraph *qdq, GError **error)
{
  QcGraph *quantized = qc_graph_lift(qdq, error);

  if (!quantized)
    return NULL;
  QcFindings *self = g_new0(QcFindings, 1);
  g_autofree guint8 *feeds_layer = mark_layer_inputs(reference);

  self->reference = qc_graph_ref(reference);
  self->qdq = qc_graph_ref(qdq);
  self->quantized = quantized;
  self->integer_nodes = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
  self->platform = g_hash_table_lookup(quantized->metadata, QC_KEY_PLATFORM);
  g_autoptr(QcPlatform) platform = qc_platform_find(self->platform, NULL);
  self->lacks_platform = platform == NULL;
  qc_pairing_init(&self->pairing, reference, quantized);
  self->layers = g_ptr_array_new_with_free_func((GDestroyNotify)qc_layer_error_free);
  for (guint i = 0; i < self->pairing.pairs->len; i++) {
    QcLayerError *layer = qc_layer_error_new(self->pairing.pairs->pdata[i]);
    layer->feeds_layer = feeds_layer[layer->pair->tensor->id];
    g_ptr_array_add(self->layers, layer);
  }
  self->outputs = qc_output_errors_new(reference, TRUE);
  self->ranking = g_ptr_array_new();
  self->notes = g_ptr_array_new_with_free_func(g_free);
  return self;
}

void
qc_findings_free(QcFindings *self)
{
  g_ptr_array_unref(self->notes);
  g_free(self->summary);
  g_ptr_array_unref(self->ranking);
  g_array_unref(self->outputs);
  qc_task_error_clear(&self->task);
  g_ptr_array_unref(self->layers);
  qc_pairing_clear(&self->pairing);
  g_hash_table_unref(self->integer_nodes);
  qc_graph_unref(self->quantized);
  qc_graph_unref(self->qdq);
  qc_graph_unref(self->reference);
  g_free(self->device);
  g_free(self->model_name);
  g_free(self->reference_name);
  g_free(self);
}

const char *
qc_verdict_name(QcVerdict verdict)
{
  return (const char *[]){"close", "noticeable", "severe"}[verdict];
}

QcPlainNumbers
qc_plain_numbers(void)
{
  static locale_t plain;

  if (g_once_init_enter(&plain))
    g_once_init_leave(&plain, newlocale(LC_ALL_MASK, "C", NULL));
  return uselocale(plain);
}
