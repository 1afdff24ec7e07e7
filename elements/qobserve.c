/**
 * SECTION:element-qobserve
 * @title: qobserve
 *
 * Calibrates: runs a float model on the tensors, and at the end of the stream gives that model with
 * their statistics. With `interval` it also gives snapshots, as droppable buffers, and may post
 * `qcore-drift`, with `share`, `tensor`, `samples` and `timestamp`.
 *
 * ## Example launch line
 * |[
 * gst-launch-1.0 qtensorsrc location=x.npy ! qobserve model=net.onnx ! qexport location=net.qcal
 * ]|
 */
#include "qc-elements.h"

#include "common/qc-decoder-support.h"
#include "common/qc-model-support.h"
#include "common/qc-preprocess-support.h"
#include "common/qc-transform.h"
#include "model/qc-calibrator.h"

GST_DEBUG_CATEGORY_STATIC(qobserve_debug);
#define GST_CAT_DEFAULT qobserve_debug

G_DECLARE_FINAL_TYPE(QcObserve, qc_observe, QC, OBSERVE, QcTransform)

struct _QcObserve {
  QcTransform parent;
  QcModelProperties source;
  QcBackendProperties device;
  QcDecoderProperties meaning;
  guint keep_samples, window, interval;
  double drift_threshold;

  QcModel *model;
  QcCalibrator *calibrator;
  QcTensorDecoder *labelled; /* with the names that the dataset states, if the model had none */
  guint64 count;
  guint64 reported;  /* the count at the latest snapshot */
  GstClockTime time; /* of the latest sample */
};

G_DEFINE_FINAL_TYPE(QcObserve, qc_observe, QC_TYPE_TRANSFORM)
GST_ELEMENT_REGISTER_DEFINE(qobserve, "qobserve", GST_RANK_NONE, qc_observe_get_type())

static gboolean
start(QcTransform *transform, GError **error)
{
  QcObserve *self = QC_OBSERVE(transform);
  QcNeeds needs;

  g_autoptr(QcModel) loaded = qc_element_load_model(self, &self->source, "model", error);
  if (loaded)
    qc_element_take_object(self, &self->model,
                           qc_element_store_decoder(self, &self->meaning, loaded, error));
  if (!self->model ||
      !qc_pad_ask_needs(GST_BASE_TRANSFORM_SRC_PAD(self), self->model, &needs, error))
    return FALSE;
  self->calibrator =
      qc_calibrator_new(self->model, self->device.backend, self->device.threads, needs, error);
  if (!self->calibrator)
    return FALSE;
  if (self->keep_samples > 0)
    qc_calibrator_keep_samples(self->calibrator, self->keep_samples);
  qc_calibrator_set_window(self->calibrator, self->window);
  return TRUE;
}

static void
stop(QcTransform *transform)
{
  QcObserve *self = QC_OBSERVE(transform);

  if (self->count > 0 && self->reported == 0 && !qc_transform_run_has_failed(transform))
    qc_element_post_warning(self,
                            "stopped before the end of the stream, so the %" G_GUINT64_FORMAT
                            " samples so far gave no model; send EOS first",
                            self->count);
  self->count = self->reported = 0;
  g_clear_object(&self->calibrator);
  g_clear_object(&self->labelled);
  qc_element_take_object(self, &self->model, NULL);
}

static void
report_drift(QcObserve *self)
{
  const char *tensor;
  double share = qc_calibrator_get_drift(self->calibrator, &tensor);

  GST_OBJECT_LOCK(self);
  double threshold = self->drift_threshold;
  GST_OBJECT_UNLOCK(self);
  GST_DEBUG_OBJECT(self, "snapshot after %" G_GUINT64_FORMAT " samples, drift %g", self->count,
                   share);
  if (share <= threshold)
    return;

  g_autofree char *name = g_utf8_make_valid(tensor, -1);
  qc_element_post(self, "qcore-drift", "share", G_TYPE_DOUBLE, share, "tensor", G_TYPE_STRING, name,
                  "samples", G_TYPE_UINT64, self->count, "timestamp", G_TYPE_UINT64, self->time,
                  NULL);
}

static GstFlowReturn
take_snapshot(QcObserve *self, GstBuffer **output)
{
  g_autoptr(QcPreprocess) preprocess = qc_pad_dup_preprocess(GST_BASE_TRANSFORM_SINK_PAD(self));
  g_autoptr(GError) error = NULL;
  g_autoptr(QcModel) observed = qc_calibrator_snapshot(self->calibrator, preprocess, &error);

  if (!observed)
    return qc_transform_fail(self, error);
  self->reported = self->count;
  report_drift(self);

  g_autoptr(QcModel) labelled =
      self->labelled ? qc_model_with_decoder(observed, self->labelled) : NULL;
  *output = qc_gst_buffer_new_model(labelled ? labelled : observed);
  return GST_FLOW_OK;
}

static void
adopt_class_names(QcObserve *self, QcDataset *dataset)
{
  g_auto(GStrv) names = dataset ? qc_dataset_get_class_names(dataset) : NULL;
  g_autoptr(QcTensorDecoder) decoder =
      names ? qc_tensor_decoder_new(self->model, NULL, NULL) : NULL;

  if (decoder && qc_decoder_adopt_class_names(decoder, dataset))
    self->labelled = g_steal_pointer(&decoder);
}

static gboolean
add_sample(QcObserve *self, GstBuffer *sample, GError **error)
{
  g_autoptr(GPtrArray) inputs =
      qc_pad_read_inputs(GST_BASE_TRANSFORM_SINK_PAD(self), sample, self->model, error);
  g_autofree char *name = qc_gst_buffer_name_sample(sample);

  if (!name)
    name = g_strdup_printf("sample %" G_GUINT64_FORMAT, self->count);
  if (self->count == 0)
    adopt_class_names(self, qc_gst_buffer_get_dataset(sample));
  self->count++;
  self->time = GST_BUFFER_PTS(sample);
  return inputs &&
         qc_calibrator_push(self->calibrator, (QcTensor **)inputs->pdata, inputs->len, name, error);
}

