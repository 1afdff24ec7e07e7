/* The two loops that all resampling is made of. Every version gives the same bytes, and touches
 * nothing outside the lines that it is given. */
#pragma once

#include "image/qc-lines.h"
#include "image/qc-taps.h"

typedef struct {
  /* Target line i becomes the weighted sum of the source lines in window i. */
  void (*blend)(QcLines source, const QcTapWindow *windows, int count, int width, QcLines target);

  /* `count` lines of `width` bytes become `width` lines of `count` bytes. */
  void (*transpose)(QcLines source, int count, int width, QcLines target);
} QcLineKernels;

extern const QcLineKernels qc_line_kernels_portable;
extern const QcLineKernels qc_line_kernels_avx2;

const QcLineKernels *qc_line_kernels_best(void);
