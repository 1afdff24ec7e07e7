/**
 * SECTION:element-qquantize
 * @title: qquantize
 *
 * Quantizes each model that arrives, with the options of #QcQuantizer. A droppable buffer is a
 * snapshot that a later one will replace. Those are quantized in the source pad's task, so that the
 * stream flows on, and of those that wait only the newest is.
 *
 * Unless `check` is off, it compares any other model with the float one on a few samples. It posts
 * `qcore-check` with the `check`, a #QcCheck, and its `verdict`, and warns if that is "poor".
 *
 * ## Example launch line
 * |[
 * gst-launch-1.0 qtensorsrc location=x.npy ! qobserve model=net.onnx ! qquantize method=kl \
 *     ! qexport location=q.onnx
 * ]|
 */
#include "qc-elements.h"

#include "common/qc-model-support.h"
#include "common/qc-task-thread.h"
#include "common/qc-transform.h"
#include "evaluate/qc-check.h"
#include "model/qc-quantizer.h"

GST_DEBUG_CATEGORY_STATIC(qquantize_debug);
#define GST_CAT_DEFAULT qquantize_debug

G_DECLARE_FINAL_TYPE(QcQuantize, qc_quantize, QC, QUANTIZE, QcTransform)

struct _QcQuantize {
  QcTransform parent;
  QcQuantizer *options;
  gboolean checks;

  QcQuantizer *quantizer; /* the options as they were at the start */
  GstTaskPool *thread;
  gboolean warned;

  GMutex lock; /* guards the rest */
  GCond idle;
  GstBuffer *waiting; /* the newest snapshot that the task has not begun */
  gboolean working;
  GstFlowReturn task_flow;
};

G_DEFINE_FINAL_TYPE(QcQuantize, qc_quantize, QC_TYPE_TRANSFORM)
GST_ELEMENT_REGISTER_DEFINE(qquantize, "qquantize", GST_RANK_NONE, qc_quantize_get_type())

static QcQuantizer *
copy_options(QcQuantize *self)
{
  g_autoptr(GPtrArray) properties = qc_type_copy_properties(QC_TYPE_QUANTIZER, 0);
  QcQuantizer *copy = qc_quantizer_new();

  for (guint i = 0; i < properties->len; i++) {
    const char *name = g_param_spec_get_name(properties->pdata[i]);
    g_auto(GValue) value = G_VALUE_INIT;

    g_object_get_property(G_OBJECT(self), name, &value);
    g_object_set_property(G_OBJECT(copy), name, &value);
  }
  return copy;
}

static gboolean
start(QcTransform *transform, GError **error)
{
  QcQuantize *self = QC_QUANTIZE(transform);
  g_autofree char *platform = NULL;

  qc_element_take_object(self, &self->quantizer, copy_options(self));
  if (!qc_quantizer_check(self->quantizer, NULL, error))
    return FALSE;
  g_object_get(self->quantizer, "platform", &platform, NULL);
  gboolean is_key_file = platform && strpbrk(platform, "./");
  return !is_key_file || qc_gst_pad_protect_inputs(GST_BASE_TRANSFORM_SRC_PAD(self),
                                                   (const char *[]){platform, NULL}, error);
}

static void
stop(QcTransform *transform)
{
  QcQuantize *self = QC_QUANTIZE(transform);

  gst_pad_stop_task(GST_BASE_TRANSFORM_SRC_PAD(self));
  gst_clear_object(&self->thread);
  gst_clear_buffer(&self->waiting);
  self->working = self->warned = FALSE;
  self->task_flow = GST_FLOW_OK;
  qc_element_take_object(self, &self->quantizer, NULL);
}