static GstFlowReturn
generate_output(GstBaseTransform *base, GstBuffer **output)
{
  QcObserve *self = QC_OBSERVE(base);
  g_autoptr(GstBuffer) sample = g_steal_pointer(&base->queued_buf);
  g_autoptr(GError) error = NULL;

  if (!sample)
    return GST_FLOW_OK;
  if (!add_sample(self, sample, &error))
    return qc_transform_fail(self, error);

  GST_OBJECT_LOCK(self);
  gboolean due = self->interval > 0 && self->count - self->reported >= self->interval;
  GST_OBJECT_UNLOCK(self);
  GstFlowReturn flow = due ? take_snapshot(self, output) : GST_FLOW_OK;
  if (*output)
    GST_BUFFER_FLAG_SET(*output, GST_BUFFER_FLAG_DROPPABLE);
  return flow;
}

static GstFlowReturn
finish(QcTransform *transform)
{
  GstBuffer *output = NULL;
  GstFlowReturn flow = take_snapshot(QC_OBSERVE(transform), &output);

  return output ? gst_pad_push(GST_BASE_TRANSFORM_SRC_PAD(transform), output) : flow;
}

/* A video's times and tags say nothing of a model. That comes only at the end, so a gap lets a sink
 * preroll meanwhile; otherwise a tee upstream would stall. */
static gboolean
sink_event(GstBaseTransform *base, GstEvent *event)
{
  GstEventType type = GST_EVENT_TYPE(event);
  GstSegment segment;

  if (type != GST_EVENT_SEGMENT && type != GST_EVENT_GAP && type != GST_EVENT_TAG)
    return GST_BASE_TRANSFORM_CLASS(qc_observe_parent_class)->sink_event(base, event);
  if (type == GST_EVENT_SEGMENT && gst_pad_has_current_caps(base->srcpad)) {
    gst_segment_init(&segment, GST_FORMAT_TIME);
    gst_pad_push_event(base->srcpad, gst_event_new_segment(&segment));
    gst_pad_push_event(base->srcpad, gst_event_new_gap(0, 0));
  }
  gst_event_unref(event);
  return TRUE;
}

static gboolean
handle_query(GstBaseTransform *base, GstPadDirection direction, GstQuery *query)
{
  if (!qc_gst_query_is_consumers(query))
    return GST_BASE_TRANSFORM_CLASS(qc_observe_parent_class)->query(base, direction, query);

  g_autoptr(QcModel) model = qc_element_dup_object(base, &QC_OBSERVE(base)->model);
  if (model)
    qc_gst_query_add_consumer(query, model);
  return FALSE;
}

static void
qc_observe_class_init(QcObserveClass *klass)
{
  GST_DEBUG_CATEGORY_INIT(qobserve_debug, "qobserve", 0, "qobserve");
  qc_element_class_describe(
      klass, "Calibrator", "Filter/Analyzer",
      "Runs a float model on tensors, and gives it out with their statistics");
  qc_element_class_add_pad(klass, GST_PAD_SINK, QC_GST_TENSORS_CAPS);
  qc_element_class_add_pad(klass, GST_PAD_SRC, QC_GST_MODEL_CAPS);
  qc_element_class_add_model(klass, offsetof(QcObserve, source), "model",
                             "The float model to calibrate", QC_PARAM_READY);
  qc_element_class_add_decoder(klass, offsetof(QcObserve, meaning));
  qc_element_class_add_backend(klass, offsetof(QcObserve, device));
  qc_element_class_add_field(klass, offsetof(QcObserve, keep_samples),
                             g_param_spec_uint("keep-samples", "Keep samples",
                                               "How many samples to keep with the statistics; 0 "
                                               "keeps 128 if they are asked for, or else none",
                                               0, G_MAXINT, 0, QC_PARAM_READY));
  qc_element_class_add_field(
      klass, offsetof(QcObserve, interval),
      g_param_spec_uint("interval", "Interval",
                        "Gives a model after every so many samples, as well as at the end; "
                        "0 gives only the last",
                        0, G_MAXINT, 0, QC_PARAM_PLAYING));
  qc_element_class_add_field(
      klass, offsetof(QcObserve, window),
      g_param_spec_uint("window", "Window",
                        "Remembers this many samples at most, and forgets the oldest "
                        "quarter at a time; 0 remembers all",
                        0, G_MAXINT, 0, QC_PARAM_READY));
  qc_element_class_add_field(
      klass, offsetof(QcObserve, drift_threshold),
      g_param_spec_double("drift-threshold", "Drift threshold",
                          "Posts the message qcore-drift when, in one interval, more than "
                          "this share of a tensor's values leaves the range calibrated before",
                          0, 1, 0.05, QC_PARAM_PLAYING));
  GST_BASE_TRANSFORM_CLASS(klass)->transform_caps = qc_transform_caps_to_template;
  GST_BASE_TRANSFORM_CLASS(klass)->query = handle_query;
  GST_BASE_TRANSFORM_CLASS(klass)->sink_event = sink_event;
  GST_BASE_TRANSFORM_CLASS(klass)->generate_output = generate_output;
  QC_TRANSFORM_CLASS(klass)->start = start;
  QC_TRANSFORM_CLASS(klass)->stop = stop;
  QC_TRANSFORM_CLASS(klass)->finish = finish;
}

static void
qc_observe_init(QcObserve *self)
{
}
