/* Functions that were exported by accident, and stay for the programs that call them. */
#define QC_NO_DEPRECATION_WARNINGS
#include "qc-gst-query.h"

/**
 * qc_gst_sink_prepare_eos:
 * @sink: a sink that does not preroll, and is about to handle EOS
 *
 * A bin passes EOS on only if its latest state message said PLAYING. When a decodebin inside it
 * prerolls and no sink does, the message for PAUSED can be noted after that one, and the pipeline
 * never ends. This repeats the message for PLAYING where that can have happened.
 *
 * Deprecated: 0.2: A sink that prerolls avoids that race, and so do qcore's own.
 */
void
qc_gst_sink_prepare_eos(GstElement *sink)
{
  g_autoptr(GstObject) parent = gst_element_get_parent(sink);
  gboolean holds_bin = FALSE;

  if (!parent || !GST_IS_BIN(parent))
    return;
  GST_OBJECT_LOCK(parent);
  for (const GList *child = GST_BIN_CHILDREN(parent); child; child = child->next)
    holds_bin |= GST_IS_BIN(child->data);
  gboolean playing =
      GST_STATE(parent) == GST_STATE_PLAYING && GST_STATE_PENDING(parent) == GST_STATE_VOID_PENDING;
  GST_OBJECT_UNLOCK(parent);

  if (holds_bin && playing)
    gst_element_post_message(GST_ELEMENT(parent), gst_message_new_state_changed(
                                                      parent, GST_STATE_PLAYING, GST_STATE_PLAYING,
                                                      GST_STATE_VOID_PENDING));
  qc_gst_sink_prepare_eos(GST_ELEMENT(parent));
}
