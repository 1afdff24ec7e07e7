#include "qc-elements.h"

#include "common/qc-model-support.h"
#include "model/qc-batcher.h"

struct _QcExec {
  QcStage parent;
  QcModel *model;
  QcSession *session;
  QcBatcher *batcher; /* made for the first buffer, when upstream can say whether it is live */
  gboolean compared_preprocess;
};

G_DEFINE_FINAL_TYPE(QcExec, qc_exec, QC_TYPE_STAGE)

static gboolean
start(QcStage *stage, GError **error)
{
  QcExec *self = QC_EXEC(stage);
  g_autofree char *backend = NULL;
  guint threads, batch_size;

  self->compared_preprocess = FALSE;
  qc_element_publish(self, &self->model, qc_element_load_model(self, "model", error));
  if (!self->model)
    return FALSE;

  guint n_outputs = qc_model_get_n_outputs(self->model);
  if (n_outputs < 1 || n_outputs > QC_GST_MAX_TENSORS)
    return qc_fail(error, QC_ERROR_LIMIT, "%s: has %u outputs; a stream carries 1 to %d",
                   qc_model_get_name(self->model), n_outputs, QC_GST_MAX_TENSORS);
  g_object_get(self, "backend", &backend, "threads", &threads, "batch-size", &batch_size, NULL);
  if (!(self->session = qc_session_new(self->model, backend, threads, error)))
    return FALSE;
  qc_session_set_batch_size(self->session, batch_size);
  qc_element_post(self, "qcore-device", "device", G_TYPE_STRING,
                  qc_session_get_device(self->session), NULL);
  return TRUE;
}

static void
stop(QcStage *stage)
{
  QcExec *self = QC_EXEC(stage);

  g_clear_object(&self->batcher);
  g_clear_object(&self->session);
  qc_element_publish(self, &self->model, NULL);
}

static void
compare_preprocess(QcExec *self)
{
  const QcPreprocess *stored = qc_model_get_preprocess(self->model);
  const QcPreprocess *used = qc_stage_get_preprocess(QC_STAGE(self));

  self->compared_preprocess = TRUE;
  if (!stored || !used || qc_preprocess_equal(stored, used))
    return;
  g_autofree char *wanted = qc_preprocess_to_string(stored), *got = qc_preprocess_to_string(used);
  qc_element_post_warning(self, "%s stores the preprocessing '%s', but gets '%s'",
                          qc_model_get_name(self->model), wanted, got);
}

/* Frames in flight would delay each result until later frames arrive. */
static gboolean
is_live(QcExec *self)
{
  g_autoptr(GstPad) sink_pad = gst_element_get_static_pad(GST_ELEMENT(self), "sink");
  g_autoptr(GstQuery) query = gst_query_new_latency();
  gboolean live = FALSE;

  if (gst_pad_peer_query(sink_pad, query))
    gst_query_parse_latency(query, &live, NULL, NULL);
  return live;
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
    qc_stage_push(QC_STAGE(self), caps,
                  qc_gst_buffer_new_tensors((QcTensor **)outputs->pdata, outputs->len), origin);
  }
  return TRUE;
}

static gboolean
drain(QcStage *stage, GError **error)
{
  return push_results(QC_EXEC(stage), TRUE, error);
}

static gboolean
process(QcStage *stage, GstBuffer *buffer, GstCaps *caps, GError **error)
{
  QcExec *self = QC_EXEC(stage);

  if (!self->compared_preprocess)
    compare_preprocess(self);

  g_autoptr(GPtrArray) inputs = qc_buffer_get_inputs(buffer, caps, self->model, error);
  if (!inputs)
    return qc_blame_sample(buffer, error);
  if (!self->batcher)
    self->batcher = qc_batcher_new(self->session, !is_live(self));
  qc_batcher_push(self->batcher, (QcTensor **)inputs->pdata, inputs->len, gst_buffer_ref(buffer),
                  (GDestroyNotify)gst_mini_object_unref);
  return push_results(self, FALSE, error);
}

static gboolean
answer(QcStage *stage, GstPad *pad, GstQuery *query)
{
  return qc_pad_answer_as_consumer(pad, query, &QC_EXEC(stage)->model);
}

static void
qc_exec_class_init(QcExecClass *klass)
{
  qc_element_class_describe(klass, "Model executor", "Filter/Converter",
                            "Runs a float or quantized model on tensors");
  qc_element_class_add_pad(klass, GST_PAD_SINK, QC_GST_TENSORS_CAPS);
  qc_element_class_add_pad(klass, GST_PAD_SRC, QC_GST_TENSORS_CAPS);
  qc_element_class_add_model(klass, "model", "The model to run");
  qc_element_class_add_backend(klass);
  qc_element_class_add_property(
      klass,
      g_param_spec_uint("batch-size", "Batch size",
                        "Samples to run at once, for a GPU; results wait until as many have come",
                        1, QC_MAX_BATCH_SIZE, 1, QC_PARAM_FLAGS));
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
