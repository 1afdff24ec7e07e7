/* The YUV kernels for any width of x86 vector. The file that includes this defines:
 *
 *   Vector, V(name)             the integer vector, and its intrinsic of that name
 *   load(), store()             of a whole vector, at any address
 *   add_products(sums, a, b)    adds the products of neighbouring int16 to each int32
 *   load_lanes(from, step)      128 bits from each of the addresses that are `step` bytes apart
 *   zip_lanes(a, b, zipped)     takes 128 bits from a and from b in turn
 *   store_as_bytes(to, words)   saturates int16 to uint8
 *
 * Unpacking and packing both work within 128 bits, so one undoes the other's order. */
#pragma once

#include "image/qc-yuv-kernels.h"

#define WORDS ((int)sizeof(Vector) / 2)
#define INLINE static inline __attribute__((always_inline))

INLINE Vector
broadcast_pair(const gint16 *pair)
{
  gint32 both;

  memcpy(&both, pair, sizeof both);
  return V(set1_epi32)(both);
}

INLINE Vector
narrow(Vector low, Vector high, int shift)
{
  return V(packs_epi32)(V(srai_epi32)(low, shift), V(srai_epi32)(high, shift));
}

INLINE Vector
load_words(const guint8 *from, QcSampleKind kind, int unused_high_bits)
{
  if (kind == QC_SAMPLES_SCALED)
    return load(from);
  return V(srli_epi16)(V(sll_epi16)(load(from), _mm_cvtsi32_si128(unused_high_bits)),
                       16 - QC_YUV_SAMPLE_BITS);
}

/* Adds one vector of each of two lines. Words fill two of the sums, and bytes all four. */
INLINE void
add_pair(Vector sums[4], const guint8 *first, const guint8 *second, const gint16 *pair,
         QcSampleKind kind, int unused_high_bits)
{
  Vector weights = broadcast_pair(pair);

  if (kind == QC_SAMPLES_BYTES) {
    Vector a = load(first), b = load(second), low_bytes = V(set1_epi16)(0xff);
    Vector low = V(unpacklo_epi16)(a, b), high = V(unpackhi_epi16)(a, b);

    sums[0] = add_products(sums[0], low & low_bytes, weights);
    sums[1] = add_products(sums[1], high & low_bytes, weights);
    sums[2] = add_products(sums[2], V(srli_epi16)(low, 8), weights);
    sums[3] = add_products(sums[3], V(srli_epi16)(high, 8), weights);
  } else {
    Vector a = load_words(first, kind, unused_high_bits);
    Vector b = load_words(second, kind, unused_high_bits);

    sums[0] = add_products(sums[0], V(unpacklo_epi16)(a, b), weights);
    sums[1] = add_products(sums[1], V(unpackhi_epi16)(a, b), weights);
  }
}

/* Bytes are summed as they are, the even ones apart from the odd, and shifted less at the end. */
INLINE void
blend_vector(QcLines from, QcSampleKind kind, int unused_high_bits, const QcYuvWindow *window,
             gint16 *target)
{
  const int shift = QC_YUV_WEIGHT_BITS - (kind == QC_SAMPLES_BYTES ? QC_YUV_SAMPLE_BITS - 8 : 0);
  const Vector half = V(set1_epi32)(1 << (shift - 1));
  const gint16 *pair = window->weights, *end = pair + (window->count & ~1);
  const guint8 *line = from.data;
  Vector sums[4] = {half, half, half, half}, ordered[2];

  for (; pair != end; pair += 2, line += 2 * from.stride)
    add_pair(sums, line, line + from.stride, pair, kind, unused_high_bits);
  if (window->count % 2)
    add_pair(sums, line, line, pair, kind, unused_high_bits);
  if (kind != QC_SAMPLES_BYTES) {
    store(target, narrow(sums[0], sums[1], shift));
    return;
  }

  Vector even = narrow(sums[0], sums[1], shift), odd = narrow(sums[2], sums[3], shift);
  zip_lanes(V(unpacklo_epi16)(even, odd), V(unpackhi_epi16)(even, odd), ordered);
  store(target, ordered[0]);
  store(target + WORDS, ordered[1]);
}

