#include "common/qc-task-thread.h"

#include "base/qc-error.h"

G_DECLARE_FINAL_TYPE(QcTaskThread, qc_task_thread, QC, TASK_THREAD, GstTaskPool)

struct _QcTaskThread {
  GstTaskPool parent;
  GAsyncQueue *calls;
};

/* One with no function ends the thread. */
typedef struct {
  GstTaskPoolFunction function;
  gpointer data;
  GAsyncQueue *returned; /* gets an item when the function has returned */
} Call;

G_DEFINE_FINAL_TYPE(QcTaskThread, qc_task_thread, GST_TYPE_TASK_POOL)

static gpointer
serve(gpointer queue)
{
  g_autoptr(GAsyncQueue) calls = queue;

  for (;;) {
    g_autofree Call *call = g_async_queue_pop(calls);
    if (!call->function)
      return NULL;
    call->function(call->data);
    g_async_queue_push(call->returned, call->returned);
    g_async_queue_unref(call->returned);
  }
}

static gpointer
push(GstTaskPool *pool, GstTaskPoolFunction function, gpointer data, GError **error)
{
  GAsyncQueue *returned = g_async_queue_new();
  Call call = {function, data, g_async_queue_ref(returned)};

  g_async_queue_push(QC_TASK_THREAD(pool)->calls, g_memdup2(&call, sizeof call));
  return returned;
}

/* A task reports that it has stopped while its thread still holds a reference to it. */
static void
join(GstTaskPool *pool, gpointer returned)
{
  g_async_queue_pop(returned);
  g_async_queue_unref(returned);
}

static void
finalize(GObject *object)
{
  g_async_queue_push(QC_TASK_THREAD(object)->calls, g_new0(Call, 1));
  g_async_queue_unref(QC_TASK_THREAD(object)->calls);
  G_OBJECT_CLASS(qc_task_thread_parent_class)->finalize(object);
}

static void
qc_task_thread_class_init(QcTaskThreadClass *klass)
{
  G_OBJECT_CLASS(klass)->finalize = finalize;
  GST_TASK_POOL_CLASS(klass)->push = push;
  GST_TASK_POOL_CLASS(klass)->join = join;
}

static void
qc_task_thread_init(QcTaskThread *self)
{
  self->calls = g_async_queue_new_full(g_free);
}

GstTaskPool *
qc_task_thread_new(GError **error)
{
  g_autoptr(QcTaskThread) self = gst_object_ref_sink(g_object_new(qc_task_thread_get_type(), NULL));
  g_autoptr(GError) cause = NULL;
  g_autoptr(GThread) thread =
      g_thread_try_new("qcore", serve, g_async_queue_ref(self->calls), &cause);

  if (thread)
    return GST_TASK_POOL(g_steal_pointer(&self));
  g_async_queue_unref(self->calls);
  g_set_error(error, QC_ERROR, QC_ERROR_LIMIT, "the system refused a thread: %s", cause->message);
  return NULL;
}

void
qc_task_thread_adopt(GstTaskPool *thread, GstMessage *message)
{
  GstStreamStatusType type;

  if (GST_MESSAGE_TYPE(message) != GST_MESSAGE_STREAM_STATUS)
    return;
  gst_message_parse_stream_status(message, &type, NULL);
  if (type == GST_STREAM_STATUS_TYPE_CREATE)
    gst_task_set_pool(g_value_get_object(gst_message_get_stream_status_object(message)), thread);
}
