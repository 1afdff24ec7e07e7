/* What the drivers of convolutions share: packed weights, and all that follows the sums. */
#pragma once

#include "cpu/qc-cpu-task.h"

/* Offsets into the input have 32 bits. A window that reaches further is left to the reference. */
#define QC_CPU_LARGEST_OFFSET (1 << 29)

/* In vectors: the narrowest panel that is not bound by its loads. */
#define QC_CPU_NARROW_PANEL 2

typedef struct {
  const QcStep *step;
  const QcConvKernels *kernels;
  int panel_vectors;
  /* Weights too large for the kernels, once their zero point is taken off, are sums of smaller
   * ones. The filter's lanes are then repeated for each term. */
  int terms;
  QcCpuEpilogue epilogue;
  QcMapKernel table, add;
  gint32 padding; /* a lane of staged inputs that stand for zero */
} QcCpuConv;

/* FALSE when there are no kernels for the step. */
gboolean qc_cpu_conv_init(QcCpuConv *self, const QcStep *step, const QcCpuKernels *kernels);
/* The same, with other kernels than the usual ones for the step's type. */
gboolean qc_cpu_conv_init_for(QcCpuConv *self, const QcStep *step, const QcCpuKernels *kernels,
                              const QcConvKernels *conv);

/* The channels that the next panel has room for, when `left` remain. */
static inline gint64
qc_cpu_conv_panel_width(const QcCpuConv *self, gint64 left)
{
  int lanes = self->kernels->lanes;

  return lanes * qc_cpu_panel_vectors(qc_divide_up(left, lanes), self->panel_vectors);
}

/* For a step whose items are `bands` times its panels. Where those are too few for the threads, it
 * narrows the panels. Returns how many bands are needed then. */
gint64 qc_cpu_conv_share_out(QcCpuConv *self, gint64 bands, guint threads);

/* The fastest matrix product that is exact with the step's weights, or NULL. */
const QcConvKernels *qc_cpu_choose_gemm(const QcStep *step, const QcCpuKernels *kernels);

/* The packed size of some channels, with `filter_lanes` for each term. */
gint64 qc_cpu_conv_packed_size(const QcCpuConv *self, gint64 channels, gint64 filter_lanes);

/* Which of a filter's weights its lanes hold: `depth` indices for each, with the filter's size
 * standing for a zero. */
typedef struct {
  const gint32 *indices;
  gint64 filter_lanes;
  const gint32 *channels; /* the output channel of each lane; NULL when they are in order */
} QcCpuWeightOrder;

/* Packs the panels of some channels into zeroed memory. */
gboolean qc_cpu_conv_pack(const QcCpuConv *self, const QcCpuWeightOrder *order, gint64 first,
                          gint64 channels, guint8 *panels);

/* The images of a convolution; `residual` has no data where there is none. */
typedef struct {
  QcCpuImage input, residual, output;
} QcCpuConvImages;

QcCpuConvImages qc_cpu_conv_images(const QcStep *step, gpointer const *bases);

/* Runs `kernel` on a block whose input and weights are set, with its first result at a pixel and
 * channel of the output. Pixels are counted through the batch. */
void qc_cpu_conv_run(const QcCpuConv *self, void (*kernel)(const QcCpuBlock *block),
                     QcCpuBlock *block, const QcCpuConvImages *images, gint64 pixel,
                     gint64 channel);

/* Applies the table and then the residual, where the step has them, to what is in the output. */
void qc_cpu_conv_finish(const QcCpuConv *self, const QcCpuConvImages *images, gint64 pixel,
                        gint64 n_pixels, gint64 channel, gint64 channels);
