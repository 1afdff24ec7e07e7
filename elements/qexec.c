#include "qc-elements.h"

#include <stdatomic.h>

#include "common/qc-model-slot.h"
#include "common/qc-model-support.h"
#include "model/qc-batcher.h"

struct _QcExec {
  QcStage parent;
  QcModelSlot *slot;
  QcLoadedModel current;
  QcBatcher *batcher;           /* of the current model */
  _Atomic GstClockTime latency; /* how long a result waits for the rest of its batch */
};

G_DEFINE_FINAL_TYPE(QcExec, qc_exec, QC_TYPE_STAGE)

static GObject *
prepare(GstElement *element, QcModel *model, GObject *previous, GError **error)
{
  guint n_outputs = qc_model_get_n_outputs(model), threads, batch_size;
  g_autofree char *backend = NULL;

  if (n_outputs < 1 || n_outputs > QC_GST_MAX_TENSORS) {
    g_set_error(error, QC_ERROR, QC_ERROR_LIMIT, "%s: has %u outputs; a stream carries 1 to %d",
                qc_model_get_name(model), n_outputs, QC_GST_MAX_TENSORS);
    return NULL;
  }
  g_object_get(element, "backend", &backend, "threads", &threads, "batch-size", &batch_size, NULL);

  g_autoptr(QcSession) session = qc_session_new(model, backend, threads, error);
  if (!session || (previous && !qc_session_follow(session, QC_SESSION(previous), error)))
    return NULL;
  qc_session_set_batch_size(session, batch_size);
  if (!previous)
    qc_element_post(element, "qcore-device", "device", G_TYPE_STRING,
                    qc_session_get_device(session), NULL);
  return G_OBJECT(g_steal_pointer(&session));
}

static gboolean
start(QcStage *stage, GError **error)
{
  return qc_model_slot_start(QC_EXEC(stage)->slot, error);
}

static void
stop(QcStage *stage)
{
  QcExec *self = QC_EXEC(stage);

  g_clear_object(&self->batcher);
  qc_model_slot_stop(self->slot);
  qc_loaded_model_clear(&self->current);
  self->latency = 0;
}

static void
compare_preprocess(QcExec *self)
{
  const QcPreprocess *stored = qc_model_get_preprocess(self->current.model);
  const QcPreprocess *used = qc_stage_get_preprocess(QC_STAGE(self));

  if (!stored || !used || qc_preprocess_equal(stored, used))
    return;
  g_autofree char *wanted = qc_preprocess_to_string(stored), *got = qc_preprocess_to_string(used);
  qc_element_post_warning(self, "%s stores the preprocessing '%s', but gets '%s'",
                          qc_model_get_name(self->current.model), wanted, got);
}

static gboolean
push_results(QcExec *self, gboolean all, GError **error)
{
  while (self->batcher && qc_batcher_has_result(self->batcher, all)) {
    g_autoptr(GstBuffer) origin = NULL;
    g_autoptr(GPtrArray) outputs = qc_batcher_pop(self->batcher, (gpointer *)&origin, error);
    if (!outputs)
      return qc_blame_sample(origin, error);

    g_autoptr(GstCaps) caps = qc_gst_caps_new_tensors((QcTensor **)outputs->pdata, outputs->len);
    GstBuffer *result = qc_gst_buffer_new_tensors((QcTensor **)outputs->pdata, outputs->len);
    qc_gst_buffer_set_generation(result, self->current.generation);
    qc_stage_push(QC_STAGE(self), caps, result, origin);
  }
  return TRUE;
}

static gboolean
drain(QcStage *stage, GError **error)
{
  return push_results(QC_EXEC(stage), TRUE, error);
}

/* FALSE with no error means that the element is flushing. */
static gboolean
switch_model(QcExec *self, GstBuffer *buffer, GError **error)
{
  if (!push_results(self, TRUE, error))
    return FALSE;
  g_clear_object(&self->batcher);
  if (!qc_model_slot_update(self->slot, &self->current, buffer, error))
    return FALSE;
  compare_preprocess(self);
  /* Frames in flight would delay each live result until later frames arrive. */
  self->batcher =
      qc_batcher_new(QC_SESSION(self->current.runner), !qc_stage_is_live(QC_STAGE(self)));
  return TRUE;
}

