/* The kernels of cpu/qc-cpu-winograd.h.
 *
 * The including file defines what qc-dot.h asks for, with a DEPTH of 2 (int16) or 1, and:
 *   SMALL_TILES           whether tiles of 2 can beat the set's direct convolution
 *   ARRANGE_WEIGHTS(w)    optional: from two shorts in each lane to the order that products take */
#pragma once

#include "cpu/kernels/qc-dot.h"
#include "cpu/kernels/qc-epilogue.h"
#include "cpu/kernels/qc-winograd-transforms.h"
#include "cpu/qc-cpu-winograd.h"

#define VALUE_SIZE (QC_LANE_SIZE / DEPTH)

/* Weights */

QC_INLINE void
transform_weight_vector(int tile, const QcWinogradWeights *job, const guint8 *taps, guint8 *target)
{
  const int side = tile + 2;
  Values rows[3][QC_WINOGRAD_MAX_SIDE];

  UNROLLED
  for (int row = 0; row < 3; row++) {
    Values w[3];
    UNROLLED
    for (int i = 0; i < 3; i++)
      w[i] = (Values)load(taps + (3 * row + i) * job->row_size);
    apply_weight_transform(tile, w, rows[row]);
  }
  for (int column = 0; column < side; column++) {
    Values w[3] = {rows[0][column], rows[1][column], rows[2][column]}, y[QC_WINOGRAD_MAX_SIDE];
    apply_weight_transform(tile, w, y);
    UNROLLED
    for (int i = 0; i < side; i++, target += job->n_lanes * job->row_size)
      store(target, (Bytes)finish_weights(tile, y[i]));
  }
}

QC_INLINE void
transform_weights(int tile, const QcWinogradWeights *shared)
{
  const QcWinogradWeights job = *shared;

  for (gint64 lane = 0; lane < job.n_lanes; lane++)
    for (gint64 i = 0; i < job.row_size; i += VECTOR_SIZE)
      transform_weight_vector(tile, &job, job.taps + lane * QC_WINOGRAD_TAPS * job.row_size + i,
                              job.positions + lane * job.row_size + i);
}

/* Inputs */

QC_INLINE Values
load_input(const guint8 *source)
{
#if DEPTH == 1
  return (Values)load(source);
#else
  return load_widened(source);
#endif
}

QC_INLINE void
store_transformed(int tile, const Values x[], guint8 *target, gint64 stride)
{
  Values y[QC_WINOGRAD_MAX_SIDE];

  apply_input_transform(tile, x, y);
  UNROLLED
  for (int i = 0; i < tile + 2; i++)
    store(target + i * stride, (Bytes)y[i]);
}

QC_INLINE void
transform_columns(int tile, const QcWinogradColumns *shared)
{
  const QcWinogradColumns job = *shared;
  const gboolean dense = job.pixel_size == job.channels * INPUT_SIZE;
  const gint64 runs = dense ? 1 : job.n_columns;
  const gint64 length = dense ? job.n_columns * job.channels : job.channels;

  for (gint64 run = 0; run < runs; run++)
    for (gint64 i = 0; i < length; i += VECTOR_SIZE / VALUE_SIZE) {
      Values x[QC_WINOGRAD_MAX_SIDE];
      UNROLLED
      for (int row = 0; row < tile + 2; row++)
        x[row] = load_input(job.rows[row] + run * job.pixel_size + i * INPUT_SIZE);
      store_transformed(tile, x, job.output + (run * length + i) * VALUE_SIZE,
                        job.output_row_stride);
    }
}

/* With a `fold` of 2, a pixel fills half a vector, and two rows share one. */
QC_INLINE void
transform_folded_rows(int tile, const QcWinogradRows *job, int fold)
{
  const gint64 size = job->output.position_size;

  for (gint64 index = 0; index < job->n_tiles; index++) {
    const guint8 *source = job->rows + MIN(index * tile, job->last_start) * size;
    guint8 *target = job->output.data + index * job->output.tile_stride;
    for (int row = 0; row < tile + 2; row += fold)
      for (gint64 i = 0; i < size; i += VECTOR_SIZE) {
        Values x[QC_WINOGRAD_MAX_SIDE];
        UNROLLED
        for (int column = 0; column < tile + 2; column++)
          x[column] = (Values)load_folded(source + row * job->row_stride + column * size + i,
                                          job->row_stride, fold);
        store_transformed(tile, x, target + row * size + i, job->output.column_stride);
      }
  }
}

