#include "common/qc-model-filter.h"

#include "quantize/qc-data-advice.h"

#define GST_CAT_DEFAULT qc_debug

G_DEFINE_ABSTRACT_TYPE(QcModelFilter, qc_model_filter, QC_TYPE_TRANSFORM)

static const char *const data_faults[] = {
    [QC_DATA_VARIED] = NULL,
    [QC_DATA_FEW] = "calibrated on too few frames",
    [QC_DATA_SIMILAR] = "calibrated on nearly identical frames",
    [QC_DATA_BLANK] = "calibrated on blank frames",
};

static void
clear_loaded(QcLoadedModel *loaded)
{
  g_clear_object(&loaded->model);
  g_clear_object(&loaded->prepared);
  loaded->generation = 0;
}

static void
wake(QcModelFilter *self)
{
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&self->lock);

  g_cond_broadcast(&self->changed);
}

static void
set_pad_has_ended(QcModelFilter *self, gboolean ended)
{
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&self->lock);

  self->pad_has_ended = ended;
  g_cond_broadcast(&self->changed);
}

QcModel *
qc_model_filter_dup_model(QcModelFilter *self)
{
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&self->lock);

  return self->newest.model ? g_object_ref(self->newest.model) : NULL;
}

static gboolean
check_successor(QcModelFilter *self, QcModel *model, GError **error)
{
  g_autoptr(QcModel) running = qc_model_filter_dup_model(self);

  return !running || qc_model_check_replaces(model, running, error);
}

/* With `preparing` held, so that no one else writes `newest`. */
static gboolean
install(QcModelFilter *self, QcModel *model, guint generation, GError **error)
{
  QcModelFilterClass *klass = QC_MODEL_FILTER_CLASS(G_OBJECT_GET_CLASS(self));
  QcLoadedModel previous = self->newest;

  if (!check_successor(self, model, error))
    return FALSE;

  GObject *prepared = klass->prepare(self, model, previous.prepared, error);
  if (!prepared)
    return FALSE;
  g_mutex_lock(&self->lock);
  self->newest = (QcLoadedModel){g_object_ref(model), prepared, generation};
  g_cond_broadcast(&self->changed);
  g_mutex_unlock(&self->lock);
  self->warned_of_data = FALSE;
  GST_INFO_OBJECT(self, "model %u is ready: %s", generation, qc_model_get_name(model));
  clear_loaded(&previous);
  return TRUE;
}

/* A model that cannot be used is no reason to stop a video that has one. */
static GstFlowReturn
report_refusal(QcModelFilter *self, const GError *cause)
{
  if (!self->newest.model) {
    qc_element_fail_run(self, cause);
    return GST_FLOW_ERROR;
  }
  qc_element_post_warning(self, "%s; the previous model stays", cause->message);
  return GST_FLOW_OK;
}

static QcDataQuality
judge_calibration(QcModel *model)
{
  QcStatistics *statistics = qc_model_get_statistics(model);

  if (!statistics || !qc_model_is_quantized(model) || qc_model_get_n_inputs(model) == 0)
    return QC_DATA_VARIED;
  return qc_statistics_judge_data(statistics,
                                  qc_tensor_info_get_name(qc_model_get_input(model, 0)));
}

/* A camera may stay covered for hours, so only the first of a series of refusals is reported. */
static gboolean
check_calibration(QcModelFilter *self, QcModel *model)
{
  QcDataQuality quality = judge_calibration(model);

  if (self->require_variety ? quality == QC_DATA_VARIED : quality != QC_DATA_BLANK)
    return TRUE;
  if (!self->warned_of_data)
    qc_element_post_warning(self, "%s: was %s; the previous model stays", qc_model_get_name(model),
                            data_faults[quality]);
  self->warned_of_data = TRUE;
  return FALSE;
}

static GstFlowReturn
model_pad_chain(GstPad *pad, GstObject *parent, GstBuffer *buffer)
{
  QcModelFilter *self = QC_MODEL_FILTER(parent);
  g_autoptr(GRecMutexLocker) locker = g_rec_mutex_locker_new(&self->preparing);
  g_autoptr(GstBuffer) owned = buffer;
  g_autoptr(GError) error = NULL;

  if (!self->started)
    return GST_FLOW_FLUSHING;

  QcModel *model = qc_buffer_require_model(owned, &error);
  if (model && self->newest.model && !check_calibration(self, model))
    return GST_FLOW_OK;
  if (!model || !install(self, model, self->newest.generation + 1, &error))
    return report_refusal(self, error);
  return GST_FLOW_OK;
}

static gboolean
model_pad_event(GstPad *pad, GstObject *parent, GstEvent *event)
{
  GstEventType type = GST_EVENT_TYPE(event);

  if (type == GST_EVENT_EOS || type == GST_EVENT_FLUSH_STOP || type == GST_EVENT_STREAM_START)
    set_pad_has_ended(QC_MODEL_FILTER(parent), type == GST_EVENT_EOS);
  gst_event_unref(event);
  return TRUE;
}

