#include "qc-elements.h"

#include "common/qc-model-support.h"
#include "model/qc-session.h"

struct _QcExec {
  QcStage parent;
  QcModel *model;
  QcSession *session;
  gboolean compared_preprocess;
};

G_DEFINE_FINAL_TYPE(QcExec, qc_exec, QC_TYPE_STAGE)

static gboolean
start(QcStage *stage, GError **error)
{
  QcExec *self = QC_EXEC(stage);
  g_autofree char *backend = NULL;
  guint threads;

  self->compared_preprocess = FALSE;
  qc_element_publish(self, &self->model, qc_element_load_model(self, "model", error));
  if (!self->model)
    return FALSE;

  guint n_outputs = qc_model_get_n_outputs(self->model);
  if (n_outputs < 1 || n_outputs > QC_GST_MAX_TENSORS)
    return qc_fail(error, QC_ERROR_LIMIT, "%s: has %u outputs; a stream carries 1 to %d",
                   qc_model_get_name(self->model), n_outputs, QC_GST_MAX_TENSORS);
  g_object_get(self, "backend", &backend, "threads", &threads, NULL);
  self->session = qc_session_new(self->model, backend, threads, error);
  if (self->session)
    qc_element_post(self, "qcore-device", "device", G_TYPE_STRING,
                    qc_session_get_device(self->session), NULL);
  return self->session != NULL;
}

static void
stop(QcStage *stage)
{
  QcExec *self = QC_EXEC(stage);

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

static gboolean
process(QcStage *stage, GstBuffer *buffer, GstCaps *caps, GError **error)
{
  QcExec *self = QC_EXEC(stage);

  if (!self->compared_preprocess)
    compare_preprocess(self);

  g_autoptr(GPtrArray) inputs = qc_buffer_get_inputs(buffer, caps, self->model, error);
  g_autoptr(GPtrArray) outputs =
      inputs ? qc_session_run(self->session, (QcTensor **)inputs->pdata, inputs->len, error) : NULL;
  if (!outputs)
    return qc_blame_sample(buffer, error);

  g_autoptr(GstCaps) output_caps =
      qc_gst_caps_new_tensors((QcTensor **)outputs->pdata, outputs->len);
  qc_stage_push(stage, output_caps,
                qc_gst_buffer_new_tensors((QcTensor **)outputs->pdata, outputs->len), buffer);
  return TRUE;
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
  QC_STAGE_CLASS(klass)->start = start;
  QC_STAGE_CLASS(klass)->stop = stop;
  QC_STAGE_CLASS(klass)->process = process;
  QC_STAGE_CLASS(klass)->query = answer;
}

static void
qc_exec_init(QcExec *self)
{
}
