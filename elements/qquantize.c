#include "qc-elements.h"

#include "common/qc-model-support.h"
#include "model/qc-quantizer.h"

#include <gio/gio.h>

/* A droppable buffer is a snapshot that a later one will replace. Those go to a worker, so that
 * the stream flows on; any other model is quantized at once. */
struct _QcQuantize {
  QcStage parent;
  QcQuantizer *quantizer;
  GCancellable *stopping;
  gboolean warned;

  GThread *worker; /* the streaming thread starts and joins it */
  GMutex lock;
  GstBuffer *waiting; /* the newest snapshot that the worker has not begun */
  gboolean working;
};

G_DEFINE_FINAL_TYPE(QcQuantize, qc_quantize, QC_TYPE_STAGE)

static gboolean
protect_key_file(QcStage *stage, GError **error)
{
  g_autofree char *platform = qc_element_require(stage, "platform", NULL);
  g_autoptr(GstPad) pad = gst_element_get_static_pad(GST_ELEMENT(stage), "src");

  return !platform || !strpbrk(platform, "./") ||
         qc_gst_pad_protect_inputs(pad, (const char *[]){platform, NULL}, error);
}

static gboolean
start(QcStage *stage, GError **error)
{
  QcQuantize *self = QC_QUANTIZE(stage);
  g_autoptr(GPtrArray) params = qc_gst_params_new_quantizer();
  QcQuantizer *quantizer = qc_quantizer_new();

  /* What is left unset stays so, for the platform to decide. */
  for (guint i = 0; i < params->len; i++) {
    const char *name = g_param_spec_get_name(params->pdata[i]);
    g_auto(GValue) value = G_VALUE_INIT;

    if (qc_element_is_set(self, name)) {
      g_object_get_property(G_OBJECT(self), name, &value);
      g_object_set_property(G_OBJECT(quantizer), name, &value);
    }
  }
  g_cancellable_reset(self->stopping);
  qc_element_publish(self, &self->quantizer, quantizer);
  return qc_quantizer_check(quantizer, NULL, error) && protect_key_file(stage, error);
}

/* NULL with no error means that the element is stopping. */
static GstBuffer *
quantize(QcQuantize *self, GstBuffer *buffer, gboolean warn, GError **error)
{
  QcModel *model = qc_buffer_require_model(buffer, error);
  if (!model)
    return NULL;

  g_cancellable_push_current(self->stopping);
  g_autoptr(QcModel) quantized = qc_quantizer_run(self->quantizer, model, error);
  g_cancellable_pop_current(self->stopping);
  if (g_cancellable_is_cancelled(self->stopping)) {
    g_clear_error(error);
    return NULL;
  }
  if (!quantized)
    return NULL;
  for (const char *const *warning = qc_model_get_warnings(quantized); warn && *warning; warning++)
    qc_element_post_warning(self, "%s", *warning);
  self->warned = TRUE;
  return qc_gst_buffer_new_model(quantized);
}

static GstBuffer *
take_waiting(QcQuantize *self)
{
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&self->lock);

  self->working = self->waiting != NULL;
  return g_steal_pointer(&self->waiting);
}

static gpointer
work(gpointer data)
{
  QcQuantize *self = data;

  for (GstBuffer *snapshot; (snapshot = take_waiting(self)); gst_buffer_unref(snapshot)) {
    if (qc_stage_has_failed(data))
      continue;

    g_autoptr(GError) error = NULL;
    GstBuffer *result = quantize(self, snapshot, !self->warned, &error);
    if (result) {
      GST_BUFFER_FLAG_SET(result, GST_BUFFER_FLAG_DROPPABLE);
      gst_pad_push(qc_stage_get_src_pad(data), result);
    } else if (!g_cancellable_is_cancelled(self->stopping)) {
      qc_stage_fail(data, error);
    }
  }
  return NULL;
}

/* Takes the place of any snapshot that still waits. Returns whether the worker will see it. */
static gboolean
set_waiting(QcQuantize *self, GstBuffer *snapshot)
{
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&self->lock);
  gboolean working = self->working;

  if (self->waiting)
    GST_DEBUG_OBJECT(self, "dropping a stale snapshot");
  gst_buffer_replace(&self->waiting, snapshot);
  self->working |= snapshot != NULL;
  return working;
}

