/* The process's one pool of worker threads. Use it through qc-parallel.h and qc-job-queue.h.
 *
 * Workers start when there is work that no idle one can take, and end after some idle seconds. One
 * lock guards the pool and all that is built on it, so that fork() finds everything consistent. */
#pragma once

#include <glib.h>

typedef struct _QcWork QcWork;
struct _QcWork {
  /* Called with the lock held. It releases the lock while it works. */
  void (*run)(QcWork *self);
  GList link; /* the pool's; its data is set while the work waits for a worker */
};

void qc_workers_lock(void);
void qc_workers_unlock(void);

/* Whether work waits that no worker is free to take. */
gboolean qc_workers_are_overloaded(void);

/* Changes in the child of a fork(), where the parent's workers and queued work are gone. */
guint qc_workers_count_forks(void);

/* The rest needs the lock. */

void qc_workers_wait(GCond *condition);
void qc_workers_submit(QcWork *work);
/* FALSE if the work is not waiting for a worker. */
gboolean qc_workers_withdraw(QcWork *work);
/* Wakes or starts workers for what was submitted. The pool grows to the number of processors, or to
 * `threads` if that is more. Fails if the system refuses a thread. */
gboolean qc_workers_wake(guint threads, GError **error);
