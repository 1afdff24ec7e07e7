/* Preloaded under ThreadSanitizer, which cannot see into a stock GLib: its locks are futexes, and
 * its reference counts are uninstrumented. Each wrapper states the order that GLib guarantees. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <gst/gst.h>

void __tsan_acquire(void *address);
void __tsan_release(void *address);

#define REAL(name)                                      \
  ({                                                    \
    static void *_Atomic next;                          \
    if (!next)                                          \
      next = dlsym(RTLD_NEXT, #name);                   \
    (__typeof__(&name))next; /* NOLINT: not a value. */ \
  })

void
g_mutex_lock(GMutex *mutex)
{
  REAL(g_mutex_lock)(mutex);
  __tsan_acquire(mutex);
}

void
g_mutex_unlock(GMutex *mutex)
{
  __tsan_release(mutex);
  REAL(g_mutex_unlock)(mutex);
}

/* A pad's stream lock, which orders an element's stop() behind its last buffer. */
void
g_rec_mutex_lock(GRecMutex *mutex)
{
  REAL(g_rec_mutex_lock)(mutex);
  __tsan_acquire(mutex);
}

void
g_rec_mutex_unlock(GRecMutex *mutex)
{
  __tsan_release(mutex);
  REAL(g_rec_mutex_unlock)(mutex);
}

void
g_cond_wait(GCond *cond, GMutex *mutex)
{
  __tsan_release(mutex);
  REAL(g_cond_wait)(cond, mutex);
  __tsan_acquire(mutex);
}

gboolean
g_cond_wait_until(GCond *cond, GMutex *mutex, gint64 end_time)
{
  __tsan_release(mutex);
  gboolean signalled = REAL(g_cond_wait_until)(cond, mutex, end_time);
  __tsan_acquire(mutex);
  return signalled;
}

static gpointer
receive(gpointer item)
{
  if (item)
    __tsan_acquire(item);
  return item;
}

void
g_async_queue_push(GAsyncQueue *queue, gpointer data)
{
  __tsan_release(data);
  REAL(g_async_queue_push)(queue, data);
}

gpointer
g_async_queue_pop(GAsyncQueue *queue)
{
  return receive(REAL(g_async_queue_pop)(queue));
}

gpointer
g_async_queue_try_pop(GAsyncQueue *queue)
{
  return receive(REAL(g_async_queue_try_pop)(queue));
}

gpointer
g_async_queue_timeout_pop(GAsyncQueue *queue, guint64 timeout)
{
  return receive(REAL(g_async_queue_timeout_pop)(queue, timeout));
}

typedef struct {
  GFunc func;
  gpointer user_data;
} PoolTask;

static void
run_task(gpointer data, gpointer user_data)
{
  PoolTask *task = user_data;

  receive(data);
  task->func(data, task->user_data);
  __tsan_release(task);
}

GThreadPool *
g_thread_pool_new(GFunc func, gpointer user_data, gint max_threads, gboolean exclusive,
                  GError **error)
{
  PoolTask *task = g_memdup2(&(PoolTask){func, user_data}, sizeof(PoolTask));

  return REAL(g_thread_pool_new)(run_task, task, max_threads, exclusive, error);
}

gboolean
g_thread_pool_push(GThreadPool *pool, gpointer data, GError **error)
{
  __tsan_release(data);
  return REAL(g_thread_pool_push)(pool, data, error);
}

/* The task's few bytes stay, since a thread may outlive its pool. */
void
g_thread_pool_free(GThreadPool *pool, gboolean immediate, gboolean wait_)
{
  gpointer task = pool->user_data;

  REAL(g_thread_pool_free)(pool, immediate, wait_);
  if (wait_)
    __tsan_acquire(task);
}

void(g_once_init_leave)(volatile void *location, gsize result)
{
  __tsan_release((void *)location);
  REAL(g_once_init_leave)(location, result);
}

gboolean(g_once_init_enter)(volatile void *location)
{
  gboolean first = REAL(g_once_init_enter)(location);

  __tsan_acquire((void *)location);
  return first;
}

/* Whoever drops the last reference comes after all who dropped one before. */
static void
drop(gpointer counted)
{
  __tsan_release(counted);
  __tsan_acquire(counted);
}

void
g_object_unref(gpointer object)
{
  drop(object);
  REAL(g_object_unref)(object);
}

void
g_atomic_rc_box_release_full(gpointer mem_block, GDestroyNotify clear_func)
{
  drop(mem_block);
  REAL(g_atomic_rc_box_release_full)(mem_block, clear_func);
}

void
gst_mini_object_unref(GstMiniObject *mini_object)
{
  drop(mini_object);
  REAL(gst_mini_object_unref)(mini_object);
}
