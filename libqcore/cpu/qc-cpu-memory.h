/* Memory for kernels: zeroed, aligned to a cache line, and followed by QC_CPU_SLACK bytes. */
#pragma once

#include <glib.h>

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
