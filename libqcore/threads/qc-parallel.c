#include "threads/qc-parallel.h"

#include "threads/qc-workers.h"

#include <stdatomic.h>

#define CACHE_LINE 64
/* Longer than the gap between two layers, and far shorter than a scheduler's time slice. */
#define SPIN_MICROSECONDS 100
#define SPINS_PER_CLOCK_READ 128

/* QcTeam.gate is the number of workers inside the loop, plus this while they may enter. */
#define GATE_OPEN (1U << 31)

struct _QcTeamMember {
  _Alignas(CACHE_LINE) QcWork work;
  QcTeam *team;
  guint index;
  gboolean enlisted; /* a worker plays this part, or has been asked to */
  guint n_emptied;   /* how many ranges, from its own on, this thread has found empty */
  /* Its range of the items. Other members take from it when theirs are done. */
  _Alignas(CACHE_LINE) _Atomic gint64 next;
  gint64 end;
};

struct _QcTeam {
  guint n_threads;
  QcTeamMember *members; /* the first is the caller */
  QcTeamFunc func;
  gpointer data;
  atomic_uint n_loops, gate, n_enlisted;
  atomic_bool caller_sleeps, disbanded;
  GCond loop_ended;
  guint n_forks;
};

typedef gboolean (*Condition)(QcTeam *self, guint value);

static gboolean
has_news(QcTeam *self, guint n_loops_seen)
{
  return atomic_load(&self->n_loops) != n_loops_seen || atomic_load(&self->disbanded) ||
         qc_workers_are_overloaded();
}

static gboolean
has_gate(QcTeam *self, guint gate)
{
  return atomic_load(&self->gate) == gate;
}

static gboolean
spin_until(QcTeam *self, Condition condition, guint value)
{
  gint64 deadline = g_get_monotonic_time() + SPIN_MICROSECONDS;

  do {
    for (int i = 0; i < SPINS_PER_CLOCK_READ; i++) {
      if (condition(self, value))
        return TRUE;
#if defined(__x86_64__)
      __builtin_ia32_pause();
#elif defined(__aarch64__)
      __asm__ volatile("yield");
#endif
    }
  } while (g_get_monotonic_time() < deadline);
  return FALSE;
}

static void
join_loop(QcTeam *self, QcTeamMember *member)
{
  guint gate = atomic_load(&self->gate);

  do {
    if (!(gate & GATE_OPEN))
      return;
  } while (!atomic_compare_exchange_weak(&self->gate, &gate, gate + 1));

  member->n_emptied = 0;
  self->func(self->data, member->index, member);
  if (atomic_fetch_sub(&self->gate, 1) == 1 && atomic_load(&self->caller_sleeps)) {
    qc_workers_lock();
    g_cond_signal(&self->loop_ended);
    qc_workers_unlock();
  }
}

static void
free_if_unused(QcTeam *self)
{
  if (!self->disbanded || self->n_enlisted > 0)
    return;
  g_cond_clear(&self->loop_ended);
  g_aligned_free(self->members);
  g_free(self);
}

/* A worker stays for as long as one loop follows another closely, and nobody else needs it. */
static void
serve(QcWork *work)
{
  QcTeamMember *member = (QcTeamMember *)work;
  QcTeam *self = member->team;
  guint n_loops_seen;

  qc_workers_unlock();
  do {
    n_loops_seen = atomic_load(&self->n_loops);
    join_loop(self, member);
    spin_until(self, has_news, n_loops_seen);
  } while (atomic_load(&self->n_loops) != n_loops_seen);
  qc_workers_lock();
  member->enlisted = FALSE;
  self->n_enlisted--;
  free_if_unused(self);
}

static void
reset_members(QcTeam *self)
{
  for (guint i = 0; i < self->n_threads; i++)
    self->members[i] = (QcTeamMember){.work.run = serve, .team = self, .index = i};
  self->n_enlisted = 0;
  self->n_forks = qc_workers_count_forks();
}

/* With the lock held. */
static void
withdraw_members(QcTeam *self)
{
  for (guint i = 1; i < self->n_threads; i++) {
    if (qc_workers_withdraw(&self->members[i].work)) {
      self->members[i].enlisted = FALSE;
      self->n_enlisted--;
    }
  }
}

/* With the lock held. */
static gboolean
enlist_members(QcTeam *self, GError **error)
{
  for (guint i = 1; i < self->n_threads; i++) {
    if (!self->members[i].enlisted)
      qc_workers_submit(&self->members[i].work);
    self->members[i].enlisted = TRUE;
  }
  self->n_enlisted = self->n_threads - 1;
  if (qc_workers_wake(self->n_threads - 1, error))
    return TRUE;
  withdraw_members(self);
  return FALSE;
}

