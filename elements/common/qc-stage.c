#include "common/qc-stage.h"

#include <stdatomic.h>

typedef struct {
  GstPad *sink_pad;
  GstPad *src_pad;
  GstEvent *held_segment; /* waits for the first output caps, which must precede it */
  QcPreprocess *preprocess;
  GstFlowReturn flow;
  atomic_bool failed;
  gboolean finished;
} QcStagePrivate;

G_DEFINE_ABSTRACT_TYPE_WITH_PRIVATE(QcStage, qc_stage, GST_TYPE_ELEMENT)

static QcStagePrivate *
private_of(gpointer self)
{
  return qc_stage_get_instance_private(self);
}

GstPad *
qc_stage_get_src_pad(QcStage *self)
{
  return private_of(self)->src_pad;
}

QcPreprocess *
qc_stage_get_preprocess(QcStage *self)
{
  return private_of(self)->preprocess;
}

gboolean
qc_stage_has_ended(QcStage *self)
{
  return private_of(self)->failed || private_of(self)->finished;
}

gboolean
qc_stage_has_failed(QcStage *self)
{
  return private_of(self)->failed;
}

void
qc_stage_refuse(QcStage *self, GstFlowReturn flow)
{
  private_of(self)->flow = flow;
}

gboolean
qc_stage_is_live(QcStage *self)
{
  g_autoptr(GstQuery) query = gst_query_new_latency();
  gboolean live = FALSE;

  if (gst_pad_peer_query(private_of(self)->sink_pad, query))
    gst_query_parse_latency(query, &live, NULL, NULL);
  return live;
}

gboolean
qc_blame_sample(GstBuffer *sample, GError **error)
{
  g_autofree char *name = qc_gst_buffer_name_sample(sample);

  if (name)
    g_prefix_error(error, "%s: ", name);
  return FALSE;
}

static void
announce_caps(QcStagePrivate *priv, GstCaps *caps)
{
  g_autoptr(GstCaps) current = gst_pad_get_current_caps(priv->src_pad);

  if (!current || !gst_caps_is_strictly_equal(current, caps))
    gst_pad_push_event(priv->src_pad, gst_event_new_caps(caps));
  if (priv->held_segment)
    gst_pad_push_event(priv->src_pad, g_steal_pointer(&priv->held_segment));
}

static void
copy_framerate(QcStagePrivate *priv, GstCaps *caps)
{
  g_autoptr(GstCaps) input = gst_pad_get_current_caps(priv->sink_pad);
  const GValue *framerate =
      input ? gst_structure_get_value(gst_caps_get_structure(input, 0), "framerate") : NULL;

  if (framerate && gst_structure_has_name(gst_caps_get_structure(caps, 0), "other/tensors"))
    gst_caps_set_value(caps, "framerate", framerate);
}

void
qc_stage_push(QcStage *self, GstCaps *caps, GstBuffer *buffer, GstBuffer *origin)
{
  QcStagePrivate *priv = private_of(self);
  const char *path;
  guint64 index;
  int label;

  if (caps) {
    copy_framerate(priv, caps);
    announce_caps(priv, caps);
  }
  if (origin)
    gst_buffer_copy_into(buffer, origin, GST_BUFFER_COPY_TIMESTAMPS, 0, -1);
  if (origin && qc_gst_buffer_get_sample(origin, &path, &index, &label))
    qc_gst_buffer_set_sample(buffer, path, index, label);
  priv->flow = gst_pad_push(priv->src_pad, buffer);
}

/* A model comes only at the end. The gap lets a sink preroll, or a tee upstream would stall. */
static void
open_model_stream(QcStagePrivate *priv)
{
  g_autoptr(GstCaps) caps = gst_pad_get_pad_template_caps(priv->src_pad);
  GstSegment segment;

  gst_segment_init(&segment, GST_FORMAT_TIME);
  announce_caps(priv, caps);
  gst_pad_push_event(priv->src_pad, gst_event_new_segment(&segment));
  gst_pad_push_event(priv->src_pad, gst_event_new_gap(0, 0));
}

static void
abandon_stream(QcStagePrivate *priv)
{
  priv->failed = TRUE;
  gst_pad_push_event(priv->src_pad, qc_gst_event_new_failed());
  gst_pad_push_event(priv->src_pad, gst_event_new_eos());
}

void
qc_stage_fail(QcStage *self, const GError *error)
{
  qc_element_post_error(self, error);
  abandon_stream(private_of(self));
}

static GstFlowReturn
chain(GstPad *pad, GstObject *parent, GstBuffer *buffer)
{
  QcStage *self = QC_STAGE(parent);
  QcStagePrivate *priv = private_of(self);
  g_autoptr(GstCaps) caps = gst_pad_get_current_caps(pad);
  g_autoptr(GError) error = NULL;

  priv->flow = GST_FLOW_OK;
  GST_LOG_OBJECT(self, "%" GST_PTR_FORMAT, buffer);
  if (!priv->failed && !QC_STAGE_GET_CLASS(self)->process(self, buffer, caps, &error))
    qc_stage_fail(self, error);
  gst_buffer_unref(buffer);
  return priv->flow;
}

