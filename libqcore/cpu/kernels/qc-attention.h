/* Attention, for one block of queries at a time. Both products have the same shape: a tile is a few
 * staged rows, whose lanes are broadcast, times the block's vectors. The scores come out with a row
 * for each key, and the result with a row for each feature.
 *
 * The including file defines:
 *   dot_shorts(sums, a, b)   adds the products of each lane's two signed 16-bit halves
 *   KEY_DEPTH                4 if it also defines dot_bytes(sums, unsigned, signed); otherwise 2 */
#pragma once

#include "cpu/kernels/qc-functions.h"
#include "cpu/qc-cpu-transformer.h"

#include <float.h>

#define ROWS QC_ATTENTION_TILE_ROWS
#define LOW_BYTES 0x00ff00ff
/* Bytes are multiplied as signed by taking this off. */
#define QUERY_SHIFT 128

typedef enum {
  PRODUCT_FLOATS,
  PRODUCT_SHORTS,
  PRODUCT_BYTES,
} Product;

typedef Ints TileSums[ROWS][PANEL_VECTORS];

/* Queries that go through together. `is_float` and `vectors` are constants once all is inlined. */
typedef struct {
  gboolean is_float;
  int vectors;
  gint64 first, count;
} Block;

/* Staging */

/* Bytes 0 and 2 of each lane, or bytes 1 and 3, as 16-bit halves. */
QC_INLINE Bytes
widen_alternate_bytes(Bytes x, int odd)
{
  return (Bytes)(((Words)x >> (8 * odd)) & LOW_BYTES);
}

/* The last key stands in for those that fill the last tile. */
static void
stage_keys(const QcCpuHead *head, gboolean is_float)
{
  gint64 size = head->key_features * head->keys.column_stride;
  gint32 excess = QUERY_SHIFT - head->step->attention.query_zero_point;

  for (gint64 key = 0; key < qc_round_up(head->n_keys, ROWS); key++) {
    const guint8 *source = head->keys.data + MIN(key, head->n_keys - 1) * head->keys.row_stride;
    guint8 *target = head->staged_keys + key * head->key_pitch;
    gint32 sum = 0;

    for (gint64 i = 0; i < size; i += VECTOR_SIZE) {
      Bytes x = load_up_to(source + i, size - i);
      if (is_float || KEY_DEPTH == 4) {
        store(target + i, x);
        continue;
      }
      x = order_for_one_zip(x);
      Ints even = (Ints)widen_alternate_bytes(x, 0), odd = (Ints)widen_alternate_bytes(x, 1);
      store(target + 2 * i, (Bytes)zip_ints(even, odd, FALSE));
      store(target + 2 * i + VECTOR_SIZE, (Bytes)zip_ints(even, odd, TRUE));
    }
    for (gint64 i = 0; !is_float && excess != 0 && i < size; i++)
      sum += source[i];
    head->key_offsets[key] = sum * excess;
  }
}

static void
stage_floats(const QcCpuHead *shared)
{
  const QcCpuHead head = *shared;
  gint64 size = head.value_features * QC_LANE_SIZE;

  stage_keys(&head, TRUE);
  for (gint64 key = 0; key < head.n_keys; key++)
    for (gint64 i = 0; i < size; i += VECTOR_SIZE)
      store(head.staged_values + key * head.value_pitch + i,
            load_up_to(head.values.data + key * head.values.row_stride + i, size - i));
}

/* A lane of values has one feature of two neighbouring keys. */
static void
stage_integers(const QcCpuHead *shared)
{
  const QcCpuHead head = *shared;
  const guint16 zero_point = head.step->attention.value_zero_point;

  stage_keys(&head, FALSE);
  for (gint64 key = 0; key < head.n_keys; key += 2) {
    const guint8 *first = head.values.data + key * head.values.row_stride;
    const guint8 *second = key + 1 < head.n_keys ? first + head.values.row_stride : first;
    guint8 *target = head.staged_values + key / 2 * head.value_pitch;

    for (gint64 i = 0; i < head.value_features; i += VECTOR_SIZE) {
      gint64 left = head.value_features - i;
      Bytes a = order_for_zipping(load_up_to(first + i, left));
      Bytes b = order_for_zipping(load_up_to(second + i, left));
      UNROLLED
      for (int quarter = 0; quarter < 4; quarter++) {
        Shorts pairs = zip_bytes((Bytes)zip_bytes(a, b, quarter / 2), (Bytes){0}, quarter % 2);
        if (quarter * LANES < left)
          store(target + (i + quarter * LANES) * QC_LANE_SIZE, (Bytes)(pairs - zero_point));
      }
    }
  }
}

