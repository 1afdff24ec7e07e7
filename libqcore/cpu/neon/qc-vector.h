#pragma once

#include <arm_neon.h>

#define VECTOR_SIZE 16
#define LANE_NUMBERS 0, 1, 2, 3
#define VECTOR_REGISTER "w"
#define N_REGISTERS 32
#define ISA_NAME "neon"

/* 32 registers: the sums, a row of weights, and the inputs, which GCC loads all at once. */
#define PANEL_VECTORS 4
#define TILE_ROWS(vectors) ((vectors) == 4 ? 5 : (vectors) == 3 ? 6 : 8)

#include "cpu/kernels/qc-vector.h"

/* A part of a vector goes as two words, each in pieces of four, two and one bytes. */
QC_INLINE guint64
load_word(const guint8 *source, gint64 count)
{
  guint64 word = 0;

  UNROLLED
  for (int size = 1; size <= 4; size *= 2)
    if (count & size) {
      guint32 piece = 0;
      memcpy(&piece, source + (count & -2 * size), size);
      word = word << (8 * size) | piece;
    }
  return word;
}

QC_INLINE void
store_word(guint8 *target, guint64 word, gint64 count)
{
  UNROLLED
  for (int size = 4; size >= 1; size /= 2)
    if (count & size) {
      memcpy(target + (count & -2 * size), &word, size);
      word >>= 8 * size;
    }
}

QC_INLINE Bytes
load_first(const guint8 *source, gint64 count, int most)
{
  if (most == VECTOR_SIZE && G_LIKELY(count == most))
    return load(source);
  if (most >= 8 && count >= 8)
    return vcombine_u8(vld1_u8(source), vcreate_u8(load_word(source + 8, count - 8)));
  return vcombine_u8(vcreate_u8(load_word(source, count)), vdup_n_u8(0));
}

QC_INLINE void
store_first(guint8 *target, Bytes x, gint64 count, int most)
{
  if (most == VECTOR_SIZE && G_LIKELY(count == most)) {
    store(target, x);
  } else if (most >= 8 && count >= 8) {
    vst1_u8(target, vget_low_u8(x));
    store_word(target + 8, vgetq_lane_u64((uint64x2_t)x, 1), count - 8);
  } else {
    store_word(target, vgetq_lane_u64((uint64x2_t)x, 0), count);
  }
}

QC_INLINE Shorts
load_widened(const guint8 *source)
{
  return vmovl_u8(vld1_u8(source));
}

QC_INLINE Bytes
load_parts(const guint8 *const sources[], int count)
{
  return load(sources[0]);
}

QC_INLINE Floats
min_floats(Floats a, Floats b)
{
  return vbslq_f32(vcltq_f32(a, b), a, b);
}

QC_INLINE Floats
max_floats(Floats a, Floats b)
{
  return vbslq_f32(vcgtq_f32(a, b), a, b);
}

QC_INLINE Bytes
max_bytes(Bytes a, Bytes b)
{
  return vmaxq_u8(a, b);
}

QC_INLINE Floats
fused_multiply_add(Floats a, Floats b, Floats c)
{
  return vfmaq_f32(c, a, b);
}

QC_INLINE Ints
round_floats(Floats x)
{
  return vcvtnq_s32_f32(x);
}

QC_INLINE Shorts
pack_ints(Ints a, Ints b)
{
  return (Shorts)vqmovn_high_s32(vqmovn_s32(a), b);
}

QC_INLINE Bytes
pack_shorts(Shorts a, Shorts b)
{
  return vqmovun_high_s16(vqmovun_s16((int16x8_t)a), (int16x8_t)b);
}

QC_INLINE Shorts
add_shorts(Shorts a, Shorts b)
{
  return (Shorts)vqaddq_s16((int16x8_t)a, (int16x8_t)b);
}

QC_INLINE Shorts
zip_bytes(Bytes a, Bytes b, gboolean high)
{
  return (Shorts)(high ? vzip2q_u8(a, b) : vzip1q_u8(a, b));
}

QC_INLINE Ints
zip_shorts(Shorts a, Shorts b, gboolean high)
{
  return (Ints)(high ? vzip2q_u16(a, b) : vzip1q_u16(a, b));
}

QC_INLINE Ints
zip_ints(Ints a, Ints b, gboolean high)
{
  return high ? vzip2q_s32(a, b) : vzip1q_s32(a, b);
}

QC_INLINE Bytes
shuffle_bytes(Bytes x, Bytes indices)
{
  return vqtbl1q_u8(x, indices);
}

QC_INLINE Bytes
permute_lanes(Bytes x, Ints indices)
{
  return shuffle_bytes(x, (Bytes)(indices * 0x04040404 + 0x03020100));
}

QC_INLINE Bytes
splat_block(const guint8 *source)
{
  return load(source);
}

QC_INLINE Shorts
clamp_shorts(Shorts x, gint16 low, gint16 high)
{
  return (Shorts)vminq_s16(vmaxq_s16((int16x8_t)x, vdupq_n_s16(low)), vdupq_n_s16(high));
}

QC_INLINE Shorts
multiply_high(Shorts a, Shorts b)
{
  /* The instruction doubles the product, which saturates only for two of -32768. */
  return (Shorts)vshrq_n_s16(vqdmulhq_s16((int16x8_t)a, (int16x8_t)b), 1);
}

QC_INLINE Shorts
multiply_high_unsigned(Shorts a, Shorts b)
{
  return vuzp2q_u16((Shorts)vmull_u16(vget_low_u16(a), vget_low_u16(b)),
                    (Shorts)vmull_high_u16(a, b));
}

QC_INLINE Shorts
multiply_fractions(Shorts a, Shorts b)
{
  return (Shorts)vqrdmulhq_s16((int16x8_t)a, (int16x8_t)b);
}
