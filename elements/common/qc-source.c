#include "common/qc-source.h"

#include <stdatomic.h>

#include "common/qc-task-thread.h"

typedef struct {
  _Atomic guint64 position, length;
  guint32 start_seqnum;
  GstTaskPool *thread;
} QcSourcePrivate;

G_DEFINE_ABSTRACT_TYPE_WITH_PRIVATE(QcSource, qc_source, GST_TYPE_PUSH_SRC)

static QcSourcePrivate *
private_of(gpointer self)
{
  return qc_source_get_instance_private(self);
}

static GstFlowReturn
create(GstPushSrc *source, GstBuffer **buffer)
{
  QcSourcePrivate *priv = private_of(source);
  g_autoptr(GError) error = NULL;

  if (priv->position >= priv->length)
    return GST_FLOW_EOS;
  *buffer = QC_SOURCE_GET_CLASS(source)->read(QC_SOURCE(source), priv->position, &error);
  if (!*buffer) {
    qc_element_fail_run(source, error);
    gst_pad_push_event(GST_BASE_SRC_PAD(source), qc_gst_event_new_failed());
    return GST_FLOW_ERROR;
  }
  priv->position++;
  return GST_FLOW_OK;
}

static gboolean
query_source(GstBaseSrc *source, GstQuery *query)
{
  GstFormat format = GST_FORMAT_UNDEFINED;

  if (GST_QUERY_TYPE(query) == GST_QUERY_POSITION)
    gst_query_parse_position(query, &format, NULL);
  else if (GST_QUERY_TYPE(query) == GST_QUERY_DURATION)
    gst_query_parse_duration(query, &format, NULL);
  if (format != GST_FORMAT_DEFAULT)
    return GST_BASE_SRC_CLASS(qc_source_parent_class)->query(source, query);

  if (GST_QUERY_TYPE(query) == GST_QUERY_POSITION)
    gst_query_set_position(query, format, private_of(source)->position);
  else
    gst_query_set_duration(query, format, private_of(source)->length);
  return TRUE;
}

static gboolean
stop(GstBaseSrc *source)
{
  QC_SOURCE_GET_CLASS(source)->stop(QC_SOURCE(source));
  gst_clear_object(&private_of(source)->thread);
  qc_element_forget_failure(source);
  return TRUE;
}

static gboolean
start(GstBaseSrc *source)
{
  QcSourcePrivate *priv = private_of(source);
  g_autoptr(GError) error = NULL;
  guint64 length = 0;
  int limit;

  priv->start_seqnum = gst_util_seqnum_next();
  if (QC_SOURCE_GET_CLASS(source)->start(QC_SOURCE(source), &length, &error))
    priv->thread = qc_task_thread_new(&error);
  if (!priv->thread) {
    qc_element_post_error(source, error);
    stop(source);
    return FALSE;
  }
  g_object_get(source, "num-buffers", &limit, NULL);
  priv->position = 0;
  priv->length = limit < 0 ? length : MIN(length, (guint64)limit);
  return TRUE;
}

/* GstBaseSrc follows any failure with an error of its own, such as "Internal data stream error". */
static gboolean
is_base_class_error(GstMessage *message)
{
  g_autoptr(GError) error = NULL;

  if (GST_MESSAGE_TYPE(message) == GST_MESSAGE_ERROR)
    gst_message_parse_error(message, &error, NULL);
  return error && (error->domain == GST_CORE_ERROR || error->domain == GST_STREAM_ERROR);
}

static gboolean
post_message(GstElement *element, GstMessage *message)
{
  QcSourcePrivate *priv = private_of(element);

  qc_task_thread_adopt(priv->thread, message);
  if (is_base_class_error(message)) {
    /* If the cause has been reported, this would add nothing. If not, a stock element has failed,
     * and the EOS that comes next must not pass for the end of a complete run. */
    gboolean start_failed = priv->thread == NULL;
    if (start_failed || qc_element_sees_failure(element, priv->start_seqnum)) {
      gst_message_unref(message);
      return TRUE;
    }
    qc_element_share_failure(element);
  }
  return GST_ELEMENT_CLASS(qc_source_parent_class)->post_message(element, message);
}

static void
finalize(GObject *object)
{
  qc_element_clear_fields(object);
  G_OBJECT_CLASS(qc_source_parent_class)->finalize(object);
}

static void
qc_source_class_init(QcSourceClass *klass)
{
  G_OBJECT_CLASS(klass)->finalize = finalize;
  GST_ELEMENT_CLASS(klass)->post_message = post_message;
  GST_BASE_SRC_CLASS(klass)->start = start;
  GST_BASE_SRC_CLASS(klass)->stop = stop;
  GST_BASE_SRC_CLASS(klass)->query = query_source;
  GST_PUSH_SRC_CLASS(klass)->create = create;
}

static void
qc_source_init(QcSource *self)
{
  gst_base_src_set_format(GST_BASE_SRC(self), GST_FORMAT_TIME);
}
