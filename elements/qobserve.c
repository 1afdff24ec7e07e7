#include "qc-elements.h"

#include "common/qc-model-support.h"
#include "model/qc-calibrator.h"

struct _QcObserve {
  QcStage parent;
  QcModel *model;
  QcCalibrator *calibrator;
  guint64 count;
  guint64 reported;  /* the count at the latest snapshot */
  GstClockTime time; /* of the latest sample */
};

G_DEFINE_FINAL_TYPE(QcObserve, qc_observe, QC_TYPE_STAGE)

static gboolean
start(QcStage *stage, GError **error)
{
  QcObserve *self = QC_OBSERVE(stage);
  g_autofree char *backend = NULL;
  guint threads, keep_samples, window;
  QcNeeds needs;

  qc_element_publish(self, &self->model, qc_element_load_model(self, "model", error));
  if (!self->model || !qc_pad_ask_needs(qc_stage_get_src_pad(stage), self->model, &needs, error))
    return FALSE;
  g_object_get(self, "backend", &backend, "threads", &threads, "keep-samples", &keep_samples,
               "window", &window, NULL);
  self->calibrator = qc_calibrator_new(self->model, backend, threads, needs, error);
  if (!self->calibrator)
    return FALSE;
  if (keep_samples > 0)
    qc_calibrator_keep_samples(self->calibrator, keep_samples);
  qc_calibrator_set_window(self->calibrator, window);
  return TRUE;
}

static void
stop(QcStage *stage)
{
  QcObserve *self = QC_OBSERVE(stage);

  if (self->count > 0 && self->reported == 0 && !qc_stage_has_ended(stage))
    qc_element_post_warning(self,
                            "stopped before the end of the stream, so the %" G_GUINT64_FORMAT
                            " samples so far gave no model; send EOS first",
                            self->count);
  self->count = self->reported = 0;
  g_clear_object(&self->calibrator);
  qc_element_publish(self, &self->model, NULL);
}

static void
report_drift(QcObserve *self)
{
  const char *tensor;
  double share = qc_calibrator_get_drift(self->calibrator, &tensor), threshold;

  g_object_get(self, "drift-threshold", &threshold, NULL);
  GST_DEBUG_OBJECT(self, "snapshot after %" G_GUINT64_FORMAT " samples, drift %g", self->count,
                   share);
  if (share <= threshold)
    return;

  g_autofree char *name = g_utf8_make_valid(tensor, -1);
  qc_element_post(self, "qcore-drift", "share", G_TYPE_DOUBLE, share, "tensor", G_TYPE_STRING, name,
                  "samples", G_TYPE_UINT64, self->count, "timestamp", G_TYPE_UINT64, self->time,
                  NULL);
}

static gboolean
send_snapshot(QcObserve *self, gboolean last, GError **error)
{
  g_autoptr(QcModel) observed =
      qc_calibrator_snapshot(self->calibrator, qc_stage_get_preprocess(QC_STAGE(self)), error);
  if (!observed)
    return FALSE;

  GstBuffer *buffer = qc_gst_buffer_new_model(observed);
  if (!last)
    GST_BUFFER_FLAG_SET(buffer, GST_BUFFER_FLAG_DROPPABLE);
  self->reported = self->count;
  report_drift(self);
  qc_stage_push(QC_STAGE(self), NULL, buffer, NULL);
  return TRUE;
}

static gboolean
process(QcStage *stage, GstBuffer *buffer, GstCaps *caps, GError **error)
{
  QcObserve *self = QC_OBSERVE(stage);
  g_autoptr(GPtrArray) inputs = qc_buffer_get_inputs(buffer, caps, self->model, error);
  g_autofree char *name = qc_gst_buffer_name_sample(buffer);
  guint interval;

  if (!name)
    name = g_strdup_printf("sample %" G_GUINT64_FORMAT, self->count);
  self->count++;
  self->time = GST_BUFFER_PTS(buffer);
  if (!inputs ||
      !qc_calibrator_push(self->calibrator, (QcTensor **)inputs->pdata, inputs->len, name, error))
    return FALSE;
  g_object_get(self, "interval", &interval, NULL);
  return interval == 0 || self->count - self->reported < interval ||
         send_snapshot(self, FALSE, error);
}

static gboolean
finish(QcStage *stage, GError **error)
{
  return send_snapshot(QC_OBSERVE(stage), TRUE, error);
}

static gboolean
answer(QcStage *stage, GstPad *pad, GstQuery *query)
{
  return qc_pad_answer_as_consumer(pad, query, &QC_OBSERVE(stage)->model);
}

static void
qc_observe_class_init(QcObserveClass *klass)
{
  qc_element_class_describe(
      klass, "Calibrator", "Filter/Analyzer",
      "Runs a float model on tensors, and gives it out with their statistics");
  qc_element_class_add_pad(klass, GST_PAD_SINK, QC_GST_TENSORS_CAPS);
  qc_element_class_add_pad(klass, GST_PAD_SRC, QC_GST_MODEL_CAPS);
  qc_element_class_add_model(klass, "model", "The float model to calibrate");
  qc_element_class_add_backend(klass);
  qc_element_class_add_property(klass,
                                g_param_spec_uint("keep-samples", "Keep samples",
                                                  "How many samples to keep with the statistics; 0 "
                                                  "keeps 128 if they are asked for, or else none",
                                                  0, G_MAXINT, 0, QC_PARAM_FLAGS));
  qc_element_class_add_property(
      klass, g_param_spec_uint("interval", "Interval",
                               "Gives a model after every so many samples, as well as at the end; "
                               "0 gives only the last",
                               0, G_MAXINT, 0, QC_PARAM_PLAYING));
  qc_element_class_add_property(
      klass, g_param_spec_uint("window", "Window",
                               "Remembers this many samples at most, and forgets the oldest "
                               "quarter at a time; 0 remembers all",
                               0, G_MAXINT, 0, QC_PARAM_FLAGS));
  qc_element_class_add_property(
      klass,
      g_param_spec_double("drift-threshold", "Drift threshold",
                          "Posts the message qcore-drift when, in one interval, more than "
                          "this share of a tensor's values leaves the range calibrated before",
                          0, 1, 0.05, QC_PARAM_PLAYING));
  QC_STAGE_CLASS(klass)->makes_models = TRUE;
  QC_STAGE_CLASS(klass)->start = start;
  QC_STAGE_CLASS(klass)->stop = stop;
  QC_STAGE_CLASS(klass)->process = process;
  QC_STAGE_CLASS(klass)->finish = finish;
  QC_STAGE_CLASS(klass)->query = answer;
}

static void
qc_observe_init(QcObserve *self)
{
}
