#include "common/qc-model-slot.h"

#include "common/qc-model-support.h"
#include "quantize/qc-data-advice.h"

#define SLOT_KEY "qcore-model-slot"

struct _QcModelSlot {
  GstElement *element;
  QcPrepareFunc prepare;
  GRecMutex preparing; /* held while a model is made ready, and guards `started` */
  gboolean started;
  gboolean warned_of_data; /* since the latest switch */

  GMutex lock;
  GCond changed;
  QcLoadedModel newest;
  gboolean flushing;
  gboolean no_more; /* models from the pad */
};

void
qc_loaded_model_clear(QcLoadedModel *self)
{
  g_clear_object(&self->model);
  g_clear_object(&self->runner);
  self->generation = 0;
}

static QcModelSlot *
slot_of(gpointer element)
{
  return g_object_get_data(element, SLOT_KEY);
}

static void
set_flag(QcModelSlot *self, gboolean *flag, gboolean value)
{
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&self->lock);

  *flag = value;
  g_cond_broadcast(&self->changed);
}

QcModel *
qc_model_slot_dup_model(QcModelSlot *self)
{
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&self->lock);

  return self->newest.model ? g_object_ref(self->newest.model) : NULL;
}

static gboolean
check_successor(QcModelSlot *self, QcModel *model, GError **error)
{
  g_autoptr(QcModel) running = qc_model_slot_dup_model(self);

  return !running || qc_model_check_replaces(model, running, error);
}

/* With `preparing` held, so that no one else writes `newest`. */
static gboolean
install(QcModelSlot *self, QcModel *model, guint generation, GError **error)
{
  GObject *runner = check_successor(self, model, error)
                        ? self->prepare(self->element, model, self->newest.runner, error)
                        : NULL;
  if (!runner)
    return FALSE;

  QcLoadedModel previous = self->newest;
  self->warned_of_data = FALSE;
  g_mutex_lock(&self->lock);
  self->newest = (QcLoadedModel){g_object_ref(model), runner, generation};
  g_cond_broadcast(&self->changed);
  g_mutex_unlock(&self->lock);
  GST_INFO_OBJECT(self->element, "model %u is ready: %s", generation, qc_model_get_name(model));
  qc_loaded_model_clear(&previous);
  return TRUE;
}

/* A model that cannot be used is no reason to stop a video that has one. */
static gboolean
report_refusal(QcModelSlot *self, const GError *cause)
{
  if (self->newest.model)
    qc_element_post_warning(self->element, "%s; the previous model stays", cause->message);
  else
    qc_element_post_error(self->element, cause);
  return self->newest.model != NULL;
}

static const char *const data_faults[] = {
    [QC_DATA_VARIED] = NULL,
    [QC_DATA_FEW] = "calibrated on too few frames",
    [QC_DATA_SIMILAR] = "calibrated on nearly identical frames",
    [QC_DATA_BLANK] = "calibrated on blank frames",
};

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
check_calibration(QcModelSlot *self, QcModel *model)
{
  QcDataQuality quality = judge_calibration(model);
  gboolean require_variety;

  g_object_get(self->element, "require-variety", &require_variety, NULL);
  if (require_variety ? quality == QC_DATA_VARIED : quality != QC_DATA_BLANK)
    return TRUE;
  if (!self->warned_of_data)
    qc_element_post_warning(self->element, "%s: was %s; the previous model stays",
                            qc_model_get_name(model), data_faults[quality]);
  self->warned_of_data = TRUE;
  return FALSE;
}

static GstFlowReturn
receive_model(GstPad *pad, GstObject *element, GstBuffer *buffer)
{
  QcModelSlot *self = slot_of(element);
  g_autoptr(GRecMutexLocker) locker = g_rec_mutex_locker_new(&self->preparing);
  g_autoptr(GstBuffer) owned = buffer;
  g_autoptr(GError) error = NULL;

  if (!self->started)
    return GST_FLOW_FLUSHING;

  QcModel *model = qc_buffer_require_model(owned, &error);
  if (model && self->newest.model && !check_calibration(self, model))
    return GST_FLOW_OK;
  if (model && install(self, model, self->newest.generation + 1, &error))
    return GST_FLOW_OK;
  return report_refusal(self, error) ? GST_FLOW_OK : GST_FLOW_ERROR;
}

