#include "calibrate/qc-scanner.h"

#include "base/qc-isa.h"

#include <math.h>

/* Scaled values have 24 bits with the sign, so a lane's 32 bits hold the sum of this many. */
#define ROWS_PER_SUM 128
/* Short rows that follow one another are taken several at a time, to about this many values. */
#define WIDE_ROW 512
#define VECTOR_LANES 16
#define LIST_LENGTH 2048

struct _QcScanner {
  const QcScanKernels *kernels;
  int capacity;
  float *min, *max;
  gint32 *recent_sums;
  gint64 *sums;
  guint16 *list;
  guint32 counts[QC_N_BINS];
};

typedef struct {
  const float *data;
  gint64 n_rows, stride;
  int n_lanes, last_length;
} Rows;

static const QcScanKernels *
best_kernels(void)
{
#ifdef __x86_64__
  if (qc_isa_usable(QC_ISA_AVX512VNNI))
    return &qc_scan_kernels_avx512;
  if (qc_isa_usable(QC_ISA_AVX2))
    return &qc_scan_kernels_avx2;
#endif
  return &qc_scan_kernels_plain;
}

QcScanner *
qc_scanner_new(const QcScanKernels *kernels)
{
  QcScanner *self = g_new0(QcScanner, 1);

  self->kernels = kernels ? kernels : best_kernels();
  return self;
}

void
qc_scanner_free(QcScanner *self)
{
  g_free(self->min);
  g_free(self->max);
  g_free(self->recent_sums);
  g_free(self->sums);
  g_free(self->list);
  g_free(self);
}

static Rows
widen(const float *data, gint64 n_rows, gint64 stride, int n_channels)
{
  int joined = stride == n_channels ? MAX(WIDE_ROW / n_channels, 1) : 1;

  if (joined > VECTOR_LANES)
    joined -= joined % VECTOR_LANES;
  joined = MIN(joined, n_rows);
  gint64 n_wide = (n_rows + joined - 1) / joined;
  return (Rows){data, n_wide, stride * joined, n_channels * joined,
                n_channels * (n_rows - (n_wide - 1) * joined)};
}

static int
row_length(const Rows *rows, gint64 row)
{
  return row + 1 < rows->n_rows ? rows->n_lanes : rows->last_length;
}

static void
start_lanes(QcScanner *self, int n_lanes)
{
  if (n_lanes > self->capacity) {
    self->capacity = n_lanes;
    self->min = g_renew(float, self->min, n_lanes);
    self->max = g_renew(float, self->max, n_lanes);
    self->recent_sums = g_renew(gint32, self->recent_sums, n_lanes);
    self->sums = g_renew(gint64, self->sums, n_lanes);
    self->list = g_renew(guint16, self->list, (gsize)n_lanes + LIST_LENGTH + QC_SCAN_SLACK);
  }
  for (int lane = 0; lane < n_lanes; lane++) {
    self->min[lane] = INFINITY;
    self->max[lane] = -INFINITY;
    self->recent_sums[lane] = 0;
    self->sums[lane] = 0;
  }
}

static float
find_peak(QcScanner *self, const Rows *rows)
{
  guint32 bits = 0;
  float peak;

  for (gint64 row = 0; row < rows->n_rows; row++) {
    guint32 found = self->kernels->measure(rows->data + row * rows->stride, row_length(rows, row),
                                           self->min, self->max);
    bits = MAX(bits, found);
  }
  memcpy(&peak, &bits, sizeof peak);
  return peak;
}

/* Returns how many values are not 0. */
static guint64
tally(QcScanner *self, const Rows *rows, int exponent)
{
  float scale = ldexpf(1, QC_FINE_BITS - exponent);
  const guint16 *list = self->list;
  guint64 total = 0;
  int listed = 0;

  /* Backwards, since the last rows are the likeliest to be in cache still. */
  for (gint64 row = rows->n_rows - 1; row >= 0; row--) {
    listed += self->kernels->locate(rows->data + row * rows->stride, row_length(rows, row), scale,
                                    self->recent_sums, self->list + listed);
    if (listed >= LIST_LENGTH || row == 0) {
#pragma GCC unroll 4
      for (int i = 0; i < listed; i++)
        self->counts[list[i]]++;
      total += listed;
      listed = 0;
    }
    for (int lane = 0; row % ROWS_PER_SUM == 0 && lane < rows->n_lanes; lane++) {
      self->sums[lane] += self->recent_sums[lane];
      self->recent_sums[lane] = 0;
    }
  }
  return total;
}

static void
commit_channels(QcScanner *self, int n_lanes, int exponent, QcDistribution *distribution,
                float *min, float *max)
{
  int n_channels = distribution->n_channels;
  double unit = ldexp(1, exponent - QC_FINE_BITS);

  for (int lane = n_lanes - 1; lane >= n_channels; lane--) {
    self->min[lane - n_channels] = MIN(self->min[lane - n_channels], self->min[lane]);
    self->max[lane - n_channels] = MAX(self->max[lane - n_channels], self->max[lane]);
    self->sums[lane - n_channels] += self->sums[lane];
  }
  for (int i = 0; i < n_channels; i++) {
    QcChannel *channel = &distribution->channels[i];
    /* Adding 0 makes -0 into 0, so that it cannot matter which came first. */
    float low = self->min[i] + 0.0f, high = self->max[i] + 0.0f;
    *channel = (QcChannel){channel->sum + qc_sum_from((double)self->sums[i] * unit),
                           MIN(channel->min, low), MAX(channel->max, high)};
    *min = MIN(*min, low);
    *max = MAX(*max, high);
  }
}

static void
commit_counts(QcScanner *self, int exponent, float min, float max, QcDistribution *distribution)
{
  qc_distribution_coarsen(distribution, exponent);

  int shift = MIN(distribution->exponent - exponent, 30);
  /* A negative value that underflows when it is scaled is counted in the bin above its own. */
  int first = qc_bin_of(min, exponent), last = MIN(qc_bin_of(max, exponent) + 1, QC_N_BINS - 1);
  guint64 *zero_bin = distribution->bins + QC_ZERO_BIN;
  for (int bin = first; bin <= last; bin++)
    zero_bin[(bin - QC_ZERO_BIN) >> shift] += self->counts[bin];
  memset(self->counts + first, 0, (last - first + 1) * sizeof(guint32));
}

gboolean
qc_scanner_add(QcScanner *self, const float *data, gint64 n_rows, gint64 stride,
               QcDistribution *distribution, GMutex *lock)
{
  Rows rows = widen(data, n_rows, stride, distribution->n_channels);
  float min = INFINITY, max = -INFINITY;

  start_lanes(self, rows.n_lanes);
  float peak = find_peak(self, &rows);
  if (!isfinite(peak))
    return FALSE;
  int exponent = qc_exponent_for(peak);
  guint64 count = n_rows * distribution->n_channels, others = tally(self, &rows, exponent);

  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(lock);
  commit_channels(self, rows.n_lanes, exponent, distribution, &min, &max);
  commit_counts(self, exponent, min, max, distribution);
  distribution->count += count;
  distribution->zeros += count - others;
  distribution->n_peaks++;
  distribution->peaks += qc_sum_from(peak);
  distribution->min = MIN(distribution->min, min);
  distribution->max = MAX(distribution->max, max);
  return TRUE;
}