static gboolean
model_pad_query(GstPad *pad, GstObject *parent, GstQuery *query)
{
  QcModel *model = qc_gst_query_parse_needs(query);
  g_autoptr(GError) error = NULL;

  if (GST_QUERY_TYPE(query) == GST_QUERY_CAPS || GST_QUERY_TYPE(query) == GST_QUERY_ACCEPT_CAPS)
    return gst_pad_query_default(pad, parent, query);
  if (model && !check_successor(QC_MODEL_FILTER(parent), model, &error))
    qc_gst_query_refuse_model(query, error);
  return FALSE;
}

static GstPad *
request_new_pad(GstElement *element, GstPadTemplate *template, const char *name,
                const GstCaps *caps)
{
  g_autoptr(GstPad) existing = gst_element_get_static_pad(element, "model");
  if (existing)
    return NULL;

  GstPad *pad = gst_pad_new_from_template(template, "model");
  gst_pad_set_chain_function(pad, model_pad_chain);
  gst_pad_set_event_function(pad, model_pad_event);
  gst_pad_set_query_function(pad, model_pad_query);
  set_pad_has_ended(QC_MODEL_FILTER(element), FALSE);
  return gst_element_add_pad(element, pad) ? pad : NULL;
}

static void
release_pad(GstElement *element, GstPad *pad)
{
  gst_pad_set_active(pad, FALSE);
  gst_element_remove_pad(element, pad);
  set_pad_has_ended(QC_MODEL_FILTER(element), TRUE);
}

/* Keeps queries from downstream, such as for latency, away from the model's pad. */
static GstIterator *
link_to_sink_only(GstPad *pad, GstObject *parent)
{
  g_auto(GValue) value = G_VALUE_INIT;

  g_value_set_object(g_value_init(&value, GST_TYPE_PAD), GST_BASE_TRANSFORM_SINK_PAD(parent));
  return gst_iterator_new_single(GST_TYPE_PAD, &value);
}

/* Runs the model that a new value of "model" or "model-object" names, unless it is refused. */
static gboolean
switch_to_property(QcModelFilter *self, const GValue *value)
{
  QcModelProperties wanted = self->source;
  g_autofree char *path = G_VALUE_HOLDS_STRING(value) ? g_value_dup_string(value) : NULL;
  g_autoptr(GError) error = NULL;

  wanted.object = G_VALUE_HOLDS_OBJECT(value) ? g_value_get_object(value) : NULL;
  if (G_VALUE_HOLDS_STRING(value))
    wanted.path = path;
  if (!wanted.path && !wanted.object)
    return TRUE;

  g_autoptr(QcModel) model = qc_element_load_model(self, &wanted, "model", &error);
  if (!model || !install(self, model, self->newest.generation + 1, &error)) {
    report_refusal(self, error);
    return FALSE;
  }
  if (path)
    qc_element_take_object(self, &self->source.object, NULL);
  return TRUE;
}

static void
set_property(GObject *object, guint id, const GValue *value, GParamSpec *pspec)
{
  QcModelFilter *self = QC_MODEL_FILTER(object);
  g_autoptr(GRecMutexLocker) locker = g_rec_mutex_locker_new(&self->preparing);
  gboolean names_model = g_str_equal(pspec->name, "model") || G_VALUE_HOLDS_OBJECT(value);

  if (self->started && names_model && !switch_to_property(self, value))
    return;
  qc_element_set_field(object, id, value, pspec);
}

gboolean
qc_model_filter_has_newer(QcModelFilter *self)
{
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&self->lock);

  return !self->current.prepared || self->newest.prepared != self->current.prepared;
}

static gboolean
wait_for_newest(QcModelFilter *self, GError **error)
{
  GCancellable *flushing = qc_transform_get_cancellable(QC_TRANSFORM(self));
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&self->lock);

  while (!self->newest.model && !self->pad_has_ended && !g_cancellable_is_cancelled(flushing))
    g_cond_wait(&self->changed, &self->lock);
  if (!self->newest.model)
    return qc_fail(error, QC_ERROR_INVALID_DATA, "no model arrived on the pad 'model'");
  self->current = self->newest;
  g_object_ref(self->current.model);
  g_object_ref(self->current.prepared);
  return TRUE;
}

GstFlowReturn
qc_model_filter_update(QcModelFilter *self, GstBuffer *frame)
{
  QcLoadedModel *current = &self->current;
  g_autoptr(GError) error = NULL;

  if (!qc_model_filter_has_newer(self))
    return GST_FLOW_OK;
  clear_loaded(current);
  if (!wait_for_newest(self, &error))
    return qc_transform_fail(self, error);

  const char *fault = data_faults[judge_calibration(current->model)];
  if (current->generation > 0)
    qc_element_post(self, "qcore-switched", "generation", G_TYPE_UINT, current->generation,
                    "timestamp", G_TYPE_UINT64, GST_BUFFER_PTS(frame), "samples", G_TYPE_UINT64,
                    qc_model_get_n_samples(current->model), "quantized", G_TYPE_BOOLEAN,
                    qc_model_is_quantized(current->model), fault ? "warning" : NULL, G_TYPE_STRING,
                    fault, NULL);
  return GST_FLOW_OK;
}

