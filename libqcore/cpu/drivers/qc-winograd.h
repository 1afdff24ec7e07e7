/* What the parts of the Winograd driver share. cpu/qc-cpu-winograd.h describes the method. */
#pragma once

#include "cpu/drivers/qc-conv.h"
#include "cpu/qc-cpu-winograd.h"

/* The size of tile that runs a step fastest and exactly, or 0 where a direct convolution does. */
int qc_winograd_choose_tile(const QcStep *step, const QcCpuKernels *kernels);

/* A layer's packed weights. Each panel has the rows of a header, and then those of each position.
 */
typedef struct {
  QcCpuConv conv;
  const QcWinogradTransforms *transforms;
  int tile, n_positions;
  gint64 n_lanes; /* of one position */
} QcWinogradLayer;

static inline gint64
qc_winograd_packed_size(const QcWinogradLayer *layer, gint64 channels)
{
  return qc_cpu_conv_packed_size(&layer->conv, channels, layer->n_positions * layer->n_lanes);
}

/* NULL without the memory. */
const guint8 *qc_winograd_get_weights(const QcWinogradLayer *layer, const QcCpuContext *context);
