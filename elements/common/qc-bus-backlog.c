#include "common/qc-bus-backlog.h"

/* Both must be passed, so a reader that is only slow loses nothing. */
#define MAX_UNREAD_BYTES (4 << 20)
#define MAX_UNREAD_TIME G_TIME_SPAN_SECOND

static GstMessage *
peek_application_bus(gpointer element)
{
  g_autoptr(GstObject) parent = gst_object_get_parent(element);
  if (parent)
    return peek_application_bus(parent);

  g_autoptr(GstBus) bus = gst_element_get_bus(element);
  return bus ? gst_bus_peek(bus) : NULL;
}

gboolean
qc_bus_backlog_admit(QcBusBacklog *self, gpointer element, gsize bytes)
{
  g_autoptr(GstMessage) oldest = peek_application_bus(element);
  gint64 now = g_get_monotonic_time();

  if (!oldest || gst_message_get_seqnum(oldest) != self->oldest_seqnum) {
    self->oldest_seqnum = oldest ? gst_message_get_seqnum(oldest) : GST_SEQNUM_INVALID;
    self->oldest_since = now;
    self->bytes = 0;
  }
  if (self->bytes < MAX_UNREAD_BYTES || now - self->oldest_since < MAX_UNREAD_TIME) {
    self->bytes += bytes;
    return TRUE;
  }
  if (!self->warned)
    qc_element_post_warning(element,
                            "no one reads the bus, so results are not posted until someone "
                            "does; set post-messages=false if they are not wanted");
  self->warned = TRUE;
  return FALSE;
}