/* Between the tokens' rows and the block's */

static void
gather_queries(const QcCpuHead *head, const Block *block)
{
  gint64 size = head->key_features * head->queries.column_stride;
  gint64 pitch = block->vectors * VECTOR_SIZE;
  gboolean widens = !block->is_float && KEY_DEPTH == 2;

  for (gint64 query = 0; query < block->count; query += LANES) {
    const guint8 *source = head->queries.data + (block->first + query) * head->queries.row_stride;
    guint8 *target = head->features + query * QC_LANE_SIZE;

    for (gint64 i = 0; i < size; i += VECTOR_SIZE) {
      Floats lanes[LANES];
      UNROLLED
      for (int row = 0; row < LANES; row++)
        lanes[row] = (Floats)load_up_to(
            source + MIN(row, block->count - query - 1) * head->queries.row_stride + i, size - i);
      transpose_lanes(lanes);
      UNROLLED
      for (int row = 0; row < LANES; row++, target += widens ? 2 * pitch : pitch) {
        Bytes x = (Bytes)lanes[row];
        if (widens) {
          store(target, (Bytes)((Shorts)widen_alternate_bytes(x, 0) - QUERY_SHIFT));
          store(target + pitch, (Bytes)((Shorts)widen_alternate_bytes(x, 1) - QUERY_SHIFT));
        } else {
          store(target, block->is_float ? x : x ^ QUERY_SHIFT);
        }
      }
    }
  }
}

static void
scatter_results(const QcCpuHead *head, const Block *block)
{
  gint64 size = head->value_features * head->output.column_stride;
  gint64 pitch = block->vectors * VECTOR_SIZE, stride = head->output.row_stride;

  for (gint64 query = 0; query < block->count; query += LANES) {
    const guint8 *source = head->features + query * QC_LANE_SIZE;
    guint8 *target = head->output.data + (block->first + query) * stride;
    gint64 n_rows = block->count - query;

    for (gint64 i = 0; i < size; i += VECTOR_SIZE) {
      Floats lanes[LANES];
      UNROLLED
      for (int row = 0; row < LANES; row++, source += pitch)
        lanes[row] = (Floats)load(source);
      transpose_lanes(lanes);
      UNROLLED
      for (int row = 0; row < LANES; row++)
        if (row < n_rows)
          store_up_to(target + row * stride + i, (Bytes)lanes[row], size - i);
    }
  }
}

/* The two products */

QC_INLINE Ints
multiply_integers(Ints sums, Bytes staged, Bytes x, Product product)
{
#if KEY_DEPTH == 4
  if (product == PRODUCT_BYTES)
    return dot_bytes(sums, staged, x);
#endif
  return dot_shorts(sums, staged, x);
}

/* In each of `depth` rounds, tile row i takes the lane at staged + i * across, times a row of the
 * block. `staged` then moves `along`. */
QC_INLINE void
multiply_tile(TileSums sums, const guint8 *staged, gint64 across, gint64 along, const guint8 *rows,
              gint64 depth, int vectors, Product product)
{
  const guint8 *end = rows + depth * vectors * VECTOR_SIZE;
  /* Float sums start from 0. Casting them in the loop would make GCC copy each one. */
  Floats reals[ROWS][PANEL_VECTORS] = {0};

  do {
    Bytes x[PANEL_VECTORS];
    UNROLLED
    for (int i = 0; i < vectors; i++)
      x[i] = load(rows + i * VECTOR_SIZE);
    UNROLLED
    for (int row = 0; row < ROWS; row++) {
      Bytes lane = splat_lane(staged + row * across);
      UNROLLED
      for (int i = 0; i < vectors; i++) {
        if (product == PRODUCT_FLOATS)
          reals[row][i] = fused_multiply_add((Floats)lane, (Floats)x[i], reals[row][i]);
        else
          sums[row][i] = multiply_integers(sums[row][i], lane, x[i], product);
      }
    }
    staged += along;
    rows += vectors * VECTOR_SIZE;
  } while (rows < end);

  /* Without this fence, GCC copies the sums between registers in every iteration. */
  UNROLLED
  for (int row = 0; row < ROWS; row++) {
    UNROLLED
    for (int i = 0; i < vectors; i++) {
      if (product == PRODUCT_FLOATS) {
        __asm__ volatile("" : "+" VECTOR_REGISTER(reals[row][i]));
        sums[row][i] = (Ints)reals[row][i];
      } else {
        __asm__ volatile("" : "+" VECTOR_REGISTER(sums[row][i]));
      }
    }
  }
}

