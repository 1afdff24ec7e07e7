/* Each thread starts on its own run of the items, so that from one layer to the next it works on
 * the part of the image that is in its cache, and then takes what the others have left. The caller
 * never waits for a worker that has not joined, so a busy machine costs little. */
#include "cpu/qc-cpu-pool.h"

#include <stdatomic.h>

#define CACHE_LINE 64
/* Longer than the gap between two steps, and far shorter than a scheduler's time slice. */
#define SPIN_MICROSECONDS 100
#define SPINS_PER_CLOCK_READ 128

/* QcCpuPool.gate is the number of workers inside the job, plus this while they may enter. */
#define GATE_OPEN (1U << 31)

struct _QcCpuShare {
  _Alignas(CACHE_LINE) _Atomic gint64 next;
  gint64 end;
  _Alignas(CACHE_LINE) QcCpuPool *pool;
  GThread *thread;
  guint index;
  guint n_emptied; /* how many shares, from its own on, this thread has found empty */
};

struct _QcCpuPool {
  guint n_threads;
  QcCpuShare *shares;
  QcCpuJob job;
  gpointer data;
  atomic_uint generation, gate, n_sleepers;
  atomic_bool stopping;
  GMutex mutex;
  GCond changed;
};

typedef gboolean (*Condition)(QcCpuPool *self, guint value);

static gboolean
has_new_job(QcCpuPool *self, guint seen)
{
  return atomic_load(&self->generation) != seen;
}

static gboolean
has_gate(QcCpuPool *self, guint gate)
{
  return atomic_load(&self->gate) == gate;
}

static inline void
relax(void)
{
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ volatile("yield");
#endif
}

static gboolean
spin_until(QcCpuPool *self, Condition condition, guint value)
{
  gint64 deadline = g_get_monotonic_time() + SPIN_MICROSECONDS;

  do {
    for (int i = 0; i < SPINS_PER_CLOCK_READ; i++) {
      if (condition(self, value))
        return TRUE;
      relax();
    }
  } while (g_get_monotonic_time() < deadline);
  return FALSE;
}

static void
wait_until(QcCpuPool *self, Condition condition, guint value)
{
  if (spin_until(self, condition, value))
    return;
  g_mutex_lock(&self->mutex);
  atomic_fetch_add(&self->n_sleepers, 1);
  while (!condition(self, value))
    g_cond_wait(&self->changed, &self->mutex);
  atomic_fetch_sub(&self->n_sleepers, 1);
  g_mutex_unlock(&self->mutex);
}

static void
wake_sleepers(QcCpuPool *self)
{
  if (atomic_load(&self->n_sleepers) == 0)
    return;
  /* Whoever counted itself is waiting by the time that the mutex is free. */
  g_mutex_lock(&self->mutex);
  g_mutex_unlock(&self->mutex);
  g_cond_broadcast(&self->changed);
}

static gboolean
enter(QcCpuPool *self)
{
  guint gate = atomic_load(&self->gate);

  while (gate & GATE_OPEN)
    if (atomic_compare_exchange_weak(&self->gate, &gate, gate + 1))
      return TRUE;
  return FALSE;
}

static gpointer
work(gpointer data)
{
  QcCpuShare *share = data;
  QcCpuPool *self = share->pool;

  for (guint seen = 0;;) {
    wait_until(self, has_new_job, seen);
    seen = atomic_load(&self->generation);
    if (atomic_load(&self->stopping))
      return NULL;
    if (!enter(self))
      continue;
    share->n_emptied = 0;
    self->job(self->data, share->index, share);
    if (atomic_fetch_sub(&self->gate, 1) == 1)
      wake_sleepers(self);
  }
}

QcCpuPool *
qc_cpu_pool_new(guint threads, GError **error)
{
  QcCpuPool *self = g_new0(QcCpuPool, 1);

  self->n_threads = threads;
  self->shares = g_aligned_alloc0(threads, sizeof(QcCpuShare), CACHE_LINE);
  g_mutex_init(&self->mutex);
  g_cond_init(&self->changed);
  for (guint i = 0; i < threads; i++) {
    QcCpuShare *share = &self->shares[i];
    share->pool = self;
    share->index = i;
    if (i > 0 && !(share->thread = g_thread_try_new("qcore-cpu", work, share, error))) {
      qc_cpu_pool_free(self);
      return NULL;
    }
  }
  return self;
}

void
qc_cpu_pool_free(QcCpuPool *self)
{
  atomic_store(&self->stopping, TRUE);
  atomic_fetch_add(&self->generation, 1);
  wake_sleepers(self);
  for (guint i = 0; i < self->n_threads; i++)
    if (self->shares[i].thread)
      g_thread_join(self->shares[i].thread);
  g_cond_clear(&self->changed);
  g_mutex_clear(&self->mutex);
  g_aligned_free(self->shares);
  g_free(self);
}

void
qc_cpu_pool_run(QcCpuPool *self, gint64 n_items, QcCpuJob job, gpointer data)
{
  gboolean shared = self->n_threads > 1 && n_items > 1;

  for (gint64 i = 0, n = self->n_threads; i < n; i++) {
    atomic_store_explicit(&self->shares[i].next, (n_items * i + n - 1) / n, memory_order_relaxed);
    self->shares[i].end = (n_items * (i + 1) + n - 1) / n;
  }
  if (shared) {
    self->job = job;
    self->data = data;
    atomic_store(&self->gate, GATE_OPEN);
    atomic_fetch_add(&self->generation, 1);
    wake_sleepers(self);
  }
  self->shares[0].n_emptied = 0;
  job(data, 0, &self->shares[0]);
  if (shared && atomic_fetch_and(&self->gate, ~GATE_OPEN) != GATE_OPEN)
    wait_until(self, has_gate, 0);
}

gint64
qc_cpu_share_take(QcCpuShare *share)
{
  const QcCpuPool *pool = share->pool;

  for (; share->n_emptied < pool->n_threads; share->n_emptied++) {
    QcCpuShare *source = &pool->shares[(share->index + share->n_emptied) % pool->n_threads];
    gint64 item = atomic_fetch_add_explicit(&source->next, 1, memory_order_relaxed);
    if (item < source->end)
      return item;
  }
  return -1;
}
