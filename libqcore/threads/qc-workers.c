#include "threads/qc-workers.h"

#include "base/qc-error.h"
#include "threads/qc-processors.h"

#include <pthread.h>
#include <stdatomic.h>

#define IDLE_LIFETIME (5 * G_TIME_SPAN_SECOND)

static struct {
  GMutex lock;
  GCond has_work;
  GQueue waiting; /* QcWork */
  guint n_workers, n_idle;
  guint n_forks;
  atomic_bool overloaded;
} pool;

static void
update_load(void)
{
  atomic_store(&pool.overloaded, pool.waiting.length > pool.n_idle);
}

static void
reset_in_child(void)
{
  g_queue_init(&pool.waiting);
  pool.n_workers = pool.n_idle = 0;
  pool.n_forks++;
  update_load();
  qc_workers_unlock();
}

__attribute__((constructor)) static void
watch_for_forks(void)
{
  pthread_atfork(qc_workers_lock, qc_workers_unlock, reset_in_child);
}

void
qc_workers_lock(void)
{
  g_mutex_lock(&pool.lock);
}

void
qc_workers_unlock(void)
{
  g_mutex_unlock(&pool.lock);
}

void
qc_workers_wait(GCond *condition)
{
  g_cond_wait(condition, &pool.lock);
}

gboolean
qc_workers_are_overloaded(void)
{
  return atomic_load_explicit(&pool.overloaded, memory_order_relaxed);
}

guint
qc_workers_count_forks(void)
{
  return pool.n_forks;
}

void
qc_workers_submit(QcWork *work)
{
  work->link = (GList){.data = work};
  g_queue_push_tail_link(&pool.waiting, &work->link);
}

gboolean
qc_workers_withdraw(QcWork *work)
{
  if (!work->link.data)
    return FALSE;
  g_queue_unlink(&pool.waiting, &work->link);
  work->link.data = NULL;
  update_load();
  return TRUE;
}

/* NULL when the worker has been idle for long enough to end. */
static QcWork *
wait_for_work(void)
{
  gint64 deadline = g_get_monotonic_time() + IDLE_LIFETIME;

  while (pool.waiting.length == 0)
    if (!g_cond_wait_until(&pool.has_work, &pool.lock, deadline))
      break;
  return g_queue_peek_head(&pool.waiting);
}

static gpointer
run_worker(gpointer unused)
{
  qc_workers_lock();
  for (QcWork *work; (work = wait_for_work());) {
    pool.n_idle--;
    qc_workers_withdraw(work);
    work->run(work);
    pool.n_idle++;
  }
  pool.n_idle--;
  pool.n_workers--;
  qc_workers_unlock();
  return NULL;
}

gboolean
qc_workers_wake(guint threads, GError **error)
{
  if (pool.waiting.length >= pool.n_idle)
    g_cond_broadcast(&pool.has_work);
  else
    for (guint i = 0; i < pool.waiting.length; i++)
      g_cond_signal(&pool.has_work);

  while (pool.waiting.length > pool.n_idle &&
         (pool.n_workers < threads || pool.n_workers < qc_resolve_threads(0))) {
    g_autoptr(GError) cause = NULL;
    g_autoptr(GThread) thread = g_thread_try_new("qcore-worker", run_worker, NULL, &cause);
    if (!thread)
      return qc_fail(error, QC_ERROR_LIMIT,
                     "cannot start a worker thread (%s); allow the process more threads or "
                     "memory, or set threads to 1",
                     cause->message);
    pool.n_workers++;
    pool.n_idle++;
  }
  update_load();
  return TRUE;
}
