/* Threads that share out numbered items of work. */
#pragma once

#include <glib.h>

typedef struct _QcCpuPool QcCpuPool;
typedef struct _QcCpuShare QcCpuShare;

/* Runs once on each thread that joins in time. Thread 0 is the caller, which always does. */
typedef void (*QcCpuJob)(gpointer data, guint thread, QcCpuShare *share);

/* `threads` counts the caller. */
QcCpuPool *qc_cpu_pool_new(guint threads, GError **error);
void qc_cpu_pool_free(QcCpuPool *self);

/* Returns when every item is done. */
void qc_cpu_pool_run(QcCpuPool *self, gint64 n_items, QcCpuJob job, gpointer data);

/* The next item for this thread, or -1 when none is left. */
gint64 qc_cpu_share_take(QcCpuShare *share);
