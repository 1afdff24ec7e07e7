#include <glib.h>
#include <immintrin.h>

typedef __m256i Vector;
#define V(name) _mm256_##name

static inline Vector
load(const void *from)
{
  return _mm256_loadu_si256(from);
}

static inline void
store(void *to, Vector vector)
{
  _mm256_storeu_si256(to, vector);
}

static inline Vector
add_products(Vector sums, Vector a, Vector b)
{
  return _mm256_add_epi32(sums, _mm256_madd_epi16(a, b));
}

static inline Vector
load_lanes(const guint8 *from, gsize step)
{
  return _mm256_loadu2_m128i((gconstpointer)(from + step), (gconstpointer)from);
}

static inline void
zip_lanes(Vector a, Vector b, Vector zipped[2])
{
  zipped[0] = _mm256_permute2x128_si256(a, b, 0x20);
  zipped[1] = _mm256_permute2x128_si256(a, b, 0x31);
}

static inline void
store_as_bytes(void *to, Vector words)
{
  _mm_storeu_si128(
      to, _mm_packus_epi16(_mm256_castsi256_si128(words), _mm256_extracti128_si256(words, 1)));
}

#include "image/qc-yuv-kernels-x86.h"

const QcYuvKernels qc_yuv_kernels_avx2 = {blend, transpose, convert};
