#include "common/qc-source.h"

/* Written under the object's lock. */
typedef struct {
  guint64 position;
  guint64 length;
} QcSourcePrivate;

G_DEFINE_ABSTRACT_TYPE_WITH_PRIVATE(QcSource, qc_source, GST_TYPE_PUSH_SRC)

static GstFlowReturn
create(GstPushSrc *source, GstBuffer **buffer)
{
  QcSource *self = QC_SOURCE(source);
  QcSourcePrivate *priv = qc_source_get_instance_private(self);
  g_autoptr(GError) error = NULL;

  if (priv->position >= priv->length)
    return GST_FLOW_EOS;
  *buffer = QC_SOURCE_GET_CLASS(self)->read(self, priv->position, &error);
  if (!*buffer) {
    /* See QcStage for why this is not GST_FLOW_ERROR. */
    qc_element_post_error(self, error);
    gst_pad_push_event(GST_BASE_SRC_PAD(self), qc_gst_event_new_failed());
    return GST_FLOW_EOS;
  }
  GST_OBJECT_LOCK(self);
  priv->position++;
  GST_OBJECT_UNLOCK(self);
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

  QcSourcePrivate *priv = qc_source_get_instance_private(QC_SOURCE(source));
  GST_OBJECT_LOCK(source);
  if (GST_QUERY_TYPE(query) == GST_QUERY_POSITION)
    gst_query_set_position(query, format, priv->position);
  else
    gst_query_set_duration(query, format, priv->length);
  GST_OBJECT_UNLOCK(source);
  return TRUE;
}

static gboolean
start(GstElement *element, GError **error)
{
  QcSource *self = QC_SOURCE(element);
  QcSourcePrivate *priv = qc_source_get_instance_private(self);
  guint64 length;
  int limit;

  if (!QC_SOURCE_GET_CLASS(self)->start(self, &length, error))
    return FALSE;
  g_object_get(self, "num-buffers", &limit, NULL);
  GST_OBJECT_LOCK(self);
  *priv = (QcSourcePrivate){.length = limit < 0 ? length : MIN(length, (guint64)limit)};
  GST_OBJECT_UNLOCK(self);
  return TRUE;
}

static void
stop(GstElement *element)
{
  QC_SOURCE_GET_CLASS(element)->stop(QC_SOURCE(element));
}

static GstStateChangeReturn
change_state(GstElement *element, GstStateChange transition)
{
  return qc_element_change_state(element, transition, qc_source_parent_class, start, stop);
}

static void
qc_source_class_init(QcSourceClass *klass)
{
  GST_ELEMENT_CLASS(klass)->change_state = change_state;
  GST_BASE_SRC_CLASS(klass)->query = query_source;
  GST_PUSH_SRC_CLASS(klass)->create = create;
}

static void
qc_source_init(QcSource *self)
{
  gst_base_src_set_format(GST_BASE_SRC(self), GST_FORMAT_TIME);
}
