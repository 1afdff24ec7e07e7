#include "common/qc-shared-predictor.h"

#include "base/qc-file.h"
#include "results/qc-predictor-steps.h"

#define WARM_UP_RUNS 3
#define INSTANCE_KEY "qcore-instance"

/* Finds how long a frame takes before any is late. The first run also makes the plan, and the
 * thread may lose the processor during any, so the fastest counts. */
static gboolean
warm_up(QcPredictor *predictor, int width, int height, GstClockTime *fastest, GError **error)
{
  *fastest = GST_CLOCK_TIME_NONE;
  for (int run = 0; run<WARM_UP_RUNS && * fastest> QC_NEGLIGIBLE_TIME; run++) {
    GstClockTime began = gst_util_get_timestamp();
    if (!qc_predictor_warm_up(predictor, width, height, error))
      return FALSE;

    GstClockTime time = gst_util_get_timestamp() - began;
    *fastest = MIN(*fastest, time);
  }
  return TRUE;
}

QcPredictor *
qc_shared_predictor_new(QcModel *model, const QcPreprocess *description, QcTensorDecoder *decoder,
                        const QcInstanceRequest *request, GError **error)
{
  g_autoptr(QcModelInstance) instance =
      request->name ? qc_model_instance_join(request->name) : NULL;
  g_autoptr(QcPredictor) predictor = NULL;
  GstClockTime run_time;

  if (!instance) {
    predictor = qc_predictor_new_with_decoder(model, description, decoder, request->device->backend,
                                              request->device->threads, error);
    if (!predictor || !warm_up(predictor, request->width, request->height, &run_time, error))
      return NULL;
    instance = qc_model_instance_new(request->name, model, qc_predictor_get_session(predictor),
                                     request->batch_size, request->batch_timeout, run_time);
  } else if (qc_model_instance_get_model(instance) == model) {
    predictor = qc_predictor_new_sharing(model, description, decoder,
                                         qc_model_instance_get_session(instance), error);
  } else {
    g_set_error(error, QC_ERROR, QC_ERROR_MISMATCH,
                "%s: model-instance-id '%s' already runs another model, %s",
                qc_model_get_name(model), request->name,
                qc_model_get_name(qc_model_instance_get_model(instance)));
  }
  if (predictor)
    g_object_set_data_full(G_OBJECT(predictor), INSTANCE_KEY, g_steal_pointer(&instance),
                           (GDestroyNotify)qc_model_instance_leave);
  return g_steal_pointer(&predictor);
}

QcModelInstance *
qc_shared_predictor_get_instance(QcPredictor *predictor)
{
  return g_object_get_data(G_OBJECT(predictor), INSTANCE_KEY);
}

QcModel *
qc_shared_predictor_find_model(const char *name, const QcModelProperties *source)
{
  g_autoptr(QcModelInstance) instance = qc_model_instance_join(name);
  if (!instance)
    return NULL;

  QcModel *shared = qc_model_instance_get_model(instance);
  const char *wanted = source->object ? qc_model_get_name(source->object) : source->path;
  gboolean agrees = !wanted || qc_file_is_same(wanted, qc_model_get_name(shared));
  if (source->object)
    agrees &= qc_model_is_quantized(source->object) == qc_model_is_quantized(shared);
  return agrees ? g_object_ref(shared) : NULL;
}
