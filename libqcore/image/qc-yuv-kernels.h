/* The loops that scale YUV, as qc-yuv-plan.h defines that. Every version gives the same numbers,
 * and touches nothing outside the lines that it is given. */
#pragma once

#include "image/qc-lines.h"
#include "image/qc-yuv-plan.h"

typedef enum {
  QC_SAMPLES_BYTES,
  QC_SAMPLES_WORDS,  /* of a frame; unsigned, and perhaps misaligned */
  QC_SAMPLES_SCALED, /* int16, from an earlier pass */
} QcSampleKind;

typedef struct {
  QcLines lines;
  int width; /* in samples */
  QcSampleKind kind;
  int unused_high_bits; /* of words */
} QcSampleLines;

typedef struct {
  /* Target line i, of int16, becomes the weighted sum of the source lines in window i. */
  void (*blend)(const QcSampleLines *source, const QcYuvWindow *windows, int count, QcLines target);

  /* A block of int16 lines, `width` long, becomes `width` dense lines of one block each. `width` is
   * a whole number of blocks. */
  void (*transpose)(QcLines source, int width, gint16 *target);

  /* One channel's levels, from `count` values of each of y, u and v: a whole number of blocks. */
  void (*convert)(const QcYuvChannel *channel, const gint16 *const yuv[3], gsize count,
                  guint8 *levels);
} QcYuvKernels;

extern const QcYuvKernels qc_yuv_kernels_portable;
extern const QcYuvKernels qc_yuv_kernels_avx2;
extern const QcYuvKernels qc_yuv_kernels_avx512;

const QcYuvKernels *qc_yuv_kernels_best(void);
