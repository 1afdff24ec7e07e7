/* The vocabulary that kernels are written in. Each instruction set's own qc-vector.h defines
 * the macros that describe its vectors, includes this, and then
 * defines what is only declared here.
 *
 * A *block* is 16 bytes of a vector. Packs, zips and byte shuffles stay within blocks, as on x86.
 */
#pragma once

#include "cpu/qc-cpu-kernels.h"

#include <string.h>

#define LANES (VECTOR_SIZE / QC_LANE_SIZE)
#define BLOCKS (VECTOR_SIZE / QC_BLOCK_SIZE)

typedef guint8 Bytes __attribute__((vector_size(VECTOR_SIZE)));
typedef guint16 Shorts __attribute__((vector_size(VECTOR_SIZE)));
typedef gint32 Ints __attribute__((vector_size(VECTOR_SIZE)));
typedef guint32 Words __attribute__((vector_size(VECTOR_SIZE)));
typedef float Floats __attribute__((vector_size(VECTOR_SIZE)));

/* The first `count` bytes, from 1 to `most`, which is a constant. A load zeroes the rest. */
QC_INLINE Bytes load_first(const guint8 *source, gint64 count, int most);
QC_INLINE void store_first(guint8 *target, Bytes x, gint64 count, int most);

/* Half a vector of bytes, each as a short. */
QC_INLINE Shorts load_widened(const guint8 *source);

/* Equal parts from 1, 2 or 4 places; at most BLOCKS. */
QC_INLINE Bytes load_parts(const guint8 *const sources[], int count);

/* a < b ? a : b, and a > b ? a : b; so `b` when either is NaN. */
QC_INLINE Floats min_floats(Floats a, Floats b);
QC_INLINE Floats max_floats(Floats a, Floats b);
QC_INLINE Bytes max_bytes(Bytes a, Bytes b);
QC_INLINE Floats fused_multiply_add(Floats a, Floats b, Floats c);
/* Half to even, for values that fit. */
QC_INLINE Ints round_floats(Floats x);

/* These saturate, and take shorts as signed. */
QC_INLINE Shorts pack_ints(Ints a, Ints b);
QC_INLINE Bytes pack_shorts(Shorts a, Shorts b);
QC_INLINE Shorts add_shorts(Shorts a, Shorts b);
QC_INLINE Shorts clamp_shorts(Shorts x, gint16 low, gint16 high);

/* The high half of a signed or an unsigned product, and the signed (a * b + 2^14) >> 15. */
QC_INLINE Shorts multiply_high(Shorts a, Shorts b);
QC_INLINE Shorts multiply_high_unsigned(Shorts a, Shorts b);
QC_INLINE Shorts multiply_fractions(Shorts a, Shorts b);

/* Alternates the elements of the low or high halves. */
QC_INLINE Shorts zip_bytes(Bytes a, Bytes b, gboolean high);
QC_INLINE Ints zip_shorts(Shorts a, Shorts b, gboolean high);
QC_INLINE Ints zip_ints(Ints a, Ints b, gboolean high);

/* Byte i is its block's byte indices[i], or 0 for an index from 128 up. */
QC_INLINE Bytes shuffle_bytes(Bytes x, Bytes indices);
/* The same 16 bytes in every block. */
QC_INLINE Bytes splat_block(const guint8 *source);
/* Lane i is lane indices[i] of the whole vector. */
QC_INLINE Bytes permute_lanes(Bytes x, Ints indices);

QC_INLINE Bytes
load(const guint8 *source)
{
  Bytes x;

  memcpy(&x, source, sizeof x);
  return x;
}

QC_INLINE void
store(guint8 *target, Bytes x)
{
  memcpy(target, &x, sizeof x);
}

/* Where a piece of `size` starts so that it ends within `end`: the last overlaps the one before. */
QC_INLINE gint64
pull_back(gint64 start, gint64 size, gint64 end)
{
  return MIN(start, end - size);
}

/* A whole vector, or the `left` bytes that remain, if any. */
QC_INLINE Bytes
load_up_to(const guint8 *source, gint64 left)
{
  if (left >= VECTOR_SIZE)
    return load(source);
  return left > 0 ? load_first(source, left, VECTOR_SIZE) : (Bytes){0};
}

QC_INLINE void
store_up_to(guint8 *target, Bytes x, gint64 left)
{
  if (left >= VECTOR_SIZE)
    store(target, x);
  else if (left > 0)
    store_first(target, x, left, VECTOR_SIZE);
}

QC_INLINE Ints
splat_int(gint32 x)
{
  return x + (Ints){0};
}

QC_INLINE Floats
splat_float(float x)
{
  return x - (Floats){0};
}

QC_INLINE Bytes
splat_lane(const guint8 *source)
{
  gint32 lane;

  memcpy(&lane, source, sizeof lane);
  return (Bytes)splat_int(lane);
}

QC_INLINE Ints
lane_numbers(void)
{
  return (Ints){LANE_NUMBERS};
}

/* Moves byte `offset`, a multiple of four, to the front. */
QC_INLINE Bytes
rotate(Bytes x, int offset)
{
  return offset ? permute_lanes(x, (lane_numbers() + offset / QC_LANE_SIZE) & (LANES - 1)) : x;
}

/* Packing four vectors into one deals their lanes out over the blocks. This puts them in order. */
QC_INLINE Bytes
order_after_packing(Bytes x)
{
  return BLOCKS > 1 ? permute_lanes(x, lane_numbers() % BLOCKS * 4 + lane_numbers() / BLOCKS) : x;
}

/* The reverse, after which two rounds of zips give four vectors in order. */
QC_INLINE Bytes
order_for_zipping(Bytes x)
{
  return BLOCKS > 1 ? permute_lanes(x, lane_numbers() % 4 * BLOCKS + lane_numbers() / 4) : x;
}

/* After this, one round of zips gives two vectors in order. */
QC_INLINE Bytes
order_for_one_zip(Bytes x)
{
  Ints lane = lane_numbers();

  return BLOCKS > 1 ? permute_lanes(x, lane % 4 / 2 * (LANES / 2) + lane / 4 * 2 + lane % 2) : x;
}

/* The reverse, for two vectors packed into one. */
QC_INLINE Bytes
order_after_one_pack(Bytes x)
{
  Ints lane = lane_numbers();

  return BLOCKS > 1
             ? permute_lanes(x, lane % (LANES / 2) / 2 * 4 + lane / (LANES / 2) * 2 + lane % 2)
             : x;
}

/* A *folded* vector has equal parts of several rows or pixels, which lie `stride` bytes apart. */
QC_INLINE Bytes
load_folded(const guint8 *source, gint64 stride, int fold)
{
  const guint8 *sources[4];

  UNROLLED
  for (int i = 0; i < fold; i++)
    sources[i] = source + i * stride;
  return load_parts(sources, fold);
}

/* The first `size` bytes of each of the first `parts` parts. */
QC_INLINE void
store_folded(guint8 *target, gint64 stride, int fold, Bytes x, gint64 parts, gint64 size)
{
  UNROLLED
  for (int i = 0; i < fold; i++)
    if (i == 0 || i < parts)
      store_first(target + i * stride, rotate(x, i * VECTOR_SIZE / fold), size, VECTOR_SIZE / fold);
}

QC_INLINE Floats
to_floats(Ints x)
{
  return __builtin_convertvector(x, Floats);
}

/* NaN stays. */
QC_INLINE Floats
clamp_floats(Floats x, const QcClamp *clamp)
{
  return min_floats(splat_float(clamp->max), max_floats(splat_float(clamp->min), x));
}