static gboolean
drain(QcStage *stage, GError **error)
{
  g_clear_pointer(&QC_QUANTIZE(stage)->worker, g_thread_join);
  return TRUE;
}

static void
stop(QcStage *stage)
{
  QcQuantize *self = QC_QUANTIZE(stage);

  set_waiting(self, NULL);
  drain(stage, NULL);
  self->working = FALSE;
  self->warned = FALSE;
  qc_element_publish(stage, &self->quantizer, NULL);
}

static gboolean
process(QcStage *stage, GstBuffer *buffer, GstCaps *caps, GError **error)
{
  QcQuantize *self = QC_QUANTIZE(stage);
  gboolean droppable = GST_BUFFER_FLAG_IS_SET(buffer, GST_BUFFER_FLAG_DROPPABLE);

  if (set_waiting(self, droppable ? buffer : NULL) && droppable)
    return TRUE;
  drain(stage, NULL);
  if (droppable) {
    self->worker = g_thread_try_new("qquantize", work, self, error);
    return self->worker != NULL;
  }
  if (qc_stage_has_failed(stage))
    return TRUE;

  GstBuffer *result = quantize(self, buffer, TRUE, error);
  if (result)
    qc_stage_push(stage, NULL, result, buffer);
  return result || g_cancellable_is_cancelled(self->stopping);
}

/* Stopping waits for the threads, which effort=high can hold for minutes. */
static GstStateChangeReturn
change_state(GstElement *element, GstStateChange transition)
{
  if (transition == GST_STATE_CHANGE_PAUSED_TO_READY)
    g_cancellable_cancel(QC_QUANTIZE(element)->stopping);
  return GST_ELEMENT_CLASS(qc_quantize_parent_class)->change_state(element, transition);
}

static void
finalize(GObject *object)
{
  g_object_unref(QC_QUANTIZE(object)->stopping);
  g_mutex_clear(&QC_QUANTIZE(object)->lock);
  G_OBJECT_CLASS(qc_quantize_parent_class)->finalize(object);
}

static gboolean
answer(QcStage *stage, GstPad *pad, GstQuery *query)
{
  QcModel *model = qc_gst_query_parse_needs(query);
  g_autoptr(QcQuantizer) quantizer = qc_element_acquire(stage, &QC_QUANTIZE(stage)->quantizer);
  g_autoptr(GError) error = NULL;

  if (model && quantizer) {
    if (qc_quantizer_check(quantizer, model, &error))
      qc_gst_query_add_needs(query, qc_quantizer_get_needs(quantizer));
    else
      qc_gst_query_refuse_model(query, error);
  }
  return gst_pad_query_default(pad, GST_OBJECT(stage), query);
}

static void
qc_quantize_class_init(QcQuantizeClass *klass)
{
  qc_element_class_describe(klass, "Quantizer", "Filter/Converter",
                            "Turns a model with statistics into an int8 model; of snapshots that "
                            "come faster than that, it takes the newest");
  qc_element_class_add_pad(klass, GST_PAD_SINK, QC_GST_MODEL_CAPS);
  qc_element_class_add_pad(klass, GST_PAD_SRC, QC_GST_MODEL_CAPS);
  qc_element_class_add_properties(klass, qc_gst_params_new_quantizer());
  G_OBJECT_CLASS(klass)->finalize = finalize;
  GST_ELEMENT_CLASS(klass)->change_state = change_state;
  QC_STAGE_CLASS(klass)->makes_models = TRUE;
  QC_STAGE_CLASS(klass)->start = start;
  QC_STAGE_CLASS(klass)->stop = stop;
  QC_STAGE_CLASS(klass)->process = process;
  QC_STAGE_CLASS(klass)->drain = drain;
  QC_STAGE_CLASS(klass)->query = answer;
}

static void
qc_quantize_init(QcQuantize *self)
{
  self->stopping = g_cancellable_new();
  g_mutex_init(&self->lock);
}
