/* From a tile of sums to the output. */
#pragma once

#include "cpu/kernels/qc-gate.h"
#include "cpu/kernels/qc-quantized.h"

#define MAX_TILE_ROWS 8

/* Some pixels (rows) of one panel. `rows` and `vectors` are constants once all is inlined. */
typedef struct {
  int rows, vectors;
  gint64 channels;
  const guint8 *multipliers;
  GateChannels gate_channels;
  guint8 *output;
  const guint8 *residual;
  gint64 output_stride, residual_stride;
} Tile;

typedef Sums TileSums[MAX_TILE_ROWS][4];

QC_INLINE Floats
scale_sums(const Tile *tile, TileSums sums, int row, int i)
{
  if (DEPTH == 1)
    return (Floats)sums[row][i];
  return to_floats((Ints)sums[row][i]) * (Floats)load(tile->multipliers + i * VECTOR_SIZE);
}

/* The cheapest kind of saturation that serves an epilogue without a gate. */
QC_INLINE QcSaturationKind
saturation_kind(QcEpilogueKind kind)
{
  if (kind == QC_EPILOGUE_GENERAL)
    return QC_SATURATE_GENERAL;
  return kind == QC_EPILOGUE_PLAIN ? QC_SATURATE_PLAIN : QC_SATURATE_SHIFTED;
}

/* A vector of bytes holds one row of a wide tile, or two or four rows of a narrow one. */
QC_INLINE int
rows_per_vector(const Tile *tile)
{
  return 4 / tile->vectors;
}

QC_INLINE gboolean
rows_fill_vector(const Tile *tile, int first, gint64 stride)
{
  int rows = rows_per_vector(tile);

  return rows > 1 && first + rows <= tile->rows && stride == tile->channels &&
         stride == VECTOR_SIZE / rows;
}

QC_INLINE Bytes
load_residual_quantized(const Tile *tile, int first)
{
  const guint8 *source = tile->residual + first * tile->residual_stride;
  int rows = rows_per_vector(tile), width = VECTOR_SIZE / rows;
  Bytes values = {0};

  if (rows_fill_vector(tile, first, tile->residual_stride))
    return load(source);
  UNROLLED
  for (int i = 0; i < rows; i++)
    if (first + i < tile->rows)
      values |=
          rotate(load_first(source + i * tile->residual_stride, tile->channels, width), -i * width);
  return values;
}

QC_INLINE void
store_rows_of_quantized(const Tile *tile, int first, Bytes values)
{
  guint8 *target = tile->output + first * tile->output_stride;

  if (rows_fill_vector(tile, first, tile->output_stride))
    store(target, values);
  else
    store_folded(target, tile->output_stride, rows_per_vector(tile), values, tile->rows - first,
                 tile->channels);
}

QC_INLINE void
scale_rows(const Tile *tile, TileSums sums, int first, Floats quarters[4])
{
  UNROLLED
  for (int i = 0; i < 4; i++) {
    int row = first + i / tile->vectors % rows_per_vector(tile);
    quarters[i] = scale_sums(tile, sums, MIN(row, tile->rows - 1), i % tile->vectors);
  }
}

/* Each row is one long chain of dependent instructions. Two passes over the tile let the processor
 * work on more of them at once. */
QC_INLINE void
store_gated(const Tile *tile, TileSums sums, const QcCpuGate *gate)
{
  Located rows[MAX_TILE_ROWS];

  UNROLLED
  for (int first = 0; first < tile->rows; first += rows_per_vector(tile)) {
    Floats quarters[4];
    scale_rows(tile, sums, first, quarters);
    rows[first] = locate_in_gate(quarters, gate, &tile->gate_channels);
  }
  UNROLLED
  for (int first = 0; first < tile->rows; first += rows_per_vector(tile))
    store_rows_of_quantized(
        tile, first, order_after_packing(apply_gate(&rows[first], gate, &tile->gate_channels)));
}

QC_INLINE void
store_quantized(const Tile *tile, TileSums sums, const QcCpuEpilogue *epilogue, QcEpilogueKind kind)
{
  gboolean general = kind == QC_EPILOGUE_GENERAL;

  UNROLLED
  for (int first = 0; first < tile->rows; first += rows_per_vector(tile)) {
    Floats quarters[4];
    scale_rows(tile, sums, first, quarters);

    Bytes values =
        order_after_packing(pack_quantized(quarters, &epilogue->saturation, saturation_kind(kind)));
    if (kind == QC_EPILOGUE_ADD || (general && tile->residual))
      values = add_quantized(values, load_residual_quantized(tile, first), &epilogue->adder,
                             general ? QC_SATURATE_GENERAL : QC_SATURATE_PLAIN);
    store_rows_of_quantized(tile, first, values);
  }
}

QC_INLINE void
store_floats(const Tile *tile, TileSums sums, const QcCpuEpilogue *epilogue)
{
  const QcClamp clamp = epilogue->clamp, residual_clamp = epilogue->residual_clamp;
  gint64 last_size = (tile->channels - (tile->vectors - 1) * LANES) * sizeof(float);

  UNROLLED
  for (int row = 0; row < tile->rows; row++) {
    UNROLLED
    for (int i = 0; i < tile->vectors; i++) {
      gint64 size = i == tile->vectors - 1 ? last_size : VECTOR_SIZE;
      Floats y = clamp_floats(scale_sums(tile, sums, row, i), &clamp);
      if (tile->residual) {
        const guint8 *source = tile->residual + row * tile->residual_stride + i * VECTOR_SIZE;
        y = clamp_floats(y + (Floats)load_first(source, size, VECTOR_SIZE), &residual_clamp);
      }
      store_first(tile->output + row * tile->output_stride + i * VECTOR_SIZE, (Bytes)y, size,
                  VECTOR_SIZE);
    }
  }
}

QC_INLINE void
store_tile(const Tile *tile, TileSums sums, const QcCpuEpilogue *epilogue, QcEpilogueKind kind)
{
  if (kind == QC_EPILOGUE_FLOAT)
    store_floats(tile, sums, epilogue);
  else if (kind == QC_EPILOGUE_GATE)
    store_gated(tile, sums, &epilogue->gate);
  else
    store_quantized(tile, sums, epilogue, kind);
}
