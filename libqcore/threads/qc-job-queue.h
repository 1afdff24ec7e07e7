/* Jobs that run in the background on the worker pool, and come back in the order that they went in.
 * A queue is for one thread at a time, which bounds its length by popping. */
#pragma once

#include "base/qc-api.h"

typedef struct _QcJobQueue QcJobQueue;

typedef gboolean (*QcJobFunc)(gpointer job, gpointer user_data, GError **error);

/* At most `threads` jobs run at once. With 1, a job runs inside qc_job_queue_push(). */
QC_PRIVATE_API QcJobQueue *qc_job_queue_new(guint threads, QcJobFunc run, GDestroyNotify free_job,
                                            gpointer user_data);
/* Cancels the jobs that have not begun, waits for those that have, and frees them all. */
QC_PRIVATE_API void qc_job_queue_free(QcJobQueue *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(QcJobQueue, qc_job_queue_free)

/* Takes `job`. If the system refuses a thread for it, that is the job's error. */
QC_PRIVATE_API void qc_job_queue_push(QcJobQueue *self, gpointer job);
/* How many jobs have been pushed and not popped. */
QC_PRIVATE_API guint qc_job_queue_get_length(QcJobQueue *self);
/* Whether there is a job that qc_job_queue_pop() would not wait for. */
QC_PRIVATE_API gboolean qc_job_queue_is_ready(QcJobQueue *self);
/* Waits for the oldest job, or runs it if no worker has begun to. The caller owns `*job`
 * afterwards, also when the job has failed. The queue must not be empty. */
QC_PRIVATE_API gboolean qc_job_queue_pop(QcJobQueue *self, gpointer *job, GError **error);
