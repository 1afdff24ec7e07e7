#include "common/qc-sink.h"

typedef struct {
  gboolean failed;
  GCancellable *flushing;
} QcSinkPrivate;

G_DEFINE_ABSTRACT_TYPE_WITH_PRIVATE(QcSink, qc_sink, GST_TYPE_BASE_SINK)

void
qc_sink_post_written(QcSink *self, const char *path, QcModel *model)
{
  g_autofree char *location = g_utf8_make_valid(path, -1);

  qc_element_post(self, "qcore-written", "location", G_TYPE_STRING, location,
                  model ? "model" : NULL, QC_TYPE_MODEL, model, NULL);
}

/* Writes `buffer`, or with NULL finishes the stream. Either can take long, and a change of state
 * needs the preroll lock before it can stop the sink, so the work is done without that lock. */
static GstFlowReturn
work(QcSink *self, GstBuffer *buffer)
{
  QcSinkPrivate *priv = qc_sink_get_instance_private(self);
  QcSinkClass *klass = QC_SINK_GET_CLASS(self);
  g_autoptr(GstCaps) caps = gst_pad_get_current_caps(GST_BASE_SINK_PAD(self));
  g_autoptr(GError) error = NULL;

  if (priv->failed)
    return GST_FLOW_OK;
  GST_BASE_SINK_PREROLL_UNLOCK(self);
  g_cancellable_push_current(priv->flushing);
  gboolean done = buffer ? klass->write(self, buffer, caps, &error) : klass->finish(self, &error);
  g_cancellable_pop_current(priv->flushing);
  GST_BASE_SINK_PREROLL_LOCK(self);

  if (g_cancellable_is_cancelled(priv->flushing))
    return GST_FLOW_FLUSHING;
  if (!done) {
    qc_element_post_error(self, error);
    priv->failed = TRUE;
  }
  return GST_FLOW_OK;
}

static GstFlowReturn
render(GstBaseSink *sink, GstBuffer *buffer)
{
  return work(QC_SINK(sink), buffer);
}

static GstFlowReturn
wait_event(GstBaseSink *sink, GstEvent *event)
{
  GstFlowReturn flow = GST_BASE_SINK_CLASS(qc_sink_parent_class)->wait_event(sink, event);

  if (flow != GST_FLOW_OK || GST_EVENT_TYPE(event) != GST_EVENT_EOS)
    return flow;
  flow = work(QC_SINK(sink), NULL);
  qc_gst_sink_prepare_eos(GST_ELEMENT(sink));
  return flow;
}

static gboolean
handle_event(GstBaseSink *sink, GstEvent *event)
{
  QcSinkPrivate *priv = qc_sink_get_instance_private(QC_SINK(sink));

  if (qc_gst_event_is_failed(event))
    priv->failed = TRUE;
  else if (GST_EVENT_TYPE(event) == GST_EVENT_FLUSH_START)
    g_cancellable_cancel(priv->flushing);
  else if (GST_EVENT_TYPE(event) == GST_EVENT_FLUSH_STOP)
    g_cancellable_reset(priv->flushing);
  return GST_BASE_SINK_CLASS(qc_sink_parent_class)->event(sink, event);
}

static gboolean
handle_query(GstBaseSink *sink, GstQuery *query)
{
  if (GST_QUERY_TYPE(query) != GST_QUERY_CUSTOM)
    return GST_BASE_SINK_CLASS(qc_sink_parent_class)->query(sink, query);
  QC_SINK_GET_CLASS(sink)->answer(QC_SINK(sink), query);
  return FALSE;
}

static gboolean
start(GstElement *element, GError **error)
{
  QcSink *self = QC_SINK(element);
  QcSinkPrivate *priv = qc_sink_get_instance_private(self);

  priv->failed = FALSE;
  g_cancellable_reset(priv->flushing);
  return QC_SINK_GET_CLASS(self)->start(self, error);
}

static void
stop(GstElement *element)
{
  QC_SINK_GET_CLASS(element)->stop(QC_SINK(element));
}

static GstStateChangeReturn
change_state(GstElement *element, GstStateChange transition)
{
  QcSinkPrivate *priv = qc_sink_get_instance_private(QC_SINK(element));

  if (transition == GST_STATE_CHANGE_PAUSED_TO_READY)
    g_cancellable_cancel(priv->flushing);
  return qc_element_change_state(element, transition, qc_sink_parent_class, start, stop);
}

static void
finalize(GObject *object)
{
  QcSinkPrivate *priv = qc_sink_get_instance_private(QC_SINK(object));

  g_object_unref(priv->flushing);
  G_OBJECT_CLASS(qc_sink_parent_class)->finalize(object);
}

static void
qc_sink_class_init(QcSinkClass *klass)
{
  GST_ELEMENT_CLASS(klass)->change_state = change_state;
  G_OBJECT_CLASS(klass)->finalize = finalize;
  GST_BASE_SINK_CLASS(klass)->render = render;
  GST_BASE_SINK_CLASS(klass)->wait_event = wait_event;
  GST_BASE_SINK_CLASS(klass)->event = handle_event;
  GST_BASE_SINK_CLASS(klass)->query = handle_query;
}

static void
qc_sink_init(QcSink *self)
{
  QcSinkPrivate *priv = qc_sink_get_instance_private(self);

  priv->flushing = g_cancellable_new();
  /* A model arrives only at the end: waiting for it to preroll would stall a tee's other branches.
   */
  gst_base_sink_set_async_enabled(GST_BASE_SINK(self), FALSE);
  gst_base_sink_set_sync(GST_BASE_SINK(self), FALSE);
  gst_base_sink_set_last_sample_enabled(GST_BASE_SINK(self), FALSE);
}