/* Where the width is not a whole number of vectors, the last one overlaps its neighbour. */
INLINE void
blend_kind(QcSampleLines source, QcSampleKind kind, const QcYuvWindow *windows, int count,
           QcLines target)
{
  const int sample_size = kind == QC_SAMPLES_BYTES ? 1 : 2, block = sizeof(Vector) / sample_size;
  const gsize stride = source.lines.stride;

  if (source.width < block) {
    qc_yuv_kernels_portable.blend(&source, windows, count, target);
    return;
  }
  for (int i = 0; i < count; i++) {
    const QcYuvWindow window = windows[i], *next = &windows[MIN(i + 1, count - 1)];
    gint16 *to = (gpointer)qc_lines_skip(target, i).data;
    /* The processor does not foresee so many rows at once, so the next window's are fetched. */
    int first_new = MAX(window.first + window.count, next->first);
    int end_of_new = kind == QC_SAMPLES_SCALED ? 0 : next->first + next->count;

    for (int left = 0; left < source.width; left += block) {
      int x = MIN(left, source.width - block);
      guint8 *column = source.lines.data + x * sample_size;

      for (int line = first_new; left * sample_size % QC_CACHE_LINE == 0 && line < end_of_new;
           line++)
        __builtin_prefetch(column + line * stride, 0, 2);
      blend_vector((QcLines){column + window.first * stride, stride}, kind, source.unused_high_bits,
                   &window, to + x);
    }
  }
}

static void
blend(const QcSampleLines *source, const QcYuvWindow *windows, int count, QcLines target)
{
  if (source->kind == QC_SAMPLES_BYTES)
    blend_kind(*source, QC_SAMPLES_BYTES, windows, count, target);
  else if (source->kind == QC_SAMPLES_WORDS)
    blend_kind(*source, QC_SAMPLES_WORDS, windows, count, target);
  else
    blend_kind(*source, QC_SAMPLES_SCALED, windows, count, target);
}

/* Each 128 bits of the registers hold an 8 by 8 square; three perfect shuffles transpose it. */
INLINE void
transpose_tile(const guint8 *source, gsize stride, gint16 *target)
{
  Vector lines[2][8];

  for (int i = 0; i < 8; i++)
    lines[0][i] = load_lanes(source + i * stride, 8 * stride);
#pragma GCC unroll 3
  for (int round = 0; round < 3; round++) {
    const Vector *from = lines[round % 2];
    Vector *to = lines[1 - round % 2];

    for (int i = 0; i < 4; i++) {
      to[2 * i] = V(unpacklo_epi16)(from[i], from[i + 4]);
      to[2 * i + 1] = V(unpackhi_epi16)(from[i], from[i + 4]);
    }
  }
  for (int i = 0; i < 8; i++)
    store(target + i * QC_LINE_BLOCK, lines[1][i]);
}

static void
transpose(QcLines source, int width, gint16 *target)
{
  for (int x = 0; x < width; x += 8)
    for (int y = 0; y < QC_LINE_BLOCK; y += WORDS)
      transpose_tile(qc_lines_skip(source, y).data + 2 * x, source.stride,
                     target + x * QC_LINE_BLOCK + y);
}

static void
convert(const QcYuvChannel *channel, const gint16 *const yuv[3], gsize count, guint8 *levels)
{
  const Vector bias = V(set1_epi32)(channel->bias), yu_gains = broadcast_pair(channel->gains);
  const Vector v_gain = broadcast_pair((gint16[]){channel->gains[2], 0});

  for (gsize i = 0; i < count; i += WORDS) {
    Vector y = load(yuv[0] + i), u = load(yuv[1] + i), v = load(yuv[2] + i);
    Vector low = add_products(bias, V(unpacklo_epi16)(y, u), yu_gains);
    Vector high = add_products(bias, V(unpackhi_epi16)(y, u), yu_gains);

    low = add_products(low, V(unpacklo_epi16)(v, v), v_gain);
    high = add_products(high, V(unpackhi_epi16)(v, v), v_gain);
    store_as_bytes(levels + i, narrow(low, high, QC_YUV_LEVEL_SHIFT));
  }
}
