/* Winograd's minimal filtering, for 3x3 filters with a stride of 1.
 *
 * A *tile* is 2x2 or 4x4 output pixels, and reads a square that is two larger. Input and weights
 * are transformed into a value for each *position* of that square, each position has its own matrix
 * product over the channels, and a last transform gives the tile's sums:
 *
 *     sums = A^T [the sum over channels of (G w G^T) * (B^T x B)] A
 *
 * For bytes it is exact. G is scaled to integers, so that transformed inputs and weights fit int16,
 * and the int32 sums, which may wrap, are 4 or 576 times the true ones. Multiplying by the inverse
 * of 9 modulo 2^32, and a shift, undo that wherever the true sum is small enough for the shift to
 * lose nothing.
 *
 * Positions are counted by columns. Sizes and strides are in bytes. */
#pragma once

#include "cpu/qc-cpu-kernels.h"

#define QC_WINOGRAD_MAX_SIDE 6
#define QC_WINOGRAD_TAPS 9

/* The power of two in the factor by which integer sums come out too large. */
static inline int
qc_winograd_shift(int tile)
{
  return tile == 4 ? 6 : 2;
}

/* One panel's weights. `taps` has nine rows for each lane, and `positions` gets a row for each lane
 * in each position. */
typedef struct {
  const guint8 *taps;
  gint64 n_lanes, row_size;
  guint8 *positions;
} QcWinogradWeights;

/* The first half of the input's transform, down each column. The result has dense pixels. It may
 * read a vector beyond a pixel, and write one beyond a row. */
typedef struct {
  const guint8 *rows[QC_WINOGRAD_MAX_SIDE];
  gint64 n_columns, channels, pixel_size;
  guint8 *output;
  gint64 output_row_stride;
} QcWinogradColumns;

/* Transformed input. A column of positions has the channels of one position after another. */
typedef struct {
  guint8 *data;
  gint64 position_size, column_stride, tile_stride;
} QcWinogradInputs;

/* The second half, along those rows. Tile i starts at pixel MIN(i * tile, last_start). */
typedef struct {
  const guint8 *rows;
  gint64 row_stride;
  gint64 n_tiles, last_start;
  QcWinogradInputs output;
} QcWinogradRows;

/* Some tiles of a band, and one panel. A tile's products are a row of the panel's width for each
 * position. The last tile of a row overlaps the one before it, and so ends with the image. */
typedef struct {
  QcWinogradInputs inputs;
  const guint8 *header; /* the panel's rows of biases, multipliers, and any of a gate */
  const guint8 *weights;
  gint64 n_lanes;
  int vectors;
  guint8 *products;
  gint64 products_stride;
  gint64 first_tile, n_tiles, tiles_per_row;
  gint64 band_rows, width, channels;
  guint8 *output;         /* the band's first pixel */
  const guint8 *residual; /* or NULL */
  gint64 output_stride, residual_stride;
  const QcCpuEpilogue *epilogue;
} QcWinogradPanel;

/* The functions for one size of tile. */
typedef struct {
  const char *name; /* NULL where that size could never pay */
  void (*transform_weights)(const QcWinogradWeights *job);
  void (*transform_columns)(const QcWinogradColumns *job);
  void (*transform_rows)(const QcWinogradRows *job);
  void (*finish)(const QcWinogradPanel *job);
} QcWinogradTransforms;

struct _QcWinogradKernels {
  QcConvKernels format; /* of lanes and panels; it has no functions */
  void (*multiply)(const QcWinogradPanel *job, int side);
  QcWinogradTransforms small_tiles, large_tiles;
};

static inline const QcWinogradTransforms *
qc_winograd_transforms(const QcWinogradKernels *kernels, int tile)
{
  return tile == 4 ? &kernels->large_tiles : &kernels->small_tiles;
}

extern const QcWinogradKernels qc_cpu_winograd_u8_avx2, qc_cpu_winograd_f32_avx2;
extern const QcWinogradKernels qc_cpu_winograd_u8_avxvnni;
extern const QcWinogradKernels qc_cpu_winograd_u8_avx512vnni, qc_cpu_winograd_f32_avx512;
extern const QcWinogradKernels qc_cpu_winograd_u8_neon, qc_cpu_winograd_f32_neon;
