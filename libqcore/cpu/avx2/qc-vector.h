#pragma once

#include <immintrin.h>

#define VECTOR_SIZE 32
#define LANE_NUMBERS 0, 1, 2, 3, 4, 5, 6, 7
#define VECTOR_REGISTER "x"
#define N_REGISTERS 16
#define ISA_NAME "avx2"
#define X86(name) _mm256_##name

/* 16 registers: up to 12 sums, a row of weights, an input and a product. */
#define PANEL_VECTORS 2
#define TILE_ROWS(vectors) ((vectors) == 2 ? 6 : 8)

typedef __m256i Native;

#include "cpu/kernels/qc-vector.h"

#include "cpu/kernels/qc-vector-x86.h"

QC_INLINE Ints
whole_lanes(gint64 count)
{
  return lane_numbers() < (gint32)(count / QC_LANE_SIZE);
}

QC_INLINE Bytes
load_first(const guint8 *source, gint64 count, int most)
{
  if (G_LIKELY(count == most)) {
    if (most == VECTOR_SIZE)
      return load(source);
    return (Bytes)_mm256_zextsi128_si256(most == 16 ? _mm_loadu_si128((const __m128i *)source)
                                                    : _mm_loadl_epi64((const __m128i *)source));
  }

  Ints x = (Ints)_mm256_maskload_epi32((const int *)source, (Native)whole_lanes(count));
  if (count % QC_LANE_SIZE == 0)
    return (Bytes)x;

  /* The first, middle and last of one to three bytes. */
  gint64 last = count % QC_LANE_SIZE - 1;
  const guint8 *rest = source + count - 1 - last;
  gint32 lane = rest[0] | rest[last / 2] << (last / 2 * 8) | rest[last] << (last * 8);
  return (Bytes)(x | ((lane_numbers() == (gint32)(count / QC_LANE_SIZE)) & lane));
}

QC_INLINE void
store_first(guint8 *target, Bytes x, gint64 count, int most)
{
  if (G_LIKELY(count == most)) {
    if (most == VECTOR_SIZE)
      store(target, x);
    else if (most == 16)
      _mm_storeu_si128((__m128i *)target, _mm256_castsi256_si128((Native)x));
    else
      _mm_storel_epi64((__m128i *)target, _mm256_castsi256_si128((Native)x));
    return;
  }

  _mm256_maskstore_epi32((int *)target, (Native)whole_lanes(count), (Native)x);
  if (count % QC_LANE_SIZE == 0)
    return;

  gint64 last = count % QC_LANE_SIZE - 1;
  guint8 *rest = target + count - 1 - last;
  guint32 lane = ((Words)permute_lanes(x, splat_int(count / QC_LANE_SIZE)))[0];
  rest[0] = lane;
  rest[last / 2] = lane >> (last / 2 * 8);
  rest[last] = lane >> (last * 8);
}

QC_INLINE Shorts
load_widened(const guint8 *source)
{
  return (Shorts)_mm256_cvtepu8_epi16(_mm_loadu_si128((const __m128i *)source));
}

QC_INLINE Bytes
load_parts(const guint8 *const sources[], int count)
{
  if (count == 1)
    return load(sources[0]);
  return (Bytes)_mm256_loadu2_m128i((const __m128i *)sources[1], (const __m128i *)sources[0]);
}

QC_INLINE Bytes
permute_lanes(Bytes x, Ints indices)
{
  return (Bytes)_mm256_permutevar8x32_epi32((Native)x, (Native)indices);
}

QC_INLINE Bytes
splat_block(const guint8 *source)
{
  return (Bytes)_mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)source));
}
