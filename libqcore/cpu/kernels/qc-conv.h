/* Matrix products and depthwise convolutions, in tiles whose sums stay in registers.
 *
 * The including file defines:
 *   DEPTH                 the elements in a lane; 1 means float
 *   INPUT_SHIFT           0, or 128 where the products take signed bytes
 *   PANEL_VECTORS         the widest tile
 *   TILE_ROWS(vectors)    the height of a tile, from 4 to MAX_TILE_ROWS
 *   Sums                  Ints or Floats
 *   dot(sums, x, w)       adds the products of the elements in each lane */
#pragma once

#include "cpu/kernels/qc-epilogue.h"
#include "cpu/kernels/qc-interleave.h"

#define CACHE_LINE 64

/* Each step also prefetches the line that lies `ahead` bytes beyond its weights. */
QC_INLINE void
accumulate(const QcCpuBlock *block, const guint8 *input, const gint32 *pixels,
           const guint8 *weights, gint64 ahead, const Tile *tile, gboolean depthwise,
           Sums sums[][4])
{
  const gint32 *step = block->steps, *end = step + block->n_steps;
  const guint8 *rows[MAX_TILE_ROWS];

  UNROLLED
  for (int row = 0; row < tile->rows; row++)
    rows[row] = input + pixels[row];
  do {
    Bytes w[4];
    UNROLLED
    for (int i = 0; i < tile->vectors; i++)
      w[i] = load(weights + i * VECTOR_SIZE);
    __builtin_prefetch(weights + ahead, 0, 2);
    weights += tile->vectors * VECTOR_SIZE;

    UNROLLED
    for (int row = 0; row < tile->rows; row++) {
      const guint8 *x = rows[row] + *step;
      UNROLLED
      for (int i = 0; i < tile->vectors; i++)
        sums[row][i] =
            dot(sums[row][i], depthwise ? load(x + i * VECTOR_SIZE) : splat_lane(x), w[i]);
    }
  } while (++step < end);
}

/* Where a panel's tiles have got to. */
typedef struct {
  const guint8 *input, *panel;
  const gint32 *pixels;
  gint64 ahead;
  Tile tile;
} Cursor;

QC_INLINE void
run_tile(const QcCpuBlock *block, Cursor *cursor, int rows, int vectors, gboolean depthwise)
{
  const guint8 *biases = cursor->panel, *multipliers = biases + vectors * VECTOR_SIZE;
  Tile tile = cursor->tile;
  Sums sums[MAX_TILE_ROWS][4];
  TileValues values;

  tile.rows = rows;
  tile.vectors = vectors;
  UNROLLED
  for (int row = 0; row < rows; row++) {
    if (tile.residual)
      __builtin_prefetch(tile.residual + row * tile.residual_stride);
    UNROLLED
    for (int i = 0; i < vectors; i++)
      sums[row][i] = (Sums)load(biases + i * VECTOR_SIZE);
  }
  accumulate(block, cursor->input, cursor->pixels, multipliers + vectors * VECTOR_SIZE,
             cursor->ahead, &tile, depthwise, sums);

  UNROLLED
  for (int row = 0; row < rows; row++) {
    UNROLLED
    for (int i = 0; i < vectors; i++)
      values[row][i] =
          DEPTH == 1 ? (Floats)sums[row][i]
                     : to_floats((Ints)sums[row][i]) * (Floats)load(multipliers + i * VECTOR_SIZE);
  }
  if (DEPTH == 1)
    store_floats(&tile, values, block->epilogue);
  else
    store_tile(&tile, values, block->epilogue);

  cursor->pixels += rows;
  cursor->tile.output += rows * tile.output_stride;
  if (tile.residual)
    cursor->tile.residual += rows * tile.residual_stride;
}

QC_INLINE gint64
panel_size(const QcCpuBlock *block, int vectors)
{
  return (QC_PANEL_HEADER_ROWS + block->n_steps) * vectors * VECTOR_SIZE;
}

/* A step's weights are a few cache lines. The first tiles each prefetch one of those lines, in
 * every step of the next panel. */
QC_INLINE void
run_panel(const QcCpuBlock *block, Cursor cursor, int vectors, gboolean depthwise)
{
  const gint32 *end = block->pixels + block->n_pixels;
  const int full = TILE_ROWS(vectors);

  for (gint64 line = 0; cursor.pixels < end; line += CACHE_LINE) {
    gint64 left = end - cursor.pixels;
    cursor.ahead = line < vectors * VECTOR_SIZE ? panel_size(block, vectors) + line : 0;
    /* A tile of one row waits for its own sums, so avoid leaving one. */
    if (left >= full && left != full + 1)
      run_tile(block, &cursor, full, vectors, depthwise);
    else if (left >= 4 && left != 5)
      run_tile(block, &cursor, 4, vectors, depthwise);
    else if (left >= 3)
      run_tile(block, &cursor, 3, vectors, depthwise);
    else if (left == 2)
      run_tile(block, &cursor, 2, vectors, depthwise);
    else
      run_tile(block, &cursor, 1, vectors, depthwise);
  }
}

QC_INLINE void
run_block(const QcCpuBlock *block, gboolean depthwise)
{
  gint64 element_size = block->epilogue->kind == QC_EPILOGUE_FLOAT ? sizeof(float) : 1;
  const guint8 *panel = block->panels;

  for (gint64 channel = 0; channel < block->channels;) {
    gint64 left = block->channels - channel;
    int vectors = qc_cpu_panel_vectors(qc_divide_up(left, LANES), block->panel_vectors);
    Cursor cursor = {
        .input = block->input + (depthwise ? channel * QC_LANE_SIZE : 0),
        .panel = panel,
        .pixels = block->pixels,
        .tile.channels = MIN(left, vectors * LANES),
        .tile.output = block->output + channel * element_size,
        .tile.residual = block->residual ? block->residual + channel * element_size : NULL,
        .tile.output_stride = block->output_stride,
        .tile.residual_stride = block->residual_stride,
    };

    if (PANEL_VECTORS >= 4 && vectors == 4)
      run_panel(block, cursor, 4, depthwise);
    else if (PANEL_VECTORS >= 3 && vectors == 3)
      run_panel(block, cursor, 3, depthwise);
    else if (vectors == 2)
      run_panel(block, cursor, 2, depthwise);
    else
      run_panel(block, cursor, 1, depthwise);
    panel += panel_size(block, vectors);
    channel += vectors * LANES;
  }
}

static void
gemm(const QcCpuBlock *block)
{
  run_block(block, FALSE);
}

static void
depthwise(const QcCpuBlock *block)
{
  run_block(block, TRUE);
}

/* The initialiser of a QcConvKernels. */
#define CONV_KERNELS(suffix, min_weight, max_weight)                                          \
  {                                                                                           \
    "gemm-" suffix, "depthwise-" suffix, LANES, DEPTH, PANEL_VECTORS, min_weight, max_weight, \
        INPUT_SHIFT, DEPTH == 2 || INPUT_SHIFT ? stage : NULL, gemm, interleave, depthwise    \
  }
