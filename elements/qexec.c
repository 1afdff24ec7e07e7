/**
 * SECTION:element-qexec
 * @title: qexec
 *
 * Runs a model on tensors, and gives its outputs as they are. It posts `qcore-device` at the start,
 * and `qcore-switched` when a model from the pad `model` or from the properties takes over.
 *
 * ## Example launch line
 * |[
 * gst-launch-1.0 qtensorsrc location=x.npy ! qexec model=net.int8.onnx ! qtensorsink location=y.npy
 * ]|
 */
#include "qc-elements.h"

#include "common/qc-decoder-support.h"
#include "common/qc-model-filter.h"
#include "common/qc-preprocess-support.h"
#include "model/qc-batcher.h"

GST_DEBUG_CATEGORY_STATIC(qexec_debug);
#define GST_CAT_DEFAULT qexec_debug

G_DECLARE_FINAL_TYPE(QcExec, qc_exec, QC, EXEC, QcModelFilter)

struct _QcExec {
  QcModelFilter parent;
  guint batch_size;

  QcBatcher *batcher; /* of the current model */
};

G_DEFINE_FINAL_TYPE(QcExec, qc_exec, QC_TYPE_MODEL_FILTER)
GST_ELEMENT_REGISTER_DEFINE(qexec, "qexec", GST_RANK_NONE, qc_exec_get_type())

static GObject *
prepare(QcModelFilter *filter, QcModel *model, GObject *previous, GError **error)
{
  guint n_outputs = qc_model_get_n_outputs(model);

  if (n_outputs < 1 || n_outputs > QC_GST_MAX_TENSORS) {
    g_set_error(error, QC_ERROR, QC_ERROR_LIMIT, "%s: has %u outputs; a stream carries 1 to %d",
                qc_model_get_name(model), n_outputs, QC_GST_MAX_TENSORS);
    return NULL;
  }

  g_autoptr(QcSession) session =
      qc_session_new(model, filter->device.backend, filter->device.threads, error);
  if (!session || (previous && !qc_session_follow(session, QC_SESSION(previous), error)))
    return NULL;
  qc_session_set_batch_size(session, QC_EXEC(filter)->batch_size);
  if (!previous)
    qc_element_post(filter, "qcore-device", "device", G_TYPE_STRING, qc_session_get_device(session),
                    NULL);
  return G_OBJECT(g_steal_pointer(&session));
}

static void
stop(QcTransform *transform)
{
  g_clear_object(&QC_EXEC(transform)->batcher);
  QC_TRANSFORM_CLASS(qc_exec_parent_class)->stop(transform);
}

static GstFlowReturn
switch_model(QcExec *self, GstBuffer *sample)
{
  QcModelFilter *filter = QC_MODEL_FILTER(self);
  GstFlowReturn flow = qc_transform_drain(QC_TRANSFORM(self));

  if (flow == GST_FLOW_OK)
    flow = qc_model_filter_update(filter, sample);
  if (flow != GST_FLOW_OK)
    return flow;
  qc_element_compare_preprocess(self, GST_BASE_TRANSFORM_SINK_PAD(self), filter->current.model);

  /* Frames in flight would delay each live result until later frames arrive. */
  gboolean overlap = !qc_transform_upstream_is_live(QC_TRANSFORM(self));
  GST_DEBUG_OBJECT(self, "batches %s overlap", overlap ? "may" : "do not");
  g_clear_object(&self->batcher);
  self->batcher = qc_batcher_new(QC_SESSION(filter->current.prepared), overlap);
  return GST_FLOW_OK;
}

static GstFlowReturn
queue_input(QcTransform *transform, GstBuffer *sample)
{
  QcExec *self = QC_EXEC(transform);
  QcModelFilter *filter = QC_MODEL_FILTER(self);
  g_autoptr(GError) error = NULL;
  GstFlowReturn flow = qc_model_filter_has_newer(filter) ? switch_model(self, sample) : GST_FLOW_OK;

  if (flow != GST_FLOW_OK)
    return flow;

  g_autoptr(GPtrArray) inputs =
      qc_pad_read_inputs(GST_BASE_TRANSFORM_SINK_PAD(self), sample, filter->current.model, &error);
  if (!inputs) {
    qc_error_name_sample(&error, sample);
    return qc_transform_fail(self, error);
  }
  /* A result waits for the rest of its batch. */
  if (GST_BUFFER_DURATION_IS_VALID(sample))
    qc_model_filter_raise_latency(filter, (self->batch_size - 1) * GST_BUFFER_DURATION(sample), 0);
  qc_batcher_push(self->batcher, (QcTensor **)inputs->pdata, inputs->len,
                  qc_buffer_with_mapping(sample, filter->current.model, inputs),
                  (GDestroyNotify)gst_mini_object_unref);
  return GST_FLOW_OK;
}

