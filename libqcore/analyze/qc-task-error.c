#include "analyze/qc-task-error.h"

#include "experiment/qc-task.h"

#include <math.h>

#define N_WORST_SAMPLES 4
#define SHOWN_CLASSES 3
#define SHOWN_OBJECTS 30
#define SHOWN_SCORE 0.25
#define SUPPRESSION_IOU 0.45

static void
clear_answer(QcAnswer *answer)
{
  g_clear_pointer(&answer->results, qc_results_unref);
  g_free(answer->picture);
}

static void
free_sample(gpointer data)
{
  QcWorstSample *sample = data;

  clear_answer(&sample->expected);
  clear_answer(&sample->actual);
  g_free(sample->name);
  g_free(sample);
}

gboolean
qc_task_error_init(QcTaskError *self, QcModel *reference, QcModel *model, GError **error)
{
  QcModel *candidates[] = {model, reference};

  for (gsize i = 0; i < G_N_ELEMENTS(candidates); i++) {
    g_autoptr(QcTensorDecoder) decoder = qc_tensor_decoder_new(candidates[i], NULL, error);
    if (!decoder)
      return FALSE;
    if (qc_tensor_decoder_get_task(decoder) == QC_TASK_NONE)
      continue;
    self->model = g_object_ref(model);
    self->decoder = g_steal_pointer(&decoder);
    self->worst = g_ptr_array_new_with_free_func(free_sample);
    self->evaluator = qc_evaluator_new(self->decoder, NULL, error);
    return self->evaluator != NULL;
  }
  return TRUE;
}

void
qc_task_error_clear(QcTaskError *self)
{
  g_clear_object(&self->model);
  g_clear_object(&self->decoder);
  g_clear_object(&self->evaluator);
  g_clear_pointer(&self->worst, g_ptr_array_unref);
}

static gboolean
decode_answer(const QcTaskError *self, const GPtrArray *inputs, const GPtrArray *outputs,
              QcAnswer *answer, GError **error)
{
  g_autoptr(QcImageMapping) mapping = qc_map_sample(self->model, inputs);
  gboolean detects = qc_tensor_decoder_get_task(self->decoder) == QC_TASK_DETECT;

  answer->results = qc_tensor_decoder_run(self->decoder, (QcTensor **)outputs->pdata, outputs->len,
                                          mapping, detects ? SHOWN_SCORE : 0, SUPPRESSION_IOU,
                                          detects ? SHOWN_OBJECTS : SHOWN_CLASSES, error);
  if (!answer->results)
    return FALSE;
  answer->picture =
      qc_make_thumbnail(inputs->pdata[0], qc_model_get_preprocess(self->model), answer->results);
  return TRUE;
}

gboolean
qc_task_error_add(QcTaskError *self, const char *name, const GPtrArray *inputs,
                  const GPtrArray *expected, const GPtrArray *actual, double noise, GError **error)
{
  g_autoptr(QcEvaluator) alone = qc_evaluator_new(self->decoder, NULL, error);
  guint64 index = qc_evaluator_get_n_samples(self->evaluator);

  if (!alone || !qc_evaluator_compare(alone, self->model, inputs, expected, actual, error) ||
      !qc_evaluator_compare(self->evaluator, self->model, inputs, expected, actual, error))
    return FALSE;

  /* A photo in which the float model finds nothing has no loss at all. */
  double badness = fmax(qc_evaluator_get_loss(alone), 0) + fmin(noise, 1);
  guint place = 0;
  while (place < self->worst->len &&
         ((QcWorstSample *)self->worst->pdata[place])->badness >= badness)
    place++;
  if (place == N_WORST_SAMPLES)
    return TRUE;

  QcWorstSample *sample = g_new0(QcWorstSample, 1);
  sample->index = index;
  sample->name = g_strdup(name);
  sample->value = qc_evaluator_get_value(alone, qc_evaluator_get_comparison(alone));
  sample->badness = badness;
  g_ptr_array_insert(self->worst, (int)place, sample);
  g_ptr_array_set_size(self->worst, (int)MIN(self->worst->len, N_WORST_SAMPLES));
  return decode_answer(self, inputs, expected, &sample->expected, error) &&
         decode_answer(self, inputs, actual, &sample->actual, error);
}
