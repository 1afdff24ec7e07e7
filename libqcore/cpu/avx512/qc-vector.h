#pragma once

#include <immintrin.h>

#define VECTOR_SIZE 64
#define LANE_NUMBERS 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
#define VECTOR_REGISTER "v"
#define N_REGISTERS 32
#define ISA_NAME "avx512"
/* Short i is short indices[i], modulo 32, of x. Only this set has it. */
#define PERMUTE_SHORTS(x, indices) \
  ((Shorts)_mm512_permutexvar_epi16((Native)(indices), (Native)(x)))
#define X86(name) _mm512_##name

/* 32 registers: up to 24 sums, a row of weights, and an input. */
#define PANEL_VECTORS 4
#define TILE_ROWS(vectors) ((vectors) == 4 ? 6 : 8)

typedef __m512i Native;

#include "cpu/kernels/qc-vector.h"

#include "cpu/kernels/qc-vector-x86.h"

QC_INLINE __mmask64
mask_of(gint64 count)
{
  return G_MAXUINT64 >> (64 - count);
}

/* A narrower access crosses fewer cache lines, even where the mask is the same. */
QC_INLINE Bytes
load_first(const guint8 *source, gint64 count, int most)
{
  if (__builtin_constant_p(count) && count == VECTOR_SIZE)
    return load(source);
  if (most == 16)
    return (Bytes)_mm512_zextsi128_si512(_mm_maskz_loadu_epi8(mask_of(count), source));
  if (most == 32)
    return (Bytes)_mm512_zextsi256_si512(_mm256_maskz_loadu_epi8(mask_of(count), source));
  return (Bytes)_mm512_maskz_loadu_epi8(mask_of(count), source);
}

QC_INLINE void
store_first(guint8 *target, Bytes x, gint64 count, int most)
{
  if (__builtin_constant_p(count) && count == VECTOR_SIZE)
    store(target, x);
  else if (most == 16)
    _mm_mask_storeu_epi8(target, mask_of(count), _mm512_castsi512_si128((Native)x));
  else if (most == 32)
    _mm256_mask_storeu_epi8(target, mask_of(count), _mm512_castsi512_si256((Native)x));
  else
    _mm512_mask_storeu_epi8(target, mask_of(count), (Native)x);
}

QC_INLINE Shorts
load_widened(const guint8 *source)
{
  return (Shorts)_mm512_cvtepu8_epi16(_mm256_loadu_epi32(source));
}

QC_INLINE Bytes
load_parts(const guint8 *const sources[], int count)
{
  if (count == 1)
    return load(sources[0]);
  if (count == 2)
    return (Bytes)_mm512_inserti64x4(_mm512_castsi256_si512(_mm256_loadu_epi32(sources[0])),
                                     _mm256_loadu_epi32(sources[1]), 1);

  Native x = _mm512_castsi128_si512(_mm_loadu_epi32(sources[0]));
  x = _mm512_inserti32x4(x, _mm_loadu_epi32(sources[1]), 1);
  x = _mm512_inserti32x4(x, _mm_loadu_epi32(sources[2]), 2);
  return (Bytes)_mm512_inserti32x4(x, _mm_loadu_epi32(sources[3]), 3);
}

QC_INLINE Bytes
permute_lanes(Bytes x, Ints indices)
{
  return (Bytes)_mm512_permutexvar_epi32((Native)indices, (Native)x);
}

QC_INLINE Bytes
splat_block(const guint8 *source)
{
  return (Bytes)_mm512_broadcast_i32x4(_mm_loadu_epi32(source));
}
