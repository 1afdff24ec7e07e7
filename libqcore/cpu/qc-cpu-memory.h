/* Memory for kernels: zeroed, aligned to a cache line, and followed by QC_CPU_SLACK bytes. */
#pragma once

#include <glib.h>
#include <stdatomic.h>

/* Release with free(). */
gpointer qc_cpu_alloc(gsize count, gsize size, GError **error);

/* Hands out blocks one behind another, so that a kernel which prefetches beyond its own weights
 * fetches the next layer's. Starts zeroed. */
typedef struct {
  GSList *chunks;
  guint8 *next;
  gsize left, total;
} QcCpuHeap;

/* NULL without the memory. */
gpointer qc_cpu_heap_alloc(QcCpuHeap *self, gsize count, gsize size);
void qc_cpu_heap_clear(QcCpuHeap *self);

/* Working memory, lent for one run at a time, so that an idle executor holds none. What a run left
 * in it stays. */
typedef struct _QcCpuWorkspace QcCpuWorkspace;
struct _QcCpuWorkspace {
  guint8 *data;
  gsize size;
  atomic_bool lent;
  QcCpuWorkspace *next;
};

/* As many as were ever in use at once. Starts zeroed, and is safe from several threads. */
typedef struct {
  _Atomic(QcCpuWorkspace *) first;
} QcCpuWorkspaces;

/* Allocates only if none is free, or the free one is too small. */
QcCpuWorkspace *qc_cpu_workspaces_take(QcCpuWorkspaces *self, gsize size, GError **error);
void qc_cpu_workspace_give_back(QcCpuWorkspace *workspace);
void qc_cpu_workspaces_clear(QcCpuWorkspaces *self);
