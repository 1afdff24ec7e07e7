#include "calibrate/qc-scan-kernels.h"

#include <immintrin.h>

#define LANES 8

static guint32
measure(const float *row, int n, float *min, float *max)
{
  __m256i peaks = _mm256_setzero_si256();
  int i = 0;

  for (; i + LANES <= n; i += LANES) {
    __m256 x = _mm256_loadu_ps(row + i);
    peaks = _mm256_max_epi32(
        peaks, _mm256_and_si256(_mm256_castps_si256(x), _mm256_set1_epi32(G_MAXINT32)));
    _mm256_storeu_ps(min + i, _mm256_min_ps(x, _mm256_loadu_ps(min + i)));
    _mm256_storeu_ps(max + i, _mm256_max_ps(x, _mm256_loadu_ps(max + i)));
  }

  __m128i four = _mm_max_epi32(_mm256_castsi256_si128(peaks), _mm256_extracti128_si256(peaks, 1));
  __m128i two = _mm_max_epi32(four, _mm_unpackhi_epi64(four, four));
  guint32 peak = _mm_cvtsi128_si32(_mm_max_epi32(two, _mm_srli_epi64(two, 32)));
  guint32 rest = i < n ? qc_scan_kernels_plain.measure(row + i, n - i, min + i, max + i) : 0;
  return MAX(peak, rest);
}

/* Stores, side by side, the low halves of those of four lanes whose bit is set. */
static inline int
store_chosen(guint16 *to, __m128i lanes, int chosen)
{
  enum {
    A = 0x0100,
    B = 0x0504,
    C = 0x0908,
    D = 0x0d0c
  };
  static const guint16 shuffles[16][4] = {
      {0}, {A},    {B},    {A, B},    {C},    {A, C},    {B, C},    {A, B, C},
      {D}, {A, D}, {B, D}, {A, B, D}, {C, D}, {A, C, D}, {B, C, D}, {A, B, C, D},
  };

  _mm_storel_epi64((__m128i *)to,
                   _mm_shuffle_epi8(lanes, _mm_loadl_epi64((const __m128i *)shuffles[chosen])));
  return __builtin_popcount(chosen);
}

static int
locate(const float *row, int n, float scale, gint32 *sums, guint16 *bins)
{
  int listed = 0, i = 0;

  for (; i + LANES <= n; i += LANES) {
    __m256 x = _mm256_loadu_ps(row + i);
    __m256i whole = _mm256_cvttps_epi32(_mm256_floor_ps(_mm256_mul_ps(x, _mm256_set1_ps(scale))));
    __m256i *sum = (__m256i *)(sums + i);
    _mm256_storeu_si256(sum, _mm256_add_epi32(_mm256_loadu_si256(sum), whole));

    __m256i bin =
        _mm256_add_epi32(_mm256_srai_epi32(whole, QC_FINE_BITS), _mm256_set1_epi32(QC_ZERO_BIN));
    int chosen = _mm256_movemask_ps(_mm256_cmp_ps(x, _mm256_setzero_ps(), _CMP_NEQ_OQ));
    listed += store_chosen(bins + listed, _mm256_castsi256_si128(bin), chosen & 15);
    listed += store_chosen(bins + listed, _mm256_extracti128_si256(bin, 1), chosen >> 4);
  }
  if (i < n)
    listed += qc_scan_kernels_plain.locate(row + i, n - i, scale, sums + i, bins + listed);
  return listed;
}

const QcScanKernels qc_scan_kernels_avx2 = {measure, locate};