static void
set_output_caps(QcExec *self, GPtrArray *tensors)
{
  g_autoptr(GstCaps) caps = qc_gst_caps_new_tensors((QcTensor **)tensors->pdata, tensors->len);
  g_autoptr(GstCaps) input = gst_pad_get_current_caps(GST_BASE_TRANSFORM_SINK_PAD(self));
  const GValue *framerate = gst_structure_get_value(gst_caps_get_structure(input, 0), "framerate");

  if (framerate)
    gst_caps_set_value(caps, "framerate", framerate);
  qc_transform_set_output_caps(QC_TRANSFORM(self), caps);
}

static GstFlowReturn
generate_output(GstBaseTransform *base, GstBuffer **output)
{
  QcExec *self = QC_EXEC(base);
  g_autoptr(GstBuffer) sample = NULL;
  g_autoptr(GError) error = NULL;

  if (!self->batcher ||
      !qc_batcher_has_result(self->batcher, qc_transform_is_draining(QC_TRANSFORM(self))))
    return GST_FLOW_OK;

  GCancellable *flushing = qc_transform_get_cancellable(QC_TRANSFORM(self));
  g_cancellable_push_current(flushing);
  g_autoptr(GPtrArray) tensors = qc_batcher_pop(self->batcher, (gpointer *)&sample, &error);
  g_cancellable_pop_current(flushing);
  if (!tensors) {
    qc_error_name_sample(&error, sample);
    return qc_transform_fail(self, error);
  }
  set_output_caps(self, tensors);
  *output = qc_gst_buffer_new_tensors((QcTensor **)tensors->pdata, tensors->len);
  qc_buffer_copy_sample(*output, sample);
  qc_gst_buffer_set_generation(*output, QC_MODEL_FILTER(self)->current.generation);
  return GST_FLOW_OK;
}

static gboolean
handle_query(GstBaseTransform *base, GstPadDirection direction, GstQuery *query)
{
  if (!qc_gst_query_is_consumers(query))
    return GST_BASE_TRANSFORM_CLASS(qc_exec_parent_class)->query(base, direction, query);

  g_autoptr(QcModel) model = qc_model_filter_dup_model(QC_MODEL_FILTER(base));
  if (model)
    qc_gst_query_add_consumer(query, model);
  return FALSE;
}

static void
qc_exec_class_init(QcExecClass *klass)
{
  GST_DEBUG_CATEGORY_INIT(qexec_debug, "qexec", 0, "qexec");
  qc_element_class_describe(klass, "Model executor", "Filter/Converter",
                            "Runs a float or quantized model on tensors");
  qc_element_class_add_pad(klass, GST_PAD_SINK, QC_GST_TENSORS_CAPS);
  qc_element_class_add_pad(klass, GST_PAD_SRC, QC_GST_TENSORS_CAPS);
  qc_element_class_add_field(
      klass, offsetof(QcExec, batch_size),
      g_param_spec_uint("batch-size", "Batch size",
                        "Samples to run at once, for a GPU; results wait until as many have come",
                        1, QC_MAX_BATCH_SIZE, 1, QC_PARAM_READY));
  GST_BASE_TRANSFORM_CLASS(klass)->transform_caps = qc_transform_caps_to_template;
  GST_BASE_TRANSFORM_CLASS(klass)->generate_output = generate_output;
  GST_BASE_TRANSFORM_CLASS(klass)->query = handle_query;
  QC_TRANSFORM_CLASS(klass)->stop = stop;
  QC_TRANSFORM_CLASS(klass)->queue_input = queue_input;
  QC_MODEL_FILTER_CLASS(klass)->prepare = prepare;
}

static void
qc_exec_init(QcExec *self)
{
}
