/* The two loops that all resampling is made of. Every version gives the same bytes, and touches
 * nothing outside the lines that it is given. */
#pragma once

#include "image/qc-taps.h"

/* Lines are blended this many bytes at a time. */
#define QC_LINE_BLOCK 32

/* Rows of bytes, `stride` bytes apart. */
typedef struct {
  guint8 *data;
  gsize stride;
} QcLines;

typedef struct {
  /* Target line i becomes the weighted sum of the source lines in window i. */
  void (*blend)(QcLines source, const QcTapWindow *windows, int count, int width, QcLines target);

  /* `count` lines of `width` bytes become `width` lines of `count` bytes. */
  void (*transpose)(QcLines source, int count, int width, QcLines target);
} QcLineKernels;

extern const QcLineKernels qc_line_kernels_portable;
extern const QcLineKernels qc_line_kernels_avx2;

const QcLineKernels *qc_line_kernels_best(void);