QC_INLINE void
transform_rows(int tile, const QcWinogradRows *shared)
{
  const QcWinogradRows job = *shared;

  if (BLOCKS > 1 && job.output.position_size == VECTOR_SIZE / 2)
    transform_folded_rows(tile, &job, 2);
  else
    transform_folded_rows(tile, &job, 1);
}

/* Products */

/* Some tiles in one position. */
typedef struct {
  const guint8 *inputs, *weights;
  guint8 *products;
  guintptr prefetch, prefetch_stride; /* each lane fetches a little more of the next position */
} Group;

QC_INLINE void
multiply_group(const QcWinogradPanel *job, Group *group, int n_tiles, int vectors)
{
  const guint8 *weights = group->weights, *inputs[MAX_TILE_ROWS];
  const gint64 end = job->n_lanes * QC_LANE_SIZE;
  TileSums sums = {0};
  gint64 offset = 0;

  UNROLLED
  for (int tile = 0; tile < n_tiles; tile++)
    inputs[tile] = group->inputs + tile * job->inputs.tile_stride;
  do {
    Bytes w[QC_MAX_PANEL_VECTORS];
    UNROLLED
    for (int i = 0; i < vectors; i++, weights += VECTOR_SIZE)
      w[i] = load(weights);
    UNROLLED
    for (int i = 0; i < vectors * VECTOR_SIZE; i += 2 * CACHE_LINE) {
      __builtin_prefetch((gconstpointer)group->prefetch, 0, 2);
      group->prefetch += group->prefetch_stride;
    }
    UNROLLED
    for (int tile = 0; tile < n_tiles; tile++) {
      UNROLLED
      for (int i = 0; i < vectors; i++)
        sums[tile][i] = DOT_LANE(sums[tile][i], inputs[tile] + offset, w[i]);
    }
  } while ((offset += QC_LANE_SIZE) < end);

  UNROLLED
  for (int tile = 0; tile < n_tiles; tile++, group->products += job->products_stride) {
    UNROLLED
    for (int i = 0; i < vectors; i++) {
      /* Without this fence, GCC copies the sums between registers in every iteration. */
      __asm__ volatile("" : "+" VECTOR_REGISTER(sums[tile][i]));
      store(group->products + i * VECTOR_SIZE, (Bytes)sums[tile][i]);
    }
  }
  group->inputs += n_tiles * job->inputs.tile_stride;
}

/* Turns `n_tiles` into a constant. */
QC_INLINE void
multiply_any_group(const QcWinogradPanel *job, Group *group, int n_tiles, int vectors)
{
  UNROLLED
  for (int count = 1; count <= MAX_TILE_ROWS; count++)
    if (n_tiles == count && count <= TILE_ROWS(vectors))
      multiply_group(job, group, count, vectors);
}

/* The tiles go in groups of nearly equal size, since a small one would wait for its own sums. */
QC_INLINE void
multiply_panel(const QcWinogradPanel *shared, int side, int vectors)
{
  const QcWinogradPanel job = *shared;
  const gint64 row_size = vectors * VECTOR_SIZE, weights_size = job.n_lanes * row_size;
  const int n_groups = qc_divide_up(job.n_tiles, TILE_ROWS(vectors));
  const int least = job.n_tiles / n_groups, n_larger = job.n_tiles % n_groups;
  const int fetches = n_groups * qc_divide_up(row_size, 2 * CACHE_LINE);
  Group group = {.weights = job.weights,
                 .prefetch_stride = MIN(qc_divide_up(row_size, fetches), CACHE_LINE)};

  for (int column = 0; column < side; column++)
    for (int row = 0; row < side; row++, group.weights += weights_size) {
      group.inputs =
          job.inputs.data + column * job.inputs.column_stride + row * job.inputs.position_size;
      group.products = job.products + (column * side + row) * row_size;
      group.prefetch = (guintptr)group.weights + weights_size;
      for (int i = 0; i < n_groups; i++)
        multiply_any_group(&job, &group, least + (i < n_larger), vectors);
    }
}

