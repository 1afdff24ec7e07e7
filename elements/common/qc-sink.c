#include "common/qc-sink.h"

typedef struct {
  guint32 start_seqnum;
  gboolean run_failed;
  GCancellable *flushing;
} QcSinkPrivate;

G_DEFINE_ABSTRACT_TYPE_WITH_PRIVATE(QcSink, qc_sink, GST_TYPE_BASE_SINK)

static QcSinkPrivate *
private_of(gpointer self)
{
  return qc_sink_get_instance_private(self);
}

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
  QcSinkPrivate *priv = private_of(self);
  QcSinkClass *klass = QC_SINK_GET_CLASS(self);
  g_autoptr(GError) error = NULL;

  if (priv->run_failed || qc_element_sees_failure(self, priv->start_seqnum))
    return GST_FLOW_OK;
  GST_BASE_SINK_PREROLL_UNLOCK(self);
  g_cancellable_push_current(priv->flushing);
  gboolean done = buffer ? klass->write(self, buffer, &error) : klass->finish(self, &error);
  g_cancellable_pop_current(priv->flushing);
  GST_BASE_SINK_PREROLL_LOCK(self);

  if (g_cancellable_is_cancelled(priv->flushing))
    return GST_FLOW_FLUSHING;
  if (done)
    return GST_FLOW_OK;
  priv->run_failed = TRUE;
  qc_element_fail_run(self, error);
  return buffer ? GST_FLOW_ERROR : GST_FLOW_OK;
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
  return work(QC_SINK(sink), NULL);
}

static gboolean
handle_event(GstBaseSink *sink, GstEvent *event)
{
  QcSinkPrivate *priv = private_of(sink);

  if (qc_gst_event_is_failed(event))
    priv->run_failed = TRUE;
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
has_bin_beside(GstElement *element)
{
  g_autoptr(GstObject) parent = gst_element_get_parent(element);
  gboolean found = FALSE;

  if (!parent || !GST_IS_BIN(parent))
    return FALSE;
  GST_OBJECT_LOCK(parent);
  for (const GList *child = GST_BIN_CHILDREN(parent); child; child = child->next)
    found |= child->data != element && GST_IS_BIN(child->data);
  GST_OBJECT_UNLOCK(parent);
  return found || has_bin_beside(GST_ELEMENT(parent));
}

/* If no sink prerolls, it is a decodebin's streaming thread that takes the pipeline to PAUSED. The
 * application may then reach PLAYING before that thread is done, after which GstBin never passes
 * EOS on. So the sink reaches PLAYING only when data arrives, as it would behind a live source. */
static GstStateChangeReturn
play_when_data_arrives(GstBaseSink *sink)
{
  gboolean was_async = gst_base_sink_is_async_enabled(sink);

  gst_base_sink_set_async_enabled(sink, TRUE);
  GstStateChangeReturn result =
      GST_ELEMENT_CLASS(qc_sink_parent_class)
          ->change_state(GST_ELEMENT(sink), GST_STATE_CHANGE_PAUSED_TO_PLAYING);
  gst_base_sink_set_async_enabled(sink, was_async);
  return result;
}

static GstStateChangeReturn
change_state(GstElement *element, GstStateChange transition)
{
  QcSinkClass *klass = QC_SINK_GET_CLASS(element);
  QcSinkPrivate *priv = private_of(element);
  g_autoptr(GError) error = NULL;

  if (transition == GST_STATE_CHANGE_READY_TO_PAUSED) {
    priv->run_failed = FALSE;
    priv->start_seqnum = gst_util_seqnum_next();
    g_cancellable_reset(priv->flushing);
    if (!klass->start(QC_SINK(element), &error)) {
      qc_element_post_error(element, error);
      klass->stop(QC_SINK(element));
      return GST_STATE_CHANGE_FAILURE;
    }
  }
  if (transition == GST_STATE_CHANGE_PAUSED_TO_PLAYING && has_bin_beside(element))
    return play_when_data_arrives(GST_BASE_SINK(element));
  if (transition == GST_STATE_CHANGE_PAUSED_TO_READY)
    g_cancellable_cancel(priv->flushing);

  GstStateChangeReturn result =
      GST_ELEMENT_CLASS(qc_sink_parent_class)->change_state(element, transition);
  if (transition == GST_STATE_CHANGE_PAUSED_TO_READY) {
    klass->stop(QC_SINK(element));
    qc_element_forget_failure(element);
  }
  return result;
}

static void
finalize(GObject *object)
{
  g_object_unref(private_of(object)->flushing);
  qc_element_clear_fields(object);
  G_OBJECT_CLASS(qc_sink_parent_class)->finalize(object);
}

static void
qc_sink_class_init(QcSinkClass *klass)
{
  G_OBJECT_CLASS(klass)->finalize = finalize;
  GST_ELEMENT_CLASS(klass)->change_state = change_state;
  GST_BASE_SINK_CLASS(klass)->render = render;
  GST_BASE_SINK_CLASS(klass)->wait_event = wait_event;
  GST_BASE_SINK_CLASS(klass)->event = handle_event;
  GST_BASE_SINK_CLASS(klass)->query = handle_query;
}

static void
qc_sink_init(QcSink *self)
{
  private_of(self)->flushing = g_cancellable_new();
  /* A model arrives only at the end, and waiting for it would stall a tee's other branches. */
  gst_base_sink_set_async_enabled(GST_BASE_SINK(self), FALSE);
  gst_base_sink_set_sync(GST_BASE_SINK(self), FALSE);
  gst_base_sink_set_last_sample_enabled(GST_BASE_SINK(self), FALSE);
}
