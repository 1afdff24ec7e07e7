#include "common/qc-inference.h"

#include "common/qc-analytics.h"
#include "common/qc-shared-predictor.h"
#include "image/qc-pending-sample.h"
#include "model/qc-session-private.h"
#include "results/qc-predictor-steps.h"

static void
clear_inference(gpointer data)
{
  QcInference *inference = data;

  g_clear_pointer(&inference->mapping, qc_image_mapping_free);
  g_clear_pointer(&inference->outputs, g_ptr_array_unref);
  g_clear_pointer(&inference->results, qc_results_unref);
}

static GArray *
new_inferences(guint count)
{
  GArray *inferences = g_array_new(FALSE, TRUE, sizeof(QcInference));

  g_array_set_clear_func(inferences, clear_inference);
  return g_array_set_size(inferences, count);
}

GArray *
qc_inferences_new_for_frame(void)
{
  return new_inferences(1);
}

GArray *
qc_inferences_new_for_regions(GstBuffer *frame, const char *types)
{
  qc_analytics_add_missing_regions(frame, NULL);

  g_autoptr(GPtrArray) regions = qc_frame_list_regions(frame, types);
  GArray *inferences = new_inferences(regions->len);
  for (guint i = 0; i < regions->len; i++)
    g_array_index(inferences, QcInference, i).region = regions->pdata[i];
  return inferences;
}

/* Cuts `area` down to the region. FALSE if nothing is left. */
static gboolean
intersect(QcImageArea *area, const QcRegion *region)
{
  gint64 left = MAX((gint64)region->x, area->left), top = MAX((gint64)region->y, area->top);
  gint64 right = MIN((gint64)region->x + region->w, area->left + area->width);
  gint64 bottom = MIN((gint64)region->y + region->h, area->top + area->height);

  if (right <= left || bottom <= top)
    return FALSE;
  *area = (QcImageArea){left, top, right - left, bottom - top};
  return TRUE;
}

/* A GPU scales a whole frame itself. Regions come in every size, and are quick to scale here. */
static QcTensor *
make_sample(QcPredictor *predictor, const QcImage *image, QcInference *inference, GError **error)
{
  QcPreprocessor *preprocessor = qc_predictor_get_preprocessor(predictor);

  if (!inference->region && qc_session_is_on_gpu(qc_predictor_get_session(predictor)))
    return qc_preprocessor_defer(preprocessor, image, inference->area, &inference->mapping, error);
  return qc_preprocessor_run_on_area(preprocessor, image, inference->area, &inference->mapping,
                                     error);
}

static gboolean
run_batch(QcPredictor *predictor, QcInference *batch, const GPtrArray *samples,
          const QcDecodingSettings *settings, GCancellable *cancellable, GError **error)
{
  gboolean classifies =
      qc_tensor_decoder_get_task(qc_predictor_get_decoder(predictor)) == QC_TASK_CLASSIFY;
  g_autoptr(GPtrArray) outputs = qc_model_instance_run(qc_shared_predictor_get_instance(predictor),
                                                       samples, cancellable, error);

  for (guint i = 0; outputs && i < outputs->len; i++) {
    batch[i].outputs = g_ptr_array_ref(outputs->pdata[i]);
    batch[i].results =
        qc_predictor_decode(predictor, batch[i].outputs, batch[i].mapping, &settings->limits,
                            classifies ? settings->top_k : QC_MAX_RESULTS, error);
    if (!batch[i].results)
      return FALSE;
  }
  return outputs != NULL;
}

gboolean
qc_inferences_run(GArray *inferences, QcPredictor *predictor, const QcImage *image,
                  QcImageArea visible, const QcDecodingSettings *settings,
                  GCancellable *cancellable, GError **error)
{
  guint batch_size = qc_model_instance_get_batch_size(qc_shared_predictor_get_instance(predictor));

  for (guint i = inferences->len; i-- > 0;) {
    QcInference *inference = &g_array_index(inferences, QcInference, i);

    inference->area = visible;
    if (inference->region && !intersect(&inference->area, inference->region))
      g_array_remove_index(inferences, i);
  }
  for (guint first = 0; first < inferences->len; first += batch_size) {
    QcInference *batch = &g_array_index(inferences, QcInference, first);
    g_autoptr(GPtrArray) samples = g_ptr_array_new_with_free_func((GDestroyNotify)qc_tensor_unref);

    for (guint i = 0; i < MIN(batch_size, inferences->len - first); i++) {
      QcTensor *sample = make_sample(predictor, image, &batch[i], error);
      if (!sample)
        return FALSE;
      g_ptr_array_add(samples, sample);
    }
    if (!run_batch(predictor, batch, samples, settings, cancellable, error))
      return FALSE;
  }
  return TRUE;
}