QC_INLINE Floats
load_bias(const QcCpuHead *head, const Block *block, gint64 key, int vector)
{
  const guint8 *source = head->bias.data + MIN(key, head->n_keys - 1) * head->bias.column_stride;
  gint64 query = vector * LANES;

  if (head->bias.row_stride == 0)
    return (Floats)splat_lane(source);
  source += (block->first + query) * QC_LANE_SIZE;
  if (vector < block->vectors - 1)
    return (Floats)load(source);
  return (Floats)load_first(source, (block->count - query) * QC_LANE_SIZE, VECTOR_SIZE);
}

QC_INLINE void
find_scores(const QcCpuHead *head, const Block *block, Floats largest[PANEL_VECTORS])
{
  const Product product = block->is_float  ? PRODUCT_FLOATS
                          : KEY_DEPTH == 4 ? PRODUCT_BYTES
                                           : PRODUCT_SHORTS;
  const gint64 depth = block->is_float ? head->key_features : head->key_features / KEY_DEPTH;
  const float scale = head->step->attention.scale;
  guint8 *scores = head->scores;

  for (gint64 key = 0; key < head->n_keys; key += ROWS) {
    TileSums sums;
    UNROLLED
    for (int i = 0; i < ROWS * block->vectors; i++)
      sums[i / block->vectors][i % block->vectors] =
          splat_int(block->is_float ? 0 : head->key_offsets[key + i / block->vectors]);
    multiply_tile(sums, head->staged_keys + key * head->key_pitch, head->key_pitch, QC_LANE_SIZE,
                  head->features, depth, block->vectors, product);

    UNROLLED
    for (int row = 0; row < ROWS; row++) {
      UNROLLED
      for (int i = 0; i < block->vectors; i++, scores += VECTOR_SIZE) {
        Floats x = (block->is_float ? (Floats)sums[row][i] : to_floats(sums[row][i])) * scale;
        if (head->bias.data)
          x += load_bias(head, block, key + row, i);
        largest[i] = max_floats(x, largest[i]);
        store(scores, (Bytes)x);
      }
    }
  }
}

QC_INLINE Floats
load_exponent(const guint8 *score, Floats largest)
{
  return ((Floats)load(score) - largest) * QC_LOG2_E;
}

QC_INLINE void
find_float_shares(const QcCpuHead *head, const Block *block, const Floats *largest, Floats *totals)
{
  guint8 *scores = head->scores;

  for (gint64 key = 0; key < head->n_keys; key++) {
    UNROLLED
    for (int i = 0; i < block->vectors; i++, scores += VECTOR_SIZE) {
      Floats t = load_exponent(scores, largest[i]);
      Floats share = (Floats)((Ints)power_of_two(t, FALSE) & ~(t < QC_LEAST_FLOAT_EXPONENT));
      totals[i] += share;
      store(scores, (Bytes)share);
    }
  }
}

/* A float's ulp is 2^-share_bits from `rounder` on, so adding that leaves the share in the low
 * 16 bits. */
QC_INLINE Words
find_integer_share(const guint8 *score, Floats largest, Floats rounder)
{
  Floats t = max_floats(load_exponent(score, largest), splat_float(QC_LEAST_INTEGER_EXPONENT));

  return (Words)(power_of_two(t, TRUE) + rounder);
}