/* Outputs */

/* Down each column of a tile's products, in place. */
QC_INLINE void
reduce_columns(int tile, guint8 *products, int vectors)
{
  const int side = tile + 2, row_size = vectors * VECTOR_SIZE;

  for (int column = 0; column < side; column++, products += side * row_size) {
    UNROLLED
    for (int i = 0; i < row_size; i += VECTOR_SIZE) {
      Products m[QC_WINOGRAD_MAX_SIDE], y[4];
      UNROLLED
      for (int row = 0; row < side; row++)
        m[row] = (Products)load(products + row * row_size + i);
      apply_output_transform(tile, m, y);
      UNROLLED
      for (int row = 0; row < tile; row++)
        store(products + row * row_size + i, (Bytes)y[row]);
    }
  }
}

/* Along one of the rows that this leaves, to the sums of its pixels. */
QC_INLINE void
reduce_row(int tile, const guint8 *products, const guint8 *biases, int vectors, TileSums sums)
{
  const int side = tile + 2;

  UNROLLED
  for (int i = 0; i < vectors; i++) {
    Products m[QC_WINOGRAD_MAX_SIDE], y[4];
    UNROLLED
    for (int column = 0; column < side; column++)
      m[column] = (Products)load(products + (column * side * vectors + i) * VECTOR_SIZE);
    apply_output_transform(tile, m, y);
    UNROLLED
    for (int pixel = 0; pixel < tile; pixel++)
      sums[pixel][i] = finish_sums(tile, y[pixel], load(biases + i * VECTOR_SIZE));
  }
}

QC_INLINE void
finish_panel(int tile, const QcWinogradPanel *shared, int vectors, QcEpilogueKind kind)
{
  const QcWinogradPanel job = *shared;
  const int row_size = vectors * VECTOR_SIZE;
  gint64 top = job.first_tile / job.tiles_per_row * tile;
  gint64 left = job.first_tile % job.tiles_per_row * tile;
  Tile pixels = {.rows = tile,
                 .vectors = vectors,
                 .channels = job.channels,
                 .multipliers = job.header + row_size,
                 .output_stride = job.output_stride,
                 .residual_stride = job.residual_stride};

  if (kind == QC_EPILOGUE_GATE)
    pixels.gate_channels =
        load_gate_channels(job.header + QC_PANEL_HEADER_ROWS * row_size, vectors);
  for (gint64 index = 0; index < job.n_tiles; index++) {
    guint8 *products = job.products + index * job.products_stride;
    gint64 pixel = top * job.width + pull_back(left, tile, job.width);

    reduce_columns(tile, products, vectors);
    for (int row = 0; row < MIN(tile, job.band_rows - top); row++, pixel += job.width) {
      TileSums sums;
      reduce_row(tile, products + row * row_size, job.header, vectors, sums);
      pixels.output = job.output + pixel * job.output_stride;
      pixels.residual = job.residual ? job.residual + pixel * job.residual_stride : NULL;
      store_tile(&pixels, sums, job.epilogue, kind);
    }
    left += tile;
    if (left >= job.width) {
      left = 0;
      top += tile;
    }
  }
}

/* Each variant is a function of its own, which leaves it all the registers. */

#define FOR_EACH_WIDTH(X, ...) \
  X(1, __VA_ARGS__) X(2, __VA_ARGS__) X(3, __VA_ARGS__) X(4, __VA_ARGS__)