static void
finish_stream(QcStage *self)
{
  QcStageClass *klass = QC_STAGE_GET_CLASS(self);
  QcStagePrivate *priv = private_of(self);
  g_autoptr(GError) error = NULL;

  priv->finished = TRUE;
  priv->flow = GST_FLOW_OK;
  if (klass->finish && !klass->finish(self, &error)) {
    qc_stage_fail(self, error);
  } else if (priv->flow == GST_FLOW_NOT_LINKED || priv->flow == GST_FLOW_NOT_NEGOTIATED) {
    /* An event has no flow return by which the source could report this. */
    GST_ELEMENT_FLOW_ERROR(self, priv->flow);
  }
}

/* Returns whether the event goes on downstream. */
static gboolean
take_event(QcStage *self, GstEvent *event)
{
  QcStagePrivate *priv = private_of(self);
  QcStageClass *klass = QC_STAGE_GET_CLASS(self);
  g_autoptr(GError) error = NULL;

  /* A video's tags say nothing of a model, and would wait for the one under way. */
  if (klass->makes_models && GST_EVENT_TYPE(event) == GST_EVENT_TAG)
    return FALSE;
  if (klass->drain && !qc_gst_event_is_failed(event) && !klass->drain(self, &error)) {
    qc_stage_fail(self, error);
    return FALSE;
  }
  switch (GST_EVENT_TYPE(event)) {
  case GST_EVENT_CAPS:
    return FALSE;
  case GST_EVENT_SEGMENT:
    if (klass->makes_models)
      open_model_stream(priv);
    else if (gst_pad_has_current_caps(priv->src_pad))
      return TRUE;
    else
      gst_event_replace(&priv->held_segment, event);
    return FALSE;
  case GST_EVENT_GAP:
    return !klass->makes_models && priv->held_segment == NULL;
  case GST_EVENT_FLUSH_STOP:
    priv->finished = FALSE;
    return TRUE;
  case GST_EVENT_EOS:
    finish_stream(self);
    return !priv->failed;
  default:
    break;
  }

  QcPreprocess *preprocess = qc_gst_event_parse_preprocess(event);
  if (preprocess) {
    g_clear_pointer(&priv->preprocess, qc_preprocess_unref);
    priv->preprocess = preprocess;
  } else if (qc_gst_event_is_failed(event)) {
    abandon_stream(priv);
  }
  return !preprocess && !priv->failed;
}

static gboolean
sink_event(GstPad *pad, GstObject *parent, GstEvent *event)
{
  QcStage *self = QC_STAGE(parent);

  if (!GST_EVENT_IS_SERIALIZED(event) || (!private_of(self)->failed && take_event(self, event)))
    return gst_pad_event_default(pad, parent, event);
  gst_event_unref(event);
  return TRUE;
}

static gboolean
sink_query(GstPad *pad, GstObject *parent, GstQuery *query)
{
  QcStageClass *klass = QC_STAGE_GET_CLASS(parent);

  return klass->query ? klass->query(QC_STAGE(parent), pad, query)
                      : gst_pad_query_default(pad, parent, query);
}

static gboolean
start(GstElement *element, GError **error)
{
  QcStageClass *klass = QC_STAGE_GET_CLASS(element);

  return !klass->start || klass->start(QC_STAGE(element), error);
}

static void
stop(GstElement *element)
{
  QcStageClass *klass = QC_STAGE_GET_CLASS(element);
  QcStagePrivate *priv = private_of(element);

  if (klass->stop)
    klass->stop(QC_STAGE(element));
  gst_clear_event(&priv->held_segment);
  g_clear_pointer(&priv->preprocess, qc_preprocess_unref);
  priv->failed = FALSE;
  priv->finished = FALSE;
}

static GstStateChangeReturn
change_state(GstElement *element, GstStateChange transition)
{
  return qc_element_change_state(element, transition, qc_stage_parent_class, start, stop);
}

static GstPad *
add_pad(GstElement *element, const char *name)
{
  GstPad *pad = gst_pad_new_from_template(gst_element_get_pad_template(element, name), name);

  gst_element_add_pad(element, pad);
  return pad;
}

/* The subclass's pad templates cannot be reached yet in the instance initialiser. */
static void
constructed(GObject *object)
{
  QcStagePrivate *priv = private_of(object);

  G_OBJECT_CLASS(qc_stage_parent_class)->constructed(object);
  priv->sink_pad = add_pad(GST_ELEMENT(object), "sink");
  gst_pad_set_chain_function(priv->sink_pad, chain);
  gst_pad_set_event_function(priv->sink_pad, sink_event);
  gst_pad_set_query_function(priv->sink_pad, sink_query);
  GST_PAD_SET_ACCEPT_TEMPLATE(priv->sink_pad);
  GST_PAD_SET_ACCEPT_INTERSECT(priv->sink_pad);
  priv->src_pad = add_pad(GST_ELEMENT(object), "src");
}

static void
qc_stage_class_init(QcStageClass *klass)
{
  G_OBJECT_CLASS(klass)->constructed = constructed;
  GST_ELEMENT_CLASS(klass)->change_state = change_state;
}

static void
qc_stage_init(QcStage *self)
{
}
