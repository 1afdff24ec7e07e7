#include "common/qc-sink.h"

typedef struct {
  gboolean failed;
} QcSinkPrivate;

G_DEFINE_ABSTRACT_TYPE_WITH_PRIVATE(QcSink, qc_sink, GST_TYPE_BASE_SINK)

void
qc_sink_post_written(QcSink *self, const char *path, QcModel *model)
{
  g_autofree char *location = g_utf8_make_valid(path, -1);

  qc_element_post(self, "qcore-written", "location", G_TYPE_STRING, location,
                  model ? "model" : NULL, QC_TYPE_MODEL, model, NULL);
}

static GstFlowReturn
render(GstBaseSink *sink, GstBuffer *buffer)
{
  QcSink *self = QC_SINK(sink);
  QcSinkPrivate *priv = qc_sink_get_instance_private(self);
  g_autoptr(GstCaps) caps = gst_pad_get_current_caps(GST_BASE_SINK_PAD(sink));
  g_autoptr(GError) error = NULL;

  if (!priv->failed && !QC_SINK_GET_CLASS(self)->write(self, buffer, caps, &error)) {
    qc_element_post_error(self, error);
    priv->failed = TRUE;
  }
  return GST_FLOW_OK;
}

static gboolean
handle_event(GstBaseSink *sink, GstEvent *event)
{
  QcSink *self = QC_SINK(sink);
  QcSinkPrivate *priv = qc_sink_get_instance_private(self);
  g_autoptr(GError) error = NULL;

  if (qc_gst_event_is_failed(event))
    priv->failed = TRUE;
  if (GST_EVENT_TYPE(event) == GST_EVENT_EOS && !priv->failed &&
      !QC_SINK_GET_CLASS(self)->finish(self, &error))
    qc_element_post_error(self, error);
  if (GST_EVENT_TYPE(event) == GST_EVENT_EOS)
    qc_gst_sink_prepare_eos(GST_ELEMENT(sink));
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
  return qc_element_change_state(element, transition, qc_sink_parent_class, start, stop);
}

static void
qc_sink_class_init(QcSinkClass *klass)
{
  GST_ELEMENT_CLASS(klass)->change_state = change_state;
  GST_BASE_SINK_CLASS(klass)->render = render;
  GST_BASE_SINK_CLASS(klass)->event = handle_event;
  GST_BASE_SINK_CLASS(klass)->query = handle_query;
}

static void
qc_sink_init(QcSink *self)
{
  /* A model arrives only at the end: waiting for it to preroll would stall a tee's other branches.
   */
  gst_base_sink_set_async_enabled(GST_BASE_SINK(self), FALSE);
  gst_base_sink_set_sync(GST_BASE_SINK(self), FALSE);
  gst_base_sink_set_last_sample_enabled(GST_BASE_SINK(self), FALSE);
}
