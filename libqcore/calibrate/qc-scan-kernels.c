#include "calibrate/qc-scan-kernels.h"

#include <string.h>

static guint32
measure(const float *row, int n, float *min, float *max)
{
  guint32 peak = 0;

  for (int i = 0; i < n; i++) {
    guint32 bits;
    memcpy(&bits, &row[i], sizeof bits);
    peak = MAX(peak, bits & G_MAXINT32);
    min[i] = MIN(row[i], min[i]);
    max[i] = MAX(row[i], max[i]);
  }
  return peak;
}

static int
locate(const float *row, int n, float scale, gint32 *sums, guint16 *bins)
{
  int listed = 0;

  for (int i = 0; i < n; i++) {
    float scaled = row[i] * scale;
    gint32 whole = (gint32)scaled;
    whole -= scaled < (float)whole;
    sums[i] += whole;
    bins[listed] = (whole >> QC_FINE_BITS) + QC_ZERO_BIN;
    listed += row[i] != 0;
  }
  return listed;
}

const QcScanKernels qc_scan_kernels_plain = {measure, locate};