static gboolean
names_a_model(GstElement *element)
{
  return qc_element_is_set(element, "model") || qc_element_is_set(element, "model-object");
}

static void
reload(GstElement *element, GParamSpec *pspec, QcModelSlot *self)
{
  g_autoptr(GRecMutexLocker) locker = g_rec_mutex_locker_new(&self->preparing);
  g_autoptr(GError) error = NULL;

  if (!self->started || !names_a_model(element))
    return;

  g_autoptr(QcModel) model = qc_element_load_model(element, "model", &error);
  if (!model || !install(self, model, self->newest.generation + 1, &error))
    report_refusal(self, error);
}

static gboolean
consume_event(GstPad *pad, GstObject *element, GstEvent *event)
{
  QcModelSlot *self = slot_of(element);
  GstEventType type = GST_EVENT_TYPE(event);

  if (type == GST_EVENT_EOS || type == GST_EVENT_FLUSH_STOP || type == GST_EVENT_STREAM_START)
    set_flag(self, &self->no_more, type == GST_EVENT_EOS);
  gst_event_unref(event);
  return TRUE;
}

static gboolean
answer(GstPad *pad, GstObject *element, GstQuery *query)
{
  QcModel *model = qc_gst_query_parse_needs(query);
  g_autoptr(GError) error = NULL;

  if (model && !check_successor(slot_of(element), model, &error))
    qc_gst_query_refuse_model(query, error);
  return (GST_QUERY_TYPE(query) == GST_QUERY_CAPS ||
          GST_QUERY_TYPE(query) == GST_QUERY_ACCEPT_CAPS) &&
         gst_pad_query_default(pad, element, query);
}

static GstPad *
request_pad(GstElement *element, GstPadTemplate *template, const char *name, const GstCaps *caps)
{
  g_autoptr(GstPad) existing = gst_element_get_static_pad(element, "model");
  if (existing)
    return NULL;

  GstPad *pad = gst_pad_new_from_template(template, "model");
  gst_pad_set_chain_function(pad, receive_model);
  gst_pad_set_event_function(pad, consume_event);
  gst_pad_set_query_function(pad, answer);
  set_flag(slot_of(element), &slot_of(element)->no_more, FALSE);
  return gst_element_add_pad(element, pad) ? pad : NULL;
}

static void
release_pad(GstElement *element, GstPad *pad)
{
  gst_pad_set_active(pad, FALSE);
  gst_element_remove_pad(element, pad);
  set_flag(slot_of(element), &slot_of(element)->no_more, TRUE);
}

void
qc_element_class_add_model_slot(gpointer klass)
{
  g_autoptr(GstCaps) caps = gst_caps_from_string(QC_GST_MODEL_CAPS);

  gst_element_class_add_pad_template(
      klass, gst_pad_template_new("model", GST_PAD_SINK, GST_PAD_REQUEST, caps));
  GST_ELEMENT_CLASS(klass)->request_new_pad = request_pad;
  GST_ELEMENT_CLASS(klass)->release_pad = release_pad;
  qc_element_class_add_model(klass, "model",
                             "The model to run until another arrives on the pad 'model'; if unset, "
                             "frames wait for the first");
  qc_element_class_allow_playing(klass, "model");
  qc_element_class_allow_playing(klass, "model-object");
  qc_element_class_add_backend(klass);
  qc_element_class_add_property(
      klass, g_param_spec_boolean("require-variety", "Require variety",
                                  "Keeps the running model if a new one was calibrated on few or "
                                  "nearly identical frames, and not only if they were blank",
                                  FALSE, QC_PARAM_PLAYING));
}

/* Keeps seeks, QoS and latency queries away from the model's pad. */
static GstIterator *
link_to_sink_only(GstPad *pad, GstObject *element)
{
  g_auto(GValue) value = G_VALUE_INIT;

  g_value_take_object(g_value_init(&value, GST_TYPE_PAD),
                      gst_element_get_static_pad(GST_ELEMENT(element), "sink"));
  return gst_iterator_new_single(GST_TYPE_PAD, &value);
}

static GstPadProbeReturn
watch_flushes(GstPad *pad, GstPadProbeInfo *info, gpointer data)
{
  QcModelSlot *self = data;

  set_flag(self, &self->flushing,
           GST_EVENT_TYPE(GST_PAD_PROBE_INFO_EVENT(info)) == GST_EVENT_FLUSH_START);
  return GST_PAD_PROBE_OK;
}

