#include "common/qc-model-instance.h"

#include "common/qc-element.h"
#include "model/qc-batcher.h"
#include "model/qc-session-private.h"

#define GST_CAT_DEFAULT qc_debug

/* A stream that has brought nothing for this long has stalled or ended, and no batch waits for it.
 */
#define STALLED_AFTER (500 * G_TIME_SPAN_MILLISECOND)
/* How often a waiting stream looks for that, and for its own cancellation. */
#define CHECK_PERIOD (50 * G_TIME_SPAN_MILLISECOND)

typedef struct {
  QcTensor *sample;
  gint64 deadline;
  GPtrArray *outputs;
  GError *error;
  QcModelInstance *member;
} Request;

typedef struct {
  char *name;
  QcModel *model;
  QcSession *session;
  QcBatcher *batcher;
  guint batch_size;
  GTimeSpan timeout;
  GstClockTime run_time;

  GMutex lock; /* guards the rest, and the members' fields */
  GCond changed;
  GList *members;
  GQueue waiting; /* of Request */
  gboolean running;
} Shared;

struct _QcModelInstance {
  Shared *shared;
  guint unfinished; /* requests */
  gint64 last_active;
};

static GMutex names_lock;
static GList *named; /* of Shared */

static QcModelInstance *
add_member(Shared *shared)
{
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&shared->lock);
  QcModelInstance *self = g_new0(QcModelInstance, 1);

  self->shared = shared;
  self->last_active = g_get_monotonic_time();
  shared->members = g_list_prepend(shared->members, self);
  return self;
}

QcModelInstance *
qc_model_instance_new(const char *name, QcModel *model, QcSession *session, guint batch_size,
                      guint timeout_ms, GstClockTime run_time)
{
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&names_lock);
  Shared *shared = g_new0(Shared, 1);

  /* Streams bring batches of every size, and each size has activations of its own. The CPU is as
   * fast without batches, so there the streams take turns in one set. */
  qc_session_set_batch_size(session, name && !qc_session_is_on_gpu(session) ? 1 : batch_size);
  shared->name = g_strdup(name);
  shared->model = g_object_ref(model);
  shared->session = g_object_ref(session);
  shared->batcher = qc_batcher_new(session, FALSE);
  shared->batch_size = batch_size;
  shared->timeout = timeout_ms * G_TIME_SPAN_MILLISECOND;
  shared->run_time = run_time;
  g_mutex_init(&shared->lock);
  g_cond_init(&shared->changed);
  if (name)
    named = g_list_prepend(named, shared);
  return add_member(shared);
}

QcModelInstance *
qc_model_instance_join(const char *name)
{
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&names_lock);

  for (const GList *link = named; link; link = link->next)
    if (g_strcmp0(((Shared *)link->data)->name, name) == 0)
      return add_member(link->data);
  return NULL;
}

void
qc_model_instance_leave(QcModelInstance *self)
{
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&names_lock);
  Shared *shared = self->shared;

  g_mutex_lock(&shared->lock);
  shared->members = g_list_remove(shared->members, self);
  g_mutex_unlock(&shared->lock);
  g_free(self);
  if (shared->members)
    return;

  named = g_list_remove(named, shared);
  g_object_unref(shared->batcher);
  g_object_unref(shared->session);
  g_object_unref(shared->model);
  g_mutex_clear(&shared->lock);
  g_cond_clear(&shared->changed);
  g_free(shared->name);
  g_free(shared);
}

QcModel *
qc_model_instance_get_model(QcModelInstance *self)
{
  return self->shared->model;
}

QcSession *
qc_model_instance_get_session(QcModelInstance *self)
{
  return self->shared->session;
}

guint
qc_model_instance_get_batch_size(QcModelInstance *self)
{
  return self->shared->batch_size;
}

GstClockTime
qc_model_instance_get_run_time(QcModelInstance *self)
{
  return self->shared->run_time;
}

static gboolean
expects_more(const Shared *shared, gint64 now)
{
  for (const GList *link = shared->members; link; link = link->next) {
    const QcModelInstance *member = link->data;
    if (member->unfinished == 0 && now - member->last_active < STALLED_AFTER)
      return TRUE;
  }
  return FALSE;
}

/* With the lock held, which it releases meanwhile. */
static void
run_batch(Shared *shared)
{
  guint count = MIN(shared->waiting.length, shared->batch_size);
  g_autofree Request **batch = g_new(Request *, count);

  for (guint i = 0; i < count; i++)
    batch[i] = g_queue_pop_head(&shared->waiting);
  shared->running = TRUE;
  g_mutex_unlock(&shared->lock);

  GST_DEBUG("running a batch of %u", count);
  for (guint i = 0; i < count; i++)
    qc_batcher_push(shared->batcher, &batch[i]->sample, 1, NULL, NULL);
  for (guint i = 0; i < count && qc_batcher_has_result(shared->batcher, TRUE); i++) {
    gpointer tag;
    batch[i]->outputs = qc_batcher_pop(shared->batcher, &tag, &batch[i]->error);
  }

  g_mutex_lock(&shared->lock);
  shared->running = FALSE;
  for (guint i = 0; i < count; i++) {
    batch[i]->member->unfinished--;
    batch[i]->member->last_active = g_get_monotonic_time();
  }
  g_cond_broadcast(&shared->changed);
}

/* There is no thread for the batches: whichever stream finds one due runs it, for all. */
static void
wait_or_run(Shared *shared, GCancellable *cancellable)
{
  if (shared->running) {
    g_cond_wait(&shared->changed, &shared->lock);
    return;
  }

  const Request *oldest = g_queue_peek_head(&shared->waiting);
  gint64 now = g_get_monotonic_time();
  gboolean due = shared->waiting.length >= shared->batch_size || now >= oldest->deadline ||
                 !expects_more(shared, now);
  if (due || g_cancellable_is_cancelled(cancellable))
    run_batch(shared);
  else
    g_cond_wait_until(&shared->changed, &shared->lock, MIN(oldest->deadline, now + CHECK_PERIOD));
}

GPtrArray *
qc_model_instance_run(QcModelInstance *self, const GPtrArray *samples, GCancellable *cancellable,
                      GError **error)
{
  Shared *shared = self->shared;
  g_autofree Request *requests = g_new(Request, samples->len);
  gint64 deadline = g_get_monotonic_time() + shared->timeout;

  /* One stream's flush must not interrupt a batch that holds the frames of others. */
  gboolean interruptible = shared->name == NULL;
  if (interruptible)
    g_cancellable_push_current(cancellable);
  g_mutex_lock(&shared->lock);
  for (guint i = 0; i < samples->len; i++) {
    requests[i] = (Request){.sample = samples->pdata[i], .deadline = deadline, .member = self};
    g_queue_push_tail(&shared->waiting, &requests[i]);
  }
  self->unfinished = samples->len;
  while (self->unfinished > 0)
    wait_or_run(shared, cancellable);
  g_mutex_unlock(&shared->lock);
  if (interruptible)
    g_cancellable_pop_current(cancellable);

  g_autoptr(GPtrArray) outputs = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
  GError *first_error = NULL;
  for (guint i = 0; i < samples->len; i++) {
    if (requests[i].outputs)
      g_ptr_array_add(outputs, requests[i].outputs);
    else if (!first_error)
      first_error = requests[i].error;
    else
      g_error_free(requests[i].error);
  }
  if (!first_error)
    return g_steal_pointer(&outputs);
  g_propagate_error(error, first_error);
  return NULL;
}
