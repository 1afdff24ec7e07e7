#include "common/qc-failure.h"

#define FAILURE_CONTEXT "qcore.failed"
#define REMINDER_KEY "qcore-reminder"
#define REMINDER_DELAY_MS 500

void
qc_element_share_failure(gpointer element)
{
  GstContext *context = gst_context_new(FAILURE_CONTEXT, FALSE);

  gst_structure_set(gst_context_writable_structure(context), "seqnum", G_TYPE_UINT,
                    gst_util_seqnum_next(), NULL);
  gst_element_post_message(element, gst_message_new_have_context(element, context));
}

gboolean
qc_element_sees_failure(gpointer element, guint32 start)
{
  g_autoptr(GstObject) parent = gst_object_get_parent(element);
  if (parent)
    return qc_element_sees_failure(parent, start);

  g_autoptr(GstContext) context = gst_element_get_context(element, FAILURE_CONTEXT);
  guint seqnum;
  return context && gst_structure_get_uint(gst_context_get_structure(context), "seqnum", &seqnum) &&
         gst_util_seqnum_compare(seqnum, start) > 0;
}

static gboolean
repeat_error(gpointer message)
{
  gst_element_post_message(GST_ELEMENT(GST_MESSAGE_SRC(message)), gst_message_ref(message));
  return G_SOURCE_REMOVE;
}

static void
remove_source(gpointer source)
{
  g_source_destroy(source);
  g_source_unref(source);
}

/* After an error, a bin gives up prerolling, so no other message will ever come. A program that
 * quits its main loop from a sync handler, as gst-launch-1.0 does, misses an error that comes
 * before that loop runs. So the error is posted again if a loop runs and the element is not
 * stopped. */
static void
remind_of_error(gpointer element, const GError *error)
{
  g_autofree char *text = qc_gst_printable(error->message);
  g_autoptr(GError) printable = g_error_new_literal(error->domain, error->code, text);
  GSource *source = g_timeout_source_new(REMINDER_DELAY_MS);

  g_source_set_callback(source, repeat_error,
                        gst_message_new_error(element, printable, "repeated, as nothing stopped"),
                        (GDestroyNotify)gst_mini_object_unref);
  g_source_attach(source, NULL);
  g_object_set_data_full(element, REMINDER_KEY, source, remove_source);
}

void
qc_element_fail_run_at(gpointer element, const GError *error, const char *file,
                       const char *function, int line)
{
  GST_OBJECT_LOCK(element);
  gboolean prerolling = GST_STATE(element) != GST_STATE_PLAYING;
  GST_OBJECT_UNLOCK(element);

  qc_element_post_problem(element, GST_MESSAGE_ERROR, error, file, function, line);
  qc_element_share_failure(element);
  if (prerolling && error)
    remind_of_error(element, error);
}

void
qc_element_forget_failure(gpointer element)
{
  g_object_set_data(element, REMINDER_KEY, NULL);
}
