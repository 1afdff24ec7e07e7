/* Where a size is not a multiple of the tile, the last tile overlaps its neighbour. */
#include "image/qc-line-kernels.h"

#include <immintrin.h>

#define TILE_LINES 32
#define TILE_WIDTH 16

static inline __m256i
broadcast_pair(const gint16 pair[2])
{
  gint32 both;

  memcpy(&both, pair, sizeof both);
  return _mm256_set1_epi32(both);
}

/* Unpacking and packing both work within 128-bit halves, so the bytes end up in their order. */
static inline __m256i
blend_block(const guint8 *source, gsize stride, const QcTapWindow *window)
{
  const __m256i zero = _mm256_setzero_si256();
  __m256i low[4], high[4];

  for (int i = 0; i < 4; i++) {
    low[i] = _mm256_set1_epi32(1 << (QC_WEIGHT_BITS - 1));
    high[i] = zero;
  }
  for (int pair = 0; 2 * pair < window->n_lines; pair++, source += 2 * stride) {
    gsize second = 2 * pair + 1 < window->n_lines ? stride : 0;
    __m256i a = _mm256_loadu_si256((const __m256i *)source);
    __m256i b = _mm256_loadu_si256((const __m256i *)(source + second));
    __m256i left = _mm256_unpacklo_epi8(a, b), right = _mm256_unpackhi_epi8(a, b);
    __m256i pixels[4] = {_mm256_unpacklo_epi8(left, zero), _mm256_unpackhi_epi8(left, zero),
                         _mm256_unpacklo_epi8(right, zero), _mm256_unpackhi_epi8(right, zero)};
    __m256i low_weights = broadcast_pair(window->pairs[pair].low);
    __m256i high_weights = broadcast_pair(window->pairs[pair].high);

    for (int i = 0; i < 4; i++) {
      low[i] = _mm256_add_epi32(low[i], _mm256_madd_epi16(pixels[i], low_weights));
      high[i] = _mm256_add_epi32(high[i], _mm256_madd_epi16(pixels[i], high_weights));
    }
  }
  for (int i = 0; i < 4; i++)
    low[i] = _mm256_srai_epi32(
        _mm256_add_epi32(low[i], _mm256_slli_epi32(high[i], QC_WEIGHT_LOW_BITS)), QC_WEIGHT_BITS);
  return _mm256_packus_epi16(_mm256_packs_epi32(low[0], low[1]),
                             _mm256_packs_epi32(low[2], low[3]));
}

static void
blend(QcLines source, const QcTapWindow *windows, int count, int width, QcLines target)
{
  if (width < QC_LINE_BLOCK) {
    qc_line_kernels_portable.blend(source, windows, count, width, target);
    return;
  }
  for (int i = 0; i < count; i++) {
    const QcTapWindow window = windows[i];
    const guint8 *first = source.data + window.line * source.stride;

    for (int left = 0; left < width; left += QC_LINE_BLOCK) {
      int x = MIN(left, width - QC_LINE_BLOCK);
      _mm256_storeu_si256((__m256i *)(target.data + i * target.stride + x),
                          blend_block(first + x, source.stride, &window));
    }
  }
}

/* Each half of the registers holds a 16 by 16 square; four perfect shuffles transpose it. */
static inline void
transpose_tile(const guint8 *source, gsize source_stride, guint8 *target, gsize target_stride)
{
  __m256i lines[2][16];

  for (int i = 0; i < 16; i++)
    lines[0][i] = _mm256_loadu2_m128i((const __m128i *)(source + (i + 16) * source_stride),
                                      (const __m128i *)(source + i * source_stride));
#pragma GCC unroll 4
  for (int round = 0; round < 4; round++) {
    const __m256i *from = lines[round % 2];
    __m256i *to = lines[1 - round % 2];

    for (int i = 0; i < 8; i++) {
      to[2 * i] = _mm256_unpacklo_epi8(from[i], from[i + 8]);
      to[2 * i + 1] = _mm256_unpackhi_epi8(from[i], from[i + 8]);
    }
  }
  for (int i = 0; i < 16; i++)
    _mm256_storeu_si256((__m256i *)(target + i * target_stride), lines[0][i]);
}

static void
transpose(QcLines source, int count, int width, QcLines target)
{
  if (count < TILE_LINES || width < TILE_WIDTH) {
    qc_line_kernels_portable.transpose(source, count, width, target);
    return;
  }
  for (int top = 0; top < count; top += TILE_LINES)
    for (int left = 0; left < width; left += TILE_WIDTH) {
      int y = MIN(top, count - TILE_LINES), x = MIN(left, width - TILE_WIDTH);
      transpose_tile(source.data + y * source.stride + x, source.stride,
                     target.data + x * target.stride + y, target.stride);
    }
}

const QcLineKernels qc_line_kernels_avx2 = {blend, transpose};
