#include <glib.h>
#include <immintrin.h>

typedef __m512i Vector;
#define V(name) _mm512_##name

static inline Vector
load(const void *from)
{
  return _mm512_loadu_si512(from);
}

static inline void
store(void *to, Vector vector)
{
  _mm512_storeu_si512(to, vector);
}

/* With the intrinsic, GCC 12 copies the sums to another register and back. */
static inline Vector
add_products(Vector sums, Vector a, Vector b)
{
  __asm__("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
  return sums;
}

static inline Vector
load_lanes(const guint8 *from, gsize step)
{
  Vector lanes = _mm512_castsi128_si512(_mm_loadu_si128((gconstpointer)from));

  lanes = _mm512_inserti32x4(lanes, _mm_loadu_si128((gconstpointer)(from + step)), 1);
  lanes = _mm512_inserti32x4(lanes, _mm_loadu_si128((gconstpointer)(from + 2 * step)), 2);
  return _mm512_inserti32x4(lanes, _mm_loadu_si128((gconstpointer)(from + 3 * step)), 3);
}

static inline void
zip_lanes(Vector a, Vector b, Vector zipped[2])
{
  zipped[0] = _mm512_permutex2var_epi64(a, _mm512_setr_epi64(0, 1, 8, 9, 2, 3, 10, 11), b);
  zipped[1] = _mm512_permutex2var_epi64(a, _mm512_setr_epi64(4, 5, 12, 13, 6, 7, 14, 15), b);
}

static inline void
store_as_bytes(void *to, Vector words)
{
  _mm256_storeu_si256(to, _mm512_cvtusepi16_epi8(_mm512_max_epi16(words, _mm512_setzero_si512())));
}

#include "image/qc-yuv-kernels-x86.h"

const QcYuvKernels qc_yuv_kernels_avx512 = {blend, transpose, convert};
