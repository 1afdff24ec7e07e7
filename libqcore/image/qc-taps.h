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