/* The shares of two neighbouring keys make one row, in place of the scores. */
QC_INLINE void
find_integer_shares(const QcCpuHead *head, const Block *block, const Floats *largest,
                    Floats *totals)
{
  const Floats rounder = splat_float((float)(1 << (23 - head->step->attention.share_bits)));
  const gint64 pitch = block->vectors * VECTOR_SIZE;
  const Bytes ones = (Bytes)splat_int(0x10001);
  Ints sums[PANEL_VECTORS] = {0};

  for (gint64 key = 0; key < head->n_keys; key += 2) {
    const guint8 *scores = head->scores + key * pitch;
    UNROLLED
    for (int i = 0; i < block->vectors; i++, scores += VECTOR_SIZE) {
      Words pair = find_integer_share(scores, largest[i], rounder) & G_MAXUINT16;
      if (G_LIKELY(key + 1 < head->n_keys))
        pair |= find_integer_share(scores + pitch, largest[i], rounder) << 16;
      sums[i] = dot_shorts(sums[i], (Bytes)pair, ones);
      store(head->scores + key / 2 * pitch + i * VECTOR_SIZE, (Bytes)pair);
    }
  }
  UNROLLED
  for (int i = 0; i < block->vectors; i++)
    totals[i] = to_floats(sums[i]);
}

/* The four features of a tile make one lane of bytes. */
QC_INLINE Bytes
quantize_features(const Floats y[ROWS], const QcSaturation *saturation)
{
  const Floats low = splat_float((float)(saturation->min - saturation->zero_point));
  const Floats high = splat_float((float)(saturation->max - saturation->zero_point));
  Words lanes = (guint32)saturation->zero_point * 0x01010101U + (Words){0};

  UNROLLED
  for (int row = 0; row < ROWS; row++)
    lanes += (Words)round_floats(min_floats(max_floats(y[row], low), high)) << (8 * row);
  return (Bytes)lanes;
}

QC_INLINE void
mix_values(const QcCpuHead *head, const Block *block, const Floats *factors)
{
  const QcSaturation saturation = head->step->attention.saturation;
  const gint64 pitch = block->vectors * VECTOR_SIZE;

  for (gint64 feature = 0; feature < head->value_features; feature += ROWS) {
    TileSums sums = {0};
    multiply_tile(sums, head->staged_values + feature * QC_LANE_SIZE, QC_LANE_SIZE,
                  head->value_pitch, head->scores,
                  block->is_float ? head->n_keys : qc_divide_up(head->n_keys, 2), block->vectors,
                  block->is_float ? PRODUCT_FLOATS : PRODUCT_SHORTS);

    UNROLLED
    for (int i = 0; i < block->vectors; i++) {
      guint8 *results = head->features + i * VECTOR_SIZE;
      Floats y[ROWS];
      UNROLLED
      for (int row = 0; row < ROWS; row++)
        y[row] = (block->is_float ? (Floats)sums[row][i] : to_floats(sums[row][i])) * factors[i];
      if (head->output.column_stride == 1) {
        store(results + feature / ROWS * pitch, quantize_features(y, &saturation));
        continue;
      }
      UNROLLED
      for (int row = 0; row < ROWS; row++)
        store(results + (feature + row) * pitch, (Bytes)y[row]);
    }
  }
}

QC_INLINE void
attend_block(const QcCpuHead *shared, Block block)
{
  /* A local copy, which stores to scratch memory cannot alias. */
  const QcCpuHead head = *shared;
  Floats largest[PANEL_VECTORS], totals[PANEL_VECTORS] = {0}, factors[PANEL_VECTORS];

  UNROLLED
  for (int i = 0; i < block.vectors; i++)
    largest[i] = splat_float(-FLT_MAX);
  find_scores(&head, &block, largest);
  if (block.is_float)
    find_float_shares(&head, &block, largest, totals);
  else
    find_integer_shares(&head, &block, largest, totals);
  UNROLLED
  for (int i = 0; i < block.vectors; i++)
    factors[i] =
        head.step->attention.multiplier * reciprocal(max_floats(totals[i], splat_float(1)));
  mix_values(&head, &block, factors);
}

QC_INLINE void
attend(const QcCpuHead *head, gint64 first, gint64 count, gboolean is_float)
{
  const Block block = {is_float, (int)qc_divide_up(count, LANES), first, count};

  gather_queries(head, &block);
  UNROLLED
  for (int vectors = 1; vectors <= PANEL_VECTORS; vectors++)
    if (block.vectors == vectors)
      attend_block(head, (Block){is_float, vectors, first, count});
  scatter_results(head, &block);
}

static void
attend_floats(const QcCpuHead *head, gint64 first, gint64 count)
{
  attend(head, first, count, TRUE);
}

static void
attend_integers(const QcCpuHead *head, gint64 first, gint64 count)
{
  attend(head, first, count, FALSE);
}
