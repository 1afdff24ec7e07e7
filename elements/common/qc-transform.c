#include "common/qc-transform.h"

#include <stdatomic.h>

#define GST_CAT_DEFAULT qc_debug

typedef struct {
  GCancellable *cancellable;
  guint32 start_seqnum;
  atomic_bool failed, upstream_failed;
  gboolean draining;
} QcTransformPrivate;

G_DEFINE_ABSTRACT_TYPE_WITH_PRIVATE(QcTransform, qc_transform, GST_TYPE_BASE_TRANSFORM)

static QcTransformPrivate *
private_of(gpointer self)
{
  return qc_transform_get_instance_private(self);
}

GstFlowReturn
qc_transform_fail_at(QcTransform *self, const GError *error, const char *file, const char *function,
                     int line)
{
  QcTransformPrivate *priv = private_of(self);

  if (g_cancellable_is_cancelled(priv->cancellable))
    return GST_FLOW_FLUSHING;
  priv->failed = TRUE;
  qc_element_fail_run_at(self, error, file, function, line);
  /* A queue upstream passes no EOS on after a flow error, and an appsink's reader waits for one. */
  gst_pad_push_event(GST_BASE_TRANSFORM_SRC_PAD(self), qc_gst_event_new_failed());
  gst_pad_push_event(GST_BASE_TRANSFORM_SRC_PAD(self), gst_event_new_eos());
  return GST_FLOW_ERROR;
}

gboolean
qc_transform_run_has_failed(QcTransform *self)
{
  QcTransformPrivate *priv = private_of(self);

  return priv->failed || priv->upstream_failed || qc_element_sees_failure(self, priv->start_seqnum);
}

GstFlowReturn
qc_transform_drain(QcTransform *self)
{
  GstBaseTransform *base = GST_BASE_TRANSFORM(self);
  GstFlowReturn generated, pushed = GST_FLOW_OK;
  GstBuffer *output;

  private_of(self)->draining = TRUE;
  /* This goes on when downstream refuses, so that nothing from before a flush is left. */
  do {
    output = NULL;
    generated = GST_BASE_TRANSFORM_GET_CLASS(base)->generate_output(base, &output);
    if (output)
      pushed = gst_pad_push(base->srcpad, output);
  } while (output || generated == GST_FLOW_FLUSHING);
  private_of(self)->draining = FALSE;
  return generated == GST_FLOW_OK ? pushed : generated;
}

gboolean
qc_transform_is_draining(QcTransform *self)
{
  return private_of(self)->draining;
}

GCancellable *
qc_transform_get_cancellable(QcTransform *self)
{
  return private_of(self)->cancellable;
}

void
qc_transform_set_output_caps(QcTransform *self, GstCaps *caps)
{
  GstBaseTransform *base = GST_BASE_TRANSFORM(self);
  g_autoptr(GstCaps) current = gst_pad_get_current_caps(base->srcpad);

  if (!current || !gst_caps_is_strictly_equal(current, caps))
    gst_pad_set_caps(base->srcpad, caps);

  /* The segment has waited for the first caps. */
  GstEvent *segment =
      current ? NULL : gst_pad_get_sticky_event(base->sinkpad, GST_EVENT_SEGMENT, 0);
  if (segment)
    gst_pad_push_event(base->srcpad, segment);
}

GstCaps *
qc_transform_caps_to_template(GstBaseTransform *base, GstPadDirection direction, GstCaps *caps,
                              GstCaps *filter)
{
  g_autoptr(GstCaps) other =
      gst_pad_get_pad_template_caps(direction == GST_PAD_SINK ? base->srcpad : base->sinkpad);

  if (gst_caps_is_empty(caps))
    return gst_caps_new_empty();
  return filter ? gst_caps_intersect_full(filter, other, GST_CAPS_INTERSECT_FIRST)
                : g_steal_pointer(&other);
}

gboolean
qc_transform_upstream_is_live(QcTransform *self)
{
  g_autoptr(GstQuery) query = gst_query_new_latency();
  gboolean live = FALSE;

  if (gst_pad_peer_query(GST_BASE_TRANSFORM_SINK_PAD(self), query))
    gst_query_parse_latency(query, &live, NULL, NULL);
  return live;
}

void
qc_buffer_copy_sample(GstBuffer *output, GstBuffer *input)
{
  const char *path;
  guint64 index;
  int label;

  gst_buffer_copy_into(output, input, GST_BUFFER_COPY_TIMESTAMPS, 0, -1);
  if (qc_gst_buffer_get_mapping(input))
    qc_gst_buffer_set_mapping(output, qc_gst_buffer_get_mapping(input));
  if (!qc_gst_buffer_get_sample(input, &path, &index, &label))
    return;
  qc_gst_buffer_set_sample(output, path, index, label);
  qc_gst_buffer_set_dataset(output, qc_gst_buffer_get_dataset(input));
}