static gboolean
check(QcQuantize *self, QcModel *quantized, QcModel *calibrated, GError **error)
{
  guint threads;

  g_object_get(self->quantizer, "threads", &threads, NULL);
  g_autoptr(QcCheck) outcome = qc_check_run(
      quantized, calibrated, threads, qc_transform_get_cancellable(QC_TRANSFORM(self)), error);
  if (!outcome)
    return FALSE;

  QcGrade verdict = qc_check_get_verdict(outcome);
  qc_element_post(self, "qcore-check", "check", QC_TYPE_CHECK, outcome, "verdict", G_TYPE_STRING,
                  qc_grade_name(verdict), NULL);
  if (verdict == QC_GRADE_POOR)
    qc_element_post_warning(self, "the check's verdict is poor: %s", qc_check_get_remark(outcome));
  return TRUE;
}

static GstFlowReturn
quantize(QcQuantize *self, GstBuffer *input, GstBuffer **output)
{
  GCancellable *flushing = qc_transform_get_cancellable(QC_TRANSFORM(self));
  g_autoptr(GError) error = NULL;
  QcModel *model = qc_buffer_require_model(input, &error);

  g_cancellable_push_current(flushing);
  g_autoptr(QcModel) quantized = model ? qc_quantizer_run(self->quantizer, model, &error) : NULL;
  g_cancellable_pop_current(flushing);
  if (!quantized)
    return qc_transform_fail(self, error);

  /* Snapshots would all give the same warnings. */
  if (!self->warned || !GST_BUFFER_FLAG_IS_SET(input, GST_BUFFER_FLAG_DROPPABLE))
    for (const char *const *warning = qc_model_get_warnings(quantized); *warning; warning++)
      qc_element_post_warning(self, "%s", *warning);
  self->warned = TRUE;
  if (self->checks && !GST_BUFFER_FLAG_IS_SET(input, GST_BUFFER_FLAG_DROPPABLE) &&
      !check(self, quantized, model, &error))
    return qc_transform_fail(self, error);
  *output = qc_gst_buffer_new_model(quantized);
  gst_buffer_copy_into(*output, input, GST_BUFFER_COPY_FLAGS | GST_BUFFER_COPY_TIMESTAMPS, 0, -1);
  return GST_FLOW_OK;
}

/* The task's loop. It pauses itself when nothing waits, or after an error. */
static void
quantize_waiting(gpointer element)
{
  QcQuantize *self = element;
  GstBuffer *output = NULL;

  g_mutex_lock(&self->lock);
  g_autoptr(GstBuffer) snapshot = g_steal_pointer(&self->waiting);
  g_mutex_unlock(&self->lock);
  GstFlowReturn flow = snapshot ? quantize(self, snapshot, &output) : GST_FLOW_OK;
  if (output)
    flow = gst_pad_push(GST_BASE_TRANSFORM_SRC_PAD(self), output);

  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&self->lock);
  if (flow <= GST_FLOW_NOT_NEGOTIATED) {
    self->task_flow = flow;
    gst_clear_buffer(&self->waiting);
  }
  if (!self->waiting) {
    gst_pad_pause_task(GST_BASE_TRANSFORM_SRC_PAD(self));
    self->working = FALSE;
    g_cond_signal(&self->idle);
  }
}

static GstFlowReturn
queue_snapshot(QcQuantize *self, GstBuffer *snapshot)
{
  g_autoptr(GError) error = NULL;

  if (!self->thread)
    self->thread = qc_task_thread_new(&error);
  if (!self->thread)
    return qc_transform_fail(self, error);

  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&self->lock);
  if (self->task_flow != GST_FLOW_OK)
    return self->task_flow;
  if (self->waiting)
    GST_DEBUG_OBJECT(self, "dropping a stale snapshot");
  gst_buffer_replace(&self->waiting, snapshot);
  self->working =
      gst_pad_start_task(GST_BASE_TRANSFORM_SRC_PAD(self), quantize_waiting, self, NULL);
  return GST_FLOW_OK;
}