QcTeam *
qc_team_new(guint threads)
{
  QcTeam *self = g_new0(QcTeam, 1);

  self->n_threads = MAX(threads, 1);
  self->members = g_aligned_alloc0(self->n_threads, sizeof(QcTeamMember), CACHE_LINE);
  g_cond_init(&self->loop_ended);
  reset_members(self);
  return self;
}

void
qc_team_free(QcTeam *self)
{
  if (self->n_forks != qc_workers_count_forks())
    reset_members(self);
  qc_workers_lock();
  withdraw_members(self);
  self->disbanded = TRUE;
  free_if_unused(self);
  qc_workers_unlock();
}

static void
open_loop(QcTeam *self, QcTeamFunc func, gpointer data)
{
  self->func = func;
  self->data = data;
  atomic_store(&self->gate, GATE_OPEN);
  atomic_fetch_add(&self->n_loops, 1);
}

static void
close_loop(QcTeam *self)
{
  if (atomic_fetch_and(&self->gate, ~GATE_OPEN) == GATE_OPEN || spin_until(self, has_gate, 0))
    return;
  qc_workers_lock();
  self->caller_sleeps = TRUE;
  while (!has_gate(self, 0))
    qc_workers_wait(&self->loop_ended);
  self->caller_sleeps = FALSE;
  qc_workers_unlock();
}

gboolean
qc_team_run(QcTeam *self, gint64 n_items, QcTeamFunc func, gpointer data, GError **error)
{
  gboolean shared = self->n_threads > 1 && n_items > 1;

  if (self->n_forks != qc_workers_count_forks())
    reset_members(self);
  for (gint64 i = 0, n = self->n_threads; i < n; i++) {
    atomic_store_explicit(&self->members[i].next, (n_items * i + n - 1) / n, memory_order_relaxed);
    self->members[i].end = (n_items * (i + 1) + n - 1) / n;
  }
  if (shared && atomic_load(&self->n_enlisted) < self->n_threads - 1) {
    qc_workers_lock();
    gboolean enlisted = enlist_members(self, error);
    if (enlisted)
      open_loop(self, func, data);
    qc_workers_unlock();
    if (!enlisted)
      return FALSE;
  } else if (shared) {
    open_loop(self, func, data);
  }
  self->members[0].n_emptied = 0;
  func(data, 0, &self->members[0]);
  if (shared)
    close_loop(self);
  return TRUE;
}

gint64
qc_team_member_take(QcTeamMember *member)
{
  const QcTeam *team = member->team;

  for (; member->n_emptied < team->n_threads; member->n_emptied++) {
    QcTeamMember *source = &team->members[(member->index + member->n_emptied) % team->n_threads];
    /* Every thread ends by visiting every range. Reading first lets them share its cache line. */
    if (member->n_emptied > 0 &&
        atomic_load_explicit(&source->next, memory_order_relaxed) >= source->end)
      continue;
    gint64 item = atomic_fetch_add_explicit(&source->next, 1, memory_order_relaxed);
    if (item < source->end)
      return item;
  }
  return -1;
}

typedef struct {
  QcParallelFunc func;
  gpointer data;
  GCancellable *cancellable;
  atomic_uint next;
  atomic_uint end; /* the count, or the lowest index that has failed */
  GError *error;   /* of that index */
} Loop;

/* Indices are taken in rising order, so all that lie below a failed one have begun. */
static void
run_indices(gpointer data, guint thread, QcTeamMember *member)
{
  Loop *loop = data;

  for (guint index; (index = loop->next++) < loop->end;) {
    g_autoptr(GError) error = NULL;
    if (!g_cancellable_set_error_if_cancelled(loop->cancellable, &error) &&
        loop->func(loop->data, index, thread, &error))
      continue;

    qc_workers_lock();
    if (index < loop->end) {
      loop->end = index;
      g_clear_error(&loop->error);
      loop->error = g_steal_pointer(&error);
    }
    qc_workers_unlock();
  }
}

gboolean
qc_parallel_map(guint threads, guint count, QcParallelFunc func, gpointer data,
                GCancellable *cancellable, GError **error)
{
  g_autoptr(QcTeam) team = qc_team_new(MIN(threads, count));
  Loop loop = {.func = func, .data = data, .cancellable = cancellable, .end = count};

  if (!qc_team_run(team, count, run_indices, &loop, error))
    return FALSE;
  if (loop.error)
    g_propagate_error(error, loop.error);
  return loop.end == count;
}