static GstFlowReturn
submit_input_buffer(GstBaseTransform *base, gboolean discont, GstBuffer *buffer)
{
  QcTransformClass *klass = QC_TRANSFORM_GET_CLASS(base);
  g_autoptr(GstBuffer) input = buffer;

  GST_LOG_OBJECT(base, "%" GST_PTR_FORMAT, input);
  if (private_of(base)->failed)
    return GST_FLOW_ERROR;
  if (klass->queue_input)
    return klass->queue_input(QC_TRANSFORM(base), input);
  return GST_BASE_TRANSFORM_CLASS(qc_transform_parent_class)
      ->submit_input_buffer(base, discont, g_steal_pointer(&input));
}

/* Gives out what must come before a serialized event. */
static void
catch_up(QcTransform *self, GstEvent *event)
{
  QcTransformClass *klass = QC_TRANSFORM_GET_CLASS(self);
  GstFlowReturn flow = qc_transform_drain(self);

  if (GST_EVENT_TYPE(event) != GST_EVENT_EOS || qc_transform_run_has_failed(self))
    return;
  if (klass->finish && flow == GST_FLOW_OK)
    flow = klass->finish(self);
  /* An event has no flow return by which the source could report this. */
  if (flow == GST_FLOW_NOT_LINKED || flow == GST_FLOW_NOT_NEGOTIATED)
    GST_ELEMENT_FLOW_ERROR(self, flow);
}

static gboolean
describes_only_input(GstBaseTransform *base, GstEvent *event)
{
  gboolean caps_follow_data = QC_TRANSFORM_GET_CLASS(base)->queue_input != NULL;
  g_autoptr(QcPreprocess) preprocess = qc_gst_event_parse_preprocess(event);

  switch (GST_EVENT_TYPE(event)) {
  case GST_EVENT_CAPS:
    return caps_follow_data;
  case GST_EVENT_SEGMENT:
  case GST_EVENT_GAP:
    return caps_follow_data && !gst_pad_has_current_caps(base->srcpad);
  default:
    return preprocess != NULL;
  }
}

static gboolean
sink_event(GstBaseTransform *base, GstEvent *event)
{
  QcTransformPrivate *priv = private_of(base);

  if (qc_gst_event_is_failed(event))
    priv->upstream_failed = TRUE;
  if (GST_EVENT_IS_SERIALIZED(event) && !priv->failed)
    catch_up(QC_TRANSFORM(base), event);
  if (GST_EVENT_TYPE(event) == GST_EVENT_FLUSH_START)
    g_cancellable_cancel(priv->cancellable);
  if (GST_EVENT_TYPE(event) == GST_EVENT_FLUSH_STOP)
    g_cancellable_reset(priv->cancellable);

  /* The stream downstream has ended at a failure, and only a flush can still matter there. */
  gboolean is_late = priv->failed && GST_EVENT_IS_SERIALIZED(event) &&
                     GST_EVENT_TYPE(event) != GST_EVENT_FLUSH_STOP;
  if (is_late || describes_only_input(base, event)) {
    gst_event_unref(event);
    return TRUE;
  }
  return GST_BASE_TRANSFORM_CLASS(qc_transform_parent_class)->sink_event(base, event);
}

static gboolean
stop(GstBaseTransform *base)
{
  QcTransformClass *klass = QC_TRANSFORM_GET_CLASS(base);

  if (klass->stop)
    klass->stop(QC_TRANSFORM(base));
  qc_element_forget_failure(base);
  return TRUE;
}

static gboolean
start(GstBaseTransform *base)
{
  QcTransformClass *klass = QC_TRANSFORM_GET_CLASS(base);
  QcTransformPrivate *priv = private_of(base);
  g_autoptr(GError) error = NULL;

  priv->failed = FALSE;
  priv->upstream_failed = FALSE;
  priv->start_seqnum = gst_util_seqnum_next();
  g_cancellable_reset(priv->cancellable);
  if (!klass->start || klass->start(QC_TRANSFORM(base), &error))
    return TRUE;
  qc_element_post_error(base, error);
  stop(base);
  return FALSE;
}

static GstStateChangeReturn
change_state(GstElement *element, GstStateChange transition)
{
  if (transition == GST_STATE_CHANGE_PAUSED_TO_READY)
    g_cancellable_cancel(private_of(element)->cancellable);
  return GST_ELEMENT_CLASS(qc_transform_parent_class)->change_state(element, transition);
}

static void
finalize(GObject *object)
{
  g_object_unref(private_of(object)->cancellable);
  qc_element_clear_fields(object);
  G_OBJECT_CLASS(qc_transform_parent_class)->finalize(object);
}

static void
qc_transform_class_init(QcTransformClass *klass)
{
  GstBaseTransformClass *base = GST_BASE_TRANSFORM_CLASS(klass);

  G_OBJECT_CLASS(klass)->finalize = finalize;
  GST_ELEMENT_CLASS(klass)->change_state = change_state;
  base->start = start;
  base->stop = stop;
  base->sink_event = sink_event;
  base->submit_input_buffer = submit_input_buffer;
  /* By default the query would go on downstream, where the buffers are of another kind. */
  base->propose_allocation = NULL;
}

static void
qc_transform_init(QcTransform *self)
{
  private_of(self)->cancellable = g_cancellable_new();
}