static void
free_slot(gpointer data)
{
  QcModelSlot *self = data;

  g_rec_mutex_clear(&self->preparing);
  g_mutex_clear(&self->lock);
  g_cond_clear(&self->changed);
  g_free(self);
}

QcModelSlot *
qc_model_slot_attach(gpointer element, QcPrepareFunc prepare)
{
  QcModelSlot *self = g_new0(QcModelSlot, 1);
  g_autoptr(GstPad) sink_pad = gst_element_get_static_pad(element, "sink");
  g_autoptr(GstPad) src_pad = gst_element_get_static_pad(element, "src");

  self->element = element;
  self->prepare = prepare;
  g_rec_mutex_init(&self->preparing);
  g_mutex_init(&self->lock);
  g_cond_init(&self->changed);
  g_object_set_data_full(element, SLOT_KEY, self, free_slot);
  gst_pad_add_probe(sink_pad, GST_PAD_PROBE_TYPE_EVENT_FLUSH, watch_flushes, self, NULL);
  gst_pad_set_iterate_internal_links_function(src_pad, link_to_sink_only);
  g_signal_connect(element, "notify::model", G_CALLBACK(reload), self);
  g_signal_connect(element, "notify::model-object", G_CALLBACK(reload), self);
  return self;
}

gboolean
qc_model_slot_start(QcModelSlot *self, GError **error)
{
  g_autoptr(GRecMutexLocker) locker = g_rec_mutex_locker_new(&self->preparing);
  g_autoptr(GstPad) pad = gst_element_get_static_pad(self->element, "model");

  set_flag(self, &self->flushing, FALSE);
  set_flag(self, &self->no_more, FALSE);
  self->started = TRUE;
  if (pad && !names_a_model(self->element))
    return TRUE;

  g_autoptr(QcModel) model = qc_element_load_model(self->element, "model", error);
  return model && install(self, model, 0, error);
}

void
qc_model_slot_unblock(QcModelSlot *self)
{
  set_flag(self, &self->flushing, TRUE);
}

void
qc_model_slot_stop(QcModelSlot *self)
{
  g_autoptr(GRecMutexLocker) preparing = g_rec_mutex_locker_new(&self->preparing);
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&self->lock);

  self->started = FALSE;
  qc_loaded_model_clear(&self->newest);
}

gboolean
qc_model_slot_has_newer(QcModelSlot *self, const QcLoadedModel *current)
{
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&self->lock);

  return !current->runner || self->newest.runner != current->runner;
}

static gboolean
wait_for_newest(QcModelSlot *self, QcLoadedModel *copy, GError **error)
{
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&self->lock);

  while (!self->newest.model && !self->flushing && !self->no_more)
    g_cond_wait(&self->changed, &self->lock);
  if (!self->newest.model)
    return !self->flushing &&
           qc_fail(error, QC_ERROR_INVALID_DATA, "no model arrived on the pad 'model'");
  *copy = (QcLoadedModel){g_object_ref(self->newest.model), g_object_ref(self->newest.runner),
                          self->newest.generation};
  return TRUE;
}

static void
post_switch(QcModelSlot *self, const QcLoadedModel *loaded, GstBuffer *frame)
{
  const char *fault = data_faults[judge_calibration(loaded->model)];

  qc_element_post(self->element, "qcore-switched", "generation", G_TYPE_UINT, loaded->generation,
                  "timestamp", G_TYPE_UINT64, GST_BUFFER_PTS(frame), "samples", G_TYPE_UINT64,
                  qc_model_get_n_samples(loaded->model), "quantized", G_TYPE_BOOLEAN,
                  qc_model_is_quantized(loaded->model), fault ? "warning" : NULL, G_TYPE_STRING,
                  fault, NULL);
}

gboolean
qc_model_slot_update(QcModelSlot *self, QcLoadedModel *current, GstBuffer *frame, GError **error)
{
  if (!qc_model_slot_has_newer(self, current))
    return TRUE;
  qc_loaded_model_clear(current);
  if (!wait_for_newest(self, current, error))
    return FALSE;
  if (current->generation > 0)
    post_switch(self, current, frame);
  return TRUE;
}
