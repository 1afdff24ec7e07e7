/* Packed weights, which all the plans of one graph share, whatever their shapes and batch sizes.
 * One thread at a time may add to them. */
#pragma once

#include "cpu/qc-cpu-memory.h"
#include "runtime/qc-plan.h"

/* Starts zeroed. */
typedef struct {
  GHashTable *layers;
  QcCpuHeap heap;
} QcCpuWeights;

/* Fills zeroed memory. Fails only for lack of memory. */
typedef gboolean (*QcCpuPackFunc)(gconstpointer state, guint8 *packed);

/* How a driver packs a convolution. With the step's parameters, all but `state` decides the bytes.
 */
typedef struct {
  QcCpuPackFunc pack;
  gconstpointer kernels;
  gint64 size;
  gint64 choices[2]; /* the driver's own, such as the width of a panel */
  gconstpointer state;
} QcCpuPacking;

/* Packs a layer only the first time. Weights that differ from plan to plan, since the graph
 * computes them from a shape, go into `plan_heap` each time. NULL without the memory. */
const guint8 *qc_cpu_weights_get(QcCpuWeights *self, const QcStep *step,
                                 const QcCpuPacking *packing, QcCpuHeap *plan_heap);
void qc_cpu_weights_clear(QcCpuWeights *self);
