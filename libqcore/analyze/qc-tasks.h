/* Numbered tasks that can fail, shared out among a pool's threads. */
#pragma once

#include "cpu/qc-cpu-pool.h"

typedef gboolean (*QcTaskFunc)(gpointer data, guint task, guint thread, GError **error);

/* Runs them all. The error is that of the lowest number that failed. */
gboolean qc_run_tasks(QcCpuPool *pool, guint n_tasks, QcTaskFunc run, gpointer data,
                      GError **error);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(QcCpuPool, qc_cpu_pool_free)
