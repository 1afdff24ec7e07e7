#include "analyze/qc-findings.h"

QcFindings *
qc_findings_new(QcGraph *reference, QcGraph *quantized)
{
  QcFindings *self = g_new0(QcFindings, 1);

  self->reference = qc_graph_ref(reference);
  self->quantized = qc_graph_ref(quantized);
  qc_pairing_init(&self->pairing, reference, quantized);
  self->layers = g_ptr_array_new_with_free_func((GDestroyNotify)qc_layer_error_free);
  for (guint i = 0; i < self->pairing.pairs->len; i++)
    g_ptr_array_add(self->layers, qc_layer_error_new(self->pairing.pairs->pdata[i]));
  self->outputs = qc_output_errors_new(reference);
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
  g_ptr_array_unref(self->layers);
  qc_pairing_clear(&self->pairing);
  qc_graph_unref(self->quantized);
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