static void
note_latency(QcExec *self, GstBuffer *buffer)
{
  guint batch_size;

  g_object_get(self, "batch-size", &batch_size, NULL);
  GstClockTime latency = (batch_size - 1) * GST_BUFFER_DURATION(buffer);
  if (!GST_BUFFER_DURATION_IS_VALID(buffer) || latency <= self->latency)
    return;
  self->latency = latency;
  gst_element_post_message(GST_ELEMENT(self), gst_message_new_latency(GST_OBJECT(self)));
}

static gboolean
process(QcStage *stage, GstBuffer *buffer, GstCaps *caps, GError **error)
{
  QcExec *self = QC_EXEC(stage);

  if (qc_model_slot_has_newer(self->slot, &self->current) && !switch_model(self, buffer, error)) {
    if (*error)
      return FALSE;
    qc_stage_refuse(stage, GST_FLOW_FLUSHING);
    return TRUE;
  }

  g_autoptr(GPtrArray) inputs = qc_buffer_get_inputs(buffer, caps, self->current.model, error);
  if (!inputs)
    return qc_blame_sample(buffer, error);
  note_latency(self, buffer);
  qc_batcher_push(self->batcher, (QcTensor **)inputs->pdata, inputs->len, gst_buffer_ref(buffer),
                  (GDestroyNotify)gst_mini_object_unref);
  return push_results(self, FALSE, error);
}

static gboolean
answer(QcStage *stage, GstPad *pad, GstQuery *query)
{
  g_autoptr(QcModel) model = qc_model_slot_dup_model(QC_EXEC(stage)->slot);

  return qc_pad_answer_as_consumer(pad, query, &model);
}

static gboolean
answer_downstream(GstPad *pad, GstObject *element, GstQuery *query)
{
  GstClockTime own = QC_EXEC(element)->latency, min, max;
  gboolean live;

  if (!gst_pad_query_default(pad, element, query))
    return FALSE;
  if (GST_QUERY_TYPE(query) == GST_QUERY_LATENCY) {
    gst_query_parse_latency(query, &live, &min, &max);
    gst_query_set_latency(query, live, min + own, GST_CLOCK_TIME_IS_VALID(max) ? max + own : max);
  }
  return TRUE;
}

static GstStateChangeReturn
change_state(GstElement *element, GstStateChange transition)
{
  if (transition == GST_STATE_CHANGE_PAUSED_TO_READY)
    qc_model_slot_unblock(QC_EXEC(element)->slot);
  return GST_ELEMENT_CLASS(qc_exec_parent_class)->change_state(element, transition);
}

static void
constructed(GObject *object)
{
  G_OBJECT_CLASS(qc_exec_parent_class)->constructed(object);
  QC_EXEC(object)->slot = qc_model_slot_attach(object, prepare);
  gst_pad_set_query_function(qc_stage_get_src_pad(QC_STAGE(object)), answer_downstream);
}

static void
qc_exec_class_init(QcExecClass *klass)
{
  qc_element_class_describe(klass, "Model executor", "Filter/Converter",
                            "Runs a float or quantized model on tensors");
  qc_element_class_add_pad(klass, GST_PAD_SINK, QC_GST_TENSORS_CAPS);
  qc_element_class_add_pad(klass, GST_PAD_SRC, QC_GST_TENSORS_CAPS);
  qc_element_class_add_model_slot(klass);
  qc_element_class_add_property(
      klass,
      g_param_spec_uint("batch-size", "Batch size",
                        "Samples to run at once, for a GPU; results wait until as many have come",
                        1, QC_MAX_BATCH_SIZE, 1, QC_PARAM_FLAGS));
  G_OBJECT_CLASS(klass)->constructed = constructed;
  GST_ELEMENT_CLASS(klass)->change_state = change_state;
  QC_STAGE_CLASS(klass)->start = start;
  QC_STAGE_CLASS(klass)->stop = stop;
  QC_STAGE_CLASS(klass)->process = process;
  QC_STAGE_CLASS(klass)->drain = drain;
  QC_STAGE_CLASS(klass)->query = answer;
}

static void
qc_exec_init(QcExec *self)
{
}
