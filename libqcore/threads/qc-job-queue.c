#include "threads/qc-job-queue.h"

#include "base/qc-error.h"
#include "threads/qc-workers.h"

typedef struct {
  QcWork work;
  QcJobQueue *queue;
  gpointer job;
  gboolean done;
  GError *error;
} Entry;

struct _QcJobQueue {
  guint threads;
  QcJobFunc run;
  GDestroyNotify free_job;
  gpointer user_data;
  GQueue entries; /* oldest first */

  /* Under the pool's lock. */
  GQueue held_back; /* the entries that would exceed `threads` */
  guint n_submitted;
  GCond job_done;
  guint n_forks;
};

QcJobQueue *
qc_job_queue_new(guint threads, QcJobFunc run, GDestroyNotify free_job, gpointer user_data)
{
  QcJobQueue *self = g_new(QcJobQueue, 1);

  *self =
      (QcJobQueue){.threads = threads, .run = run, .free_job = free_job, .user_data = user_data};
  g_cond_init(&self->job_done);
  return self;
}

/* Takes the pool's lock. In a forked child, nobody would finish the parent's jobs, so they fail. */
static void
lock(QcJobQueue *self)
{
  qc_workers_lock();
  if (self->n_forks == qc_workers_count_forks())
    return;
  for (GList *link = self->entries.head; link; link = link->next) {
    Entry *entry = link->data;
    if (!entry->done)
      *entry = (Entry){.job = entry->job,
                       .done = TRUE,
                       .error = g_error_new(QC_ERROR, QC_ERROR_FAILED,
                                            "the process forked while work was under way")};
  }
  g_queue_clear(&self->held_back);
  self->n_submitted = 0;
  self->n_forks = qc_workers_count_forks();
}

static void
run_entry(QcWork *work)
{
  Entry *entry = (Entry *)work;
  QcJobQueue *self = entry->queue;

  qc_workers_unlock();
  self->run(entry->job, self->user_data, &entry->error);
  qc_workers_lock();
  entry->done = TRUE;
  if (self->held_back.length > 0)
    qc_workers_submit(g_queue_pop_head(&self->held_back));
  else
    self->n_submitted--;
  g_cond_signal(&self->job_done);
}

void
qc_job_queue_push(QcJobQueue *self, gpointer job)
{
  Entry *entry = g_new(Entry, 1);

  *entry = (Entry){.work.run = run_entry, .queue = self, .job = job};
  lock(self);
  g_queue_push_tail(&self->entries, entry);
  if (self->threads <= 1) {
    self->n_submitted++;
    run_entry(&entry->work);
  } else if (self->n_submitted == self->threads) {
    g_queue_push_tail(&self->held_back, entry);
  } else {
    qc_workers_submit(&entry->work);
    if (qc_workers_wake(self->threads, &entry->error))
      self->n_submitted++;
    else
      entry->done = qc_workers_withdraw(&entry->work);
  }
  qc_workers_unlock();
}

guint
qc_job_queue_get_length(QcJobQueue *self)
{
  return self->entries.length;
}

gboolean
qc_job_queue_is_ready(QcJobQueue *self)
{
  const Entry *oldest = g_queue_peek_head(&self->entries);

  lock(self);
  gboolean ready = oldest && oldest->done;
  qc_workers_unlock();
  return ready;
}

gboolean
qc_job_queue_pop(QcJobQueue *self, gpointer *job, GError **error)
{
  g_return_val_if_fail(self->entries.length > 0, FALSE);

  lock(self);
  g_autofree Entry *entry = g_queue_pop_head(&self->entries);
  if (qc_workers_withdraw(&entry->work)) {
    run_entry(&entry->work);
    /* If no worker can start for the job that this let in, a later pop runs it likewise. */
    qc_workers_wake(self->threads, NULL);
  }
  while (!entry->done)
    qc_workers_wait(&self->job_done);
  qc_workers_unlock();

  *job = entry->job;
  if (entry->error)
    g_propagate_error(error, entry->error);
  return entry->error == NULL;
}

void
qc_job_queue_free(QcJobQueue *self)
{
  lock(self);
  g_queue_clear(&self->held_back);
  for (GList *link = self->entries.head; link; link = link->next)
    if (qc_workers_withdraw(link->data))
      self->n_submitted--;
  while (self->n_submitted > 0)
    qc_workers_wait(&self->job_done);
  qc_workers_unlock();

  for (Entry *entry; (entry = g_queue_pop_head(&self->entries));) {
    self->free_job(entry->job);
    g_clear_error(&entry->error);
    g_free(entry);
  }
  g_cond_clear(&self->job_done);
  g_free(self);
}
