/* The inner loops of calibration. Each works on one row, with a running result per lane, and all
 * instruction sets give the same results. */
#pragma once

#include "calibrate/qc-distribution-private.h"

/* Values are summed as integers this many bits finer than their tensor's bins. */
#define QC_FINE_BITS 10
/* A kernel may write this many entries past the bins that it returns. */
#define QC_SCAN_SLACK 16

typedef struct {
  /* Updates each lane's extremes, and returns the largest magnitude as the bits of a float. */
  guint32 (*measure)(const float *row, int n, float *min, float *max);
  /* With q = floor(x * scale): adds q to each lane's sum, and lists (q >> QC_FINE_BITS) +
   * QC_ZERO_BIN for each x other than 0. Returns the length of the list. */
  int (*locate)(const float *row, int n, float scale, gint32 *sums, guint16 *bins);
} QcScanKernels;

extern const QcScanKernels qc_scan_kernels_plain, qc_scan_kernels_avx2, qc_scan_kernels_avx512;