#define FOR_EACH_FINISH(X, tile)   \
  FOR_EACH_WIDTH(X, tile, PLAIN)   \
  FOR_EACH_WIDTH(X, tile, SHIFTED) \
  FOR_EACH_WIDTH(X, tile, ADD)     \
  FOR_EACH_WIDTH(X, tile, GENERAL) \
  FOR_EACH_WIDTH(X, tile, GATE) FOR_EACH_WIDTH(X, tile, FLOAT)

#define DEFINE_MULTIPLY(vectors, unused)                               \
  static void multiply_##vectors(const QcWinogradPanel *job, int side) \
  {                                                                    \
    if ((vectors) <= PANEL_VECTORS)                                    \
      multiply_panel(job, side, vectors);                              \
  }
#define LIST_MULTIPLY(vectors, unused) multiply_##vectors,

FOR_EACH_WIDTH(DEFINE_MULTIPLY, 0)

static void
multiply(const QcWinogradPanel *job, int side)
{
  static void (*const functions[])(const QcWinogradPanel *,
                                   int) = {FOR_EACH_WIDTH(LIST_MULTIPLY, 0)};

  functions[job->vectors - 1](job, side);
}

#define DEFINE_FINISH(vectors, tile, kind)                                                    \
  static void finish_##tile##_##vectors##_##kind(const QcWinogradPanel *job)                  \
  {                                                                                           \
    if ((vectors) <= PANEL_VECTORS && (DEPTH > 1 || QC_EPILOGUE_##kind == QC_EPILOGUE_FLOAT)) \
      finish_panel(tile, job, vectors, QC_EPILOGUE_##kind);                                   \
  }
#define LIST_FINISH(vectors, tile, kind) \
  [(vectors)-1][QC_EPILOGUE_##kind] = finish_##tile##_##vectors##_##kind,

typedef void (*FinishFunction)(const QcWinogradPanel *job);

#define DEFINE_TRANSFORMS(tile)                                                          \
  FOR_EACH_FINISH(DEFINE_FINISH, tile)                                                   \
  static void finish_##tile(const QcWinogradPanel *job)                                  \
  {                                                                                      \
    static const FinishFunction functions[QC_MAX_PANEL_VECTORS][QC_N_EPILOGUE_KINDS] = { \
        FOR_EACH_FINISH(LIST_FINISH, tile)};                                             \
    functions[job->vectors - 1][job->epilogue->kind](job);                               \
  }                                                                                      \
  static void transform_weights_##tile(const QcWinogradWeights *job)                     \
  {                                                                                      \
    transform_weights(tile, job);                                                        \
  }                                                                                      \
  static void transform_columns_##tile(const QcWinogradColumns *job)                     \
  {                                                                                      \
    transform_columns(tile, job);                                                        \
  }                                                                                      \
  static void transform_rows_##tile(const QcWinogradRows *job)                           \
  {                                                                                      \
    transform_rows(tile, job);                                                           \
  }
#define LIST_TRANSFORMS(tile, suffix)                                                \
  {                                                                                  \
    "winograd" #tile "-" suffix, transform_weights_##tile, transform_columns_##tile, \
        transform_rows_##tile, finish_##tile                                         \
  }

DEFINE_TRANSFORMS(4)
#if SMALL_TILES
DEFINE_TRANSFORMS(2)
#define LIST_SMALL_TILES(suffix) .small_tiles = LIST_TRANSFORMS(2, suffix)
#else
#define LIST_SMALL_TILES(suffix)
#endif

/* The initialiser of a QcWinogradKernels. */
#define WINOGRAD_KERNELS(suffix)                                                              \
  {                                                                                           \
    .format = {.lanes = LANES,                                                                \
               .depth = DEPTH,                                                                \
               .joined_lanes = 1,                                                             \
               .dot_cost = DOT_COST,                                                          \
               .panel_vectors = PANEL_VECTORS,                                                \
               .tile_rows = TILE_ROWS(PANEL_VECTORS),                                         \
               .min_weight = G_MININT8,                                                       \
               .max_weight = G_MAXINT8},                                                      \
    .multiply = multiply, .large_tiles = LIST_TRANSFORMS(4, suffix), LIST_SMALL_TILES(suffix) \
  }
