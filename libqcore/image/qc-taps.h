/* The weights of a resampling filter along one axis. */
#pragma once

#include "image/qc-preprocess-private.h"

/* Pillow's precision, which is what makes our bytes equal to its. */
#define QC_WEIGHT_BITS 22
#define QC_WEIGHT_LOW_BITS 11

/* Two neighbouring weights, each split so that 16-bit multiplications give the exact product. */
typedef struct {
  gint16 low[2], high[2];
} QcWeightPair;

/* `source` pixels are scaled to `scaled`, of which `count` are kept, starting at `first`. */
typedef struct {
  int source;
  gint64 scaled, first;
  int count;
} QcResizeAxis;

static inline gboolean
qc_resize_axis_equal(const QcResizeAxis *a, const QcResizeAxis *b)
{
  return a->source == b->source && a->scaled == b->scaled && a->first == b->first &&
         a->count == b->count;
}

/* Weights for `count` source pixels, starting at `first`. They need not add up to 1. */
typedef struct {
  int first, count;
  double *weights;
} QcFootprint;

/* The most pairs of weights in a footprint. `ratio` source pixels become one. */
gsize qc_filter_count_pairs(QcImageFilter filter, double ratio);

/* Of the scaled pixel at `centre`, in a source of `size` pixels. The caller provides the weights.
 */
void qc_filter_find_footprint(QcImageFilter filter, double centre, double ratio, int size,
                              QcFootprint *footprint);

typedef struct {
  int line; /* the first source line, counted from QcTaps.first_line */
  int n_lines;
  const QcWeightPair *pairs; /* an odd one out is paired with 0 */
} QcTapWindow;

typedef struct {
  QcResizeAxis axis;
  int first_line, n_lines; /* the part of the source that the windows cover */
  QcTapWindow *windows;    /* one for each kept pixel */
  QcWeightPair *pairs;
} QcTaps;

/* NULL when memory runs out. */
QcTaps *qc_taps_new(const QcResizeAxis *axis, QcImageFilter filter);
void qc_taps_free(QcTaps *self);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(QcTaps, qc_taps_free)
