#include "common/qc-stream-orientation.h"

#include "common/qc-element.h"

void
qc_element_class_add_orientation(gpointer klass, gsize offset)
{
  qc_element_class_add_field(
      klass, offset + offsetof(QcStreamOrientation, direction),
      g_param_spec_enum("video-direction", "Video direction",
                        "How to turn frames so that the model sees them upright; auto follows the "
                        "stream's orientation tag",
                        GST_TYPE_VIDEO_ORIENTATION_METHOD, GST_VIDEO_ORIENTATION_AUTO,
                        QC_PARAM_READY));
}

static gboolean
turns_pictures(GstObject *element)
{
  GstVideoOrientationMethod direction = GST_VIDEO_ORIENTATION_IDENTITY;

  if (GST_IS_VIDEO_DIRECTION(element))
    g_object_get(element, "video-direction", &direction, NULL);
  return direction != GST_VIDEO_ORIENTATION_IDENTITY ||
         g_str_equal(G_OBJECT_TYPE_NAME(element), "QcImageDec");
}

/* The videoflip of GStreamer 1.22 turns the frames, and passes the tag on as it was. So does
 * qimagedec, behind a parser. This is a GstPadForwardFunction. */
static gboolean
is_turned_upstream(GstPad *sink_pad, gpointer unused)
{
  g_autoptr(GstPad) peer = gst_pad_get_peer(sink_pad);
  g_autoptr(GstObject) parent = peer ? gst_pad_get_parent(peer) : NULL;

  return parent && (turns_pictures(parent) || gst_pad_forward(peer, is_turned_upstream, NULL));
}

void
qc_stream_orientation_follow(QcStreamOrientation *self, GstPad *sink_pad, GstEvent *event)
{
  GstTagList *tags;

  if (GST_EVENT_TYPE(event) == GST_EVENT_STREAM_START)
    self->tagged = GST_VIDEO_ORIENTATION_IDENTITY;
  if (GST_EVENT_TYPE(event) != GST_EVENT_TAG)
    return;
  gst_event_parse_tag(event, &tags);
  if (gst_video_orientation_from_tag(tags, &self->tagged) &&
      self->tagged != GST_VIDEO_ORIENTATION_IDENTITY && is_turned_upstream(sink_pad, NULL))
    self->tagged = GST_VIDEO_ORIENTATION_IDENTITY;
}

QcOrientation
qc_stream_orientation_get(const QcStreamOrientation *self)
{
  static const QcOrientation methods[GST_VIDEO_ORIENTATION_CUSTOM + 1] = {
      [GST_VIDEO_ORIENTATION_90R] = {.mirror_y = TRUE, .transpose = TRUE},
      [GST_VIDEO_ORIENTATION_180] = {.mirror_x = TRUE, .mirror_y = TRUE},
      [GST_VIDEO_ORIENTATION_90L] = {.mirror_x = TRUE, .transpose = TRUE},
      [GST_VIDEO_ORIENTATION_HORIZ] = {.mirror_x = TRUE},
      [GST_VIDEO_ORIENTATION_VERT] = {.mirror_y = TRUE},
      [GST_VIDEO_ORIENTATION_UL_LR] = {.transpose = TRUE},
      [GST_VIDEO_ORIENTATION_UR_LL] = {.mirror_x = TRUE, .mirror_y = TRUE, .transpose = TRUE},
  };

  return methods[self->direction == GST_VIDEO_ORIENTATION_AUTO ? self->tagged : self->direction];
}