static GstFlowReturn
wait_for_task(QcQuantize *self, gboolean drop_waiting)
{
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&self->lock);

  if (drop_waiting)
    gst_clear_buffer(&self->waiting);
  while (self->working)
    g_cond_wait(&self->idle, &self->lock);
  return self->task_flow;
}

static GstFlowReturn
generate_output(GstBaseTransform *base, GstBuffer **output)
{
  QcQuantize *self = QC_QUANTIZE(base);
  g_autoptr(GstBuffer) input = g_steal_pointer(&base->queued_buf);

  if (!input)
    return qc_transform_is_draining(QC_TRANSFORM(self)) ? wait_for_task(self, FALSE) : GST_FLOW_OK;
  if (GST_BUFFER_FLAG_IS_SET(input, GST_BUFFER_FLAG_DROPPABLE))
    return queue_snapshot(self, input);

  GstFlowReturn flow = wait_for_task(self, TRUE);
  return flow == GST_FLOW_OK ? quantize(self, input, output) : flow;
}

static gboolean
handle_query(GstBaseTransform *base, GstPadDirection direction, GstQuery *query)
{
  QcModel *model = qc_gst_query_parse_needs(query);
  g_autoptr(QcQuantizer) quantizer = qc_element_dup_object(base, &QC_QUANTIZE(base)->quantizer);
  g_autoptr(GError) error = NULL;

  if (model && quantizer) {
    if (qc_quantizer_check(quantizer, model, &error))
      qc_gst_query_add_needs(query, qc_quantizer_get_needs(quantizer) |
                                        (QC_QUANTIZE(base)->checks ? QC_NEEDS_CHECK : 0));
    else
      qc_gst_query_refuse_model(query, error);
  }
  return GST_BASE_TRANSFORM_CLASS(qc_quantize_parent_class)->query(base, direction, query);
}

static gboolean
post_message(GstElement *element, GstMessage *message)
{
  qc_task_thread_adopt(QC_QUANTIZE(element)->thread, message);
  return GST_ELEMENT_CLASS(qc_quantize_parent_class)->post_message(element, message);
}

static void
finalize(GObject *object)
{
  g_mutex_clear(&QC_QUANTIZE(object)->lock);
  g_cond_clear(&QC_QUANTIZE(object)->idle);
  G_OBJECT_CLASS(qc_quantize_parent_class)->finalize(object);
}

static void
qc_quantize_class_init(QcQuantizeClass *klass)
{
  GST_DEBUG_CATEGORY_INIT(qquantize_debug, "qquantize", 0, "qquantize");
  qc_element_class_describe(klass, "Quantizer", "Filter/Converter",
                            "Turns a model with statistics into an int8 model; of snapshots that "
                            "come faster than that, it takes the newest");
  qc_element_class_add_pad(klass, GST_PAD_SINK, QC_GST_MODEL_CAPS);
  qc_element_class_add_pad(klass, GST_PAD_SRC, QC_GST_MODEL_CAPS);
  qc_element_class_mirror(klass, offsetof(QcQuantize, options), QC_TYPE_QUANTIZER);
  qc_element_class_add_field(
      klass, offsetof(QcQuantize, checks),
      g_param_spec_boolean(
          "check", "Check",
          "Compare the result with the float model on a few samples, and give a verdict", TRUE,
          QC_PARAM_READY));
  G_OBJECT_CLASS(klass)->finalize = finalize;
  GST_ELEMENT_CLASS(klass)->post_message = post_message;
  GST_BASE_TRANSFORM_CLASS(klass)->generate_output = generate_output;
  GST_BASE_TRANSFORM_CLASS(klass)->query = handle_query;
  QC_TRANSFORM_CLASS(klass)->start = start;
  QC_TRANSFORM_CLASS(klass)->stop = stop;
}

static void
qc_quantize_init(QcQuantize *self)
{
  self->options = qc_quantizer_new();
  g_mutex_init(&self->lock);
  g_cond_init(&self->idle);
}
