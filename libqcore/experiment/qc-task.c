#include "experiment/qc-task.h"

QcImageMapping *
qc_map_sample(QcModel *model, const GPtrArray *inputs)
{
  return qc_image_mapping_new_for_tensor(qc_model_get_input(model, 0), inputs->pdata[0]);
}

gboolean
qc_evaluator_compare(QcEvaluator *evaluator, QcModel *model, const GPtrArray *inputs,
                     const GPtrArray *expected, const GPtrArray *actual, GError **error)
{
  g_autoptr(QcImageMapping) mapping = qc_map_sample(model, inputs);

  return qc_evaluator_add(evaluator, (QcTensor **)actual->pdata, actual->len,
                          (QcTensor **)expected->pdata, expected->len, mapping, NULL, error);
}

static void
keep_outputs(guint sample, GPtrArray *outputs, gpointer kept)
{
  ((GPtrArray **)kept)[sample] = g_ptr_array_ref(outputs);
}

QcEvaluator *
qc_experiment_evaluate(const QcExperiment *self, QcModel *model, QcTensorDecoder *decoder,
                       QcGraph *graph, QcSampleRange samples, GError **error)
{
  g_autofree GPtrArray **kept = g_new0(GPtrArray *, samples.end);
  g_autoptr(QcEvaluator) evaluator = qc_evaluator_new(decoder, NULL, error);
  gboolean ok = evaluator && qc_experiment_visit(self, graph, samples, keep_outputs, kept, error);

  for (guint sample = samples.first; sample < samples.end; sample++) {
    g_autoptr(GPtrArray) actual = kept[sample];
    if (ok && g_cancellable_set_error_if_cancelled(g_cancellable_get_current(), error))
      ok = FALSE;
    if (ok)
      ok = qc_evaluator_compare(evaluator, model, self->inputs->pdata[sample],
                                self->expected->pdata[sample], actual, error);
  }
  return ok ? g_steal_pointer(&evaluator) : NULL;
}
