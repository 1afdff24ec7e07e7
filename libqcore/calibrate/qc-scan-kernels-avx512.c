#include "calibrate/qc-scan-kernels.h"

#include <immintrin.h>

#define LANES 16

static inline __mmask16
first_lanes(int count)
{
  return count >= LANES ? 0xffff : (1u << count) - 1;
}

static guint32
measure(const float *row, int n, float *min, float *max)
{
  __m512i peaks = _mm512_setzero_si512();

  for (int i = 0; i < n; i += LANES) {
    __mmask16 lanes = first_lanes(n - i);
    __m512 x = _mm512_maskz_loadu_ps(lanes, row + i);
    peaks = _mm512_max_epi32(peaks, _mm512_castps_si512(_mm512_abs_ps(x)));
    _mm512_mask_storeu_ps(min + i, lanes, _mm512_min_ps(x, _mm512_maskz_loadu_ps(lanes, min + i)));
    _mm512_mask_storeu_ps(max + i, lanes, _mm512_max_ps(x, _mm512_maskz_loadu_ps(lanes, max + i)));
  }
  return _mm512_reduce_max_epi32(peaks);
}

static int
locate(const float *row, int n, float scale, gint32 *sums, guint16 *bins)
{
  int listed = 0;

  for (int i = 0; i < n; i += LANES) {
    __mmask16 lanes = first_lanes(n - i);
    __m512 x = _mm512_maskz_loadu_ps(lanes, row + i);
    __m512i whole = _mm512_cvt_roundps_epi32(_mm512_mul_ps(x, _mm512_set1_ps(scale)),
                                             _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC);
    _mm512_mask_storeu_epi32(sums + i, lanes,
                             _mm512_add_epi32(_mm512_maskz_loadu_epi32(lanes, sums + i), whole));

    __m512i bin =
        _mm512_add_epi32(_mm512_srai_epi32(whole, QC_FINE_BITS), _mm512_set1_epi32(QC_ZERO_BIN));
    __mmask16 chosen = _mm512_cmp_ps_mask(x, _mm512_setzero_ps(), _CMP_NEQ_OQ);
    _mm256_storeu_si256((__m256i *)(bins + listed),
                        _mm512_cvtepi32_epi16(_mm512_mask_compress_epi32(bin, chosen, bin)));
    listed += __builtin_popcount(chosen);
  }
  return listed;
}

const QcScanKernels qc_scan_kernels_avx512 = {measure, locate};