void
qc_model_filter_raise_latency(QcModelFilter *self, GstClockTime needed, GstClockTime margin)
{
  g_mutex_lock(&self->lock);
  gboolean grows = needed > self->latency;
  if (grows)
    self->latency = needed + margin;
  g_mutex_unlock(&self->lock);
  if (grows)
    gst_element_post_message(GST_ELEMENT(self), gst_message_new_latency(GST_OBJECT(self)));
}

static gboolean
handle_query(GstBaseTransform *base, GstPadDirection direction, GstQuery *query)
{
  QcModelFilter *self = QC_MODEL_FILTER(base);
  GstClockTime min, max;
  gboolean live;

  if (!GST_BASE_TRANSFORM_CLASS(qc_model_filter_parent_class)->query(base, direction, query))
    return FALSE;
  if (GST_QUERY_TYPE(query) == GST_QUERY_LATENCY && direction == GST_PAD_SRC) {
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&self->lock);
    gst_query_parse_latency(query, &live, &min, &max);
    gst_query_set_latency(query, live, min + self->latency,
                          GST_CLOCK_TIME_IS_VALID(max) ? max + self->latency : max);
  }
  return TRUE;
}

static gboolean
start(QcTransform *transform, GError **error)
{
  QcModelFilter *self = QC_MODEL_FILTER(transform);
  g_autoptr(GRecMutexLocker) locker = g_rec_mutex_locker_new(&self->preparing);
  g_autoptr(GstPad) pad = gst_element_get_static_pad(GST_ELEMENT(self), "model");

  set_pad_has_ended(self, FALSE);
  self->started = TRUE;

  QcModelFilterClass *klass = QC_MODEL_FILTER_CLASS(G_OBJECT_GET_CLASS(self));
  g_autoptr(QcModel) model = klass->find_loaded ? klass->find_loaded(self) : NULL;
  if (!model && pad && !self->source.path && !self->source.object)
    return TRUE;
  if (!model)
    model = qc_element_load_model(self, &self->source, "model", error);
  return model && install(self, model, 0, error);
}

static void
stop(QcTransform *transform)
{
  QcModelFilter *self = QC_MODEL_FILTER(transform);
  g_autoptr(GRecMutexLocker) preparing = g_rec_mutex_locker_new(&self->preparing);
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&self->lock);

  self->started = FALSE;
  self->latency = 0;
  clear_loaded(&self->newest);
  clear_loaded(&self->current);
}

static void
finalize(GObject *object)
{
  QcModelFilter *self = QC_MODEL_FILTER(object);

  g_rec_mutex_clear(&self->preparing);
  g_mutex_clear(&self->lock);
  g_cond_clear(&self->changed);
  G_OBJECT_CLASS(qc_model_filter_parent_class)->finalize(object);
}

static void
qc_model_filter_class_init(QcModelFilterClass *klass)
{
  g_autoptr(GstCaps) caps = gst_caps_from_string(QC_GST_MODEL_CAPS);

  gst_element_class_add_pad_template(
      GST_ELEMENT_CLASS(klass), gst_pad_template_new("model", GST_PAD_SINK, GST_PAD_REQUEST, caps));
  qc_element_class_add_model(klass, offsetof(QcModelFilter, source), "model",
                             "The model to run until another arrives on the pad 'model'; if unset, "
                             "frames wait for the first",
                             QC_PARAM_PLAYING);
  qc_element_class_add_backend(klass, offsetof(QcModelFilter, device));
  qc_element_class_add_field(
      klass, offsetof(QcModelFilter, require_variety),
      g_param_spec_boolean("require-variety", "Require variety",
                           "Keeps the running model if a new one was calibrated on few or nearly "
                           "identical frames, and not only if they were blank",
                           FALSE, QC_PARAM_PLAYING));
  G_OBJECT_CLASS(klass)->set_property = set_property;
  G_OBJECT_CLASS(klass)->finalize = finalize;
  GST_ELEMENT_CLASS(klass)->request_new_pad = request_new_pad;
  GST_ELEMENT_CLASS(klass)->release_pad = release_pad;
  GST_BASE_TRANSFORM_CLASS(klass)->query = handle_query;
  QC_TRANSFORM_CLASS(klass)->start = start;
  QC_TRANSFORM_CLASS(klass)->stop = stop;
}

static void
qc_model_filter_init(QcModelFilter *self)
{
  g_rec_mutex_init(&self->preparing);
  g_mutex_init(&self->lock);
  g_cond_init(&self->changed);
  gst_pad_set_iterate_internal_links_function(GST_BASE_TRANSFORM_SRC_PAD(self), link_to_sink_only);
  g_signal_connect_swapped(qc_transform_get_cancellable(QC_TRANSFORM(self)), "cancelled",
                           G_CALLBACK(wake), self);
}
