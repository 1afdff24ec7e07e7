/* Matrix products and depthwise convolutions, in tiles whose sums stay in registers.
 *
 * The including file defines what qc-dot.h asks for, and ONLY_GEMM if it wants no depthwise
 * kernels. With JOINED_LANES, it defines accumulate() in place of dot(). */
#pragma once

#include "cpu/kernels/qc-dot.h"
#include "cpu/kernels/qc-epilogue.h"

#ifndef ONLY_GEMM
#include "cpu/kernels/qc-direct-depthwise.h"
#include "cpu/kernels/qc-interleave.h"
#endif

/* Where the tiles of a panel have got to. */
typedef struct {
  const guint8 *input, *panel;
  const gint32 *pixel_offsets;
  const gint32 *lane_offsets, *lane_offsets_end;
  guintptr prefetch, prefetch_stride; /* each iteration fetches a little more of the next panel */
  Tile tile;
} Cursor;

/* From a tile's biases to its sums. */
QC_INLINE void accumulate(Cursor *cursor, gboolean depthwise, TileSums sums);

#if JOINED_LANES == 1
QC_INLINE void
accumulate(Cursor *cursor, gboolean depthwise, TileSums sums)
{
  const int n_rows = cursor->tile.rows, vectors = cursor->tile.vectors;
  const guint8 *weights = cursor->panel + QC_PANEL_HEADER_ROWS * vectors * VECTOR_SIZE;
  const guint8 *rows[MAX_TILE_ROWS];
  const gint32 *lane_offset = cursor->lane_offsets;

  UNROLLED
  for (int row = 0; row < n_rows; row++) {
    rows[row] = cursor->input + cursor->pixel_offsets[row];
    UNROLLED
    for (int i = 0; i < vectors; i++)
      sums[row][i] = (Sums)load(cursor->panel + i * VECTOR_SIZE);
  }
  do {
    const gint64 offset = *lane_offset;
    Bytes w[QC_MAX_PANEL_VECTORS];
    UNROLLED
    for (int i = 0; i < vectors; i++)
      w[i] = load(weights + i * VECTOR_SIZE);
    if (!depthwise) {
      __builtin_prefetch((gconstpointer)cursor->prefetch, 0, 2);
      cursor->prefetch += cursor->prefetch_stride;
    }
    weights += vectors * VECTOR_SIZE;

    UNROLLED
    for (int row = 0; row < n_rows; row++) {
      const guint8 *x = rows[row] + offset;
      UNROLLED
      for (int i = 0; i < vectors; i++)
        sums[row][i] = depthwise ? dot(sums[row][i], load(x + i * VECTOR_SIZE), w[i])
                                 : DOT_LANE(sums[row][i], x, w[i]);
    }
  } while (++lane_offset < cursor->lane_offsets_end);

  /* Without this fence, GCC copies the sums between registers in every iteration. */
  UNROLLED
  for (int row = 0; row < n_rows; row++) {
    UNROLLED
    for (int i = 0; i < vectors; i++)
      __asm__ volatile("" : "+" VECTOR_REGISTER(sums[row][i]));
  }
}
#endif

/* The constants that tell one compiled panel function from another. */
typedef struct {
  gboolean depthwise;
  int vectors;
  QcEpilogueKind kind;
} Variant;

QC_INLINE void
run_tile(Cursor *cursor, const QcCpuEpilogue *epilogue, int rows, Variant variant)
{
  Tile *tile = &cursor->tile;
  gboolean may_add = variant.kind == QC_EPILOGUE_GENERAL || variant.kind == QC_EPILOGUE_FLOAT;
  gboolean adds = variant.kind == QC_EPILOGUE_ADD || (may_add && tile->residual);
  TileSums sums;

  tile->rows = rows;
  UNROLLED
  for (int row = 0; row < rows; row++)
    if (adds)
      __builtin_prefetch(tile->residual + row * tile->residual_stride);
  accumulate(cursor, variant.depthwise, sums);
  store_tile(tile, sums, epilogue, variant.kind);

  cursor->pixel_offsets += rows;
  tile->output += rows * tile->output_stride;
  if (adds)
    tile->residual += rows * tile->residual_stride;
}

QC_INLINE gint64
panel_size(const QcCpuBlock *block, int vectors, QcEpilogueKind kind)
{
  int gate_rows = kind == QC_EPILOGUE_GATE ? QC_PANEL_GATE_ROWS : 0;

  return (QC_PANEL_HEADER_ROWS + block->filter_lanes + gate_rows) * vectors * VECTOR_SIZE;
}

QC_INLINE Cursor
start_panel(const QcCpuBlock *block, const guint8 *panel, gint64 channel, Variant variant)
{
  gint64 offset = channel * (variant.kind == QC_EPILOGUE_FLOAT ? sizeof(float) : 1);

  return (Cursor){
      .input = block->input + (variant.depthwise ? channel * QC_LANE_SIZE : 0),
      .panel = panel,
      .pixel_offsets = block->pixel_offsets,
      .lane_offsets = block->lane_offsets,
      .lane_offsets_end = block->lane_offsets + block->filter_lanes,
      .prefetch = (guintptr)panel + panel_size(block, variant.vectors, variant.kind),
      .prefetch_stride = MIN(
          qc_divide_up(variant.vectors * VECTOR_SIZE * TILE_ROWS(variant.vectors), block->n_pixels),
          CACHE_LINE),
      .tile.vectors = variant.vectors,
      .tile.channels = MIN(block->channels - channel, variant.vectors * LANES),
      .tile.multipliers = panel + variant.vectors * VECTOR_SIZE,
      .tile.output = block->output + offset,
      .tile.residual = block->residual ? block->residual + offset : NULL,
      .tile.output_stride = block->output_stride,
      .tile.residual_stride = block->residual_stride,
  };
}

QC_INLINE void
run_panel(const QcCpuBlock *block, const guint8 *panel, gint64 channel, Variant variant)
{
  const QcCpuEpilogue *epilogue = block->epilogue;
  const int full =
      variant.depthwise && variant.vectors == PANEL_VECTORS ? 4 : TILE_ROWS(variant.vectors);
  Cursor cursor = start_panel(block, panel, channel, variant);
  gint64 left = block->n_pixels;

  if (variant.kind == QC_EPILOGUE_GATE)
    cursor.tile.gate_channels = load_gate_channels(
        panel + (QC_PANEL_HEADER_ROWS + block->filter_lanes) * variant.vectors * VECTOR_SIZE,
        variant.vectors);

  /* A tile of one row waits for its own sums, so avoid leaving one. */
  for (; left >= full && left != full + 1; left -= full)
    run_tile(&cursor, epilogue, full, variant);
  for (; full > 4 && left >= 4 && left != 5; left -= 4)
    run_tile(&cursor, epilogue, 4, variant);
  if (left >= 3) {
    run_tile(&cursor, epilogue, 3, variant);
    left -= 3;
  }
  if (left == 2)
    run_tile(&cursor, epilogue, 2, variant);
  else if (left == 1)
    run_tile(&cursor, epilogue, 1, variant);
}

/* Each variant is a function of its own, which leaves it all the registers. */
#define FOR_EACH_KIND(X, depthwise, vectors) \
  X(depthwise, vectors, PLAIN)               \
  X(depthwise, vectors, SHIFTED)             \
  X(depthwise, vectors, ADD)                 \
  X(depthwise, vectors, GENERAL) X(depthwise, vectors, GATE) X(depthwise, vectors, FLOAT)
#define FOR_EACH_WIDTH(X, depthwise) \
  FOR_EACH_KIND(X, depthwise, 1)     \
  FOR_EACH_KIND(X, depthwise, 2) FOR_EACH_KIND(X, depthwise, 3) FOR_EACH_KIND(X, depthwise, 4)
#ifdef ONLY_GEMM
#define FOR_EACH_VARIANT(X) FOR_EACH_WIDTH(X, 0)
#else
#define FOR_EACH_VARIANT(X) FOR_EACH_WIDTH(X, 0) FOR_EACH_WIDTH(X, 1)
#endif

#define DEFINE_PANEL(depthwise, vectors, kind)                                                     \
  static void panel_##depthwise##_##vectors##_##kind(const QcCpuBlock *block, const guint8 *panel, \
                                                     gint64 channel)                               \
  {                                                                                                \
    if ((vectors) <= PANEL_VECTORS && (DEPTH > 1 || QC_EPILOGUE_##kind == QC_EPILOGUE_FLOAT))      \
      run_panel(block, panel, channel, (Variant){depthwise, vectors, QC_EPILOGUE_##kind});         \
  }
#define LIST_PANEL(depthwise, vectors, kind) \
  [depthwise][(vectors)-1][QC_EPILOGUE_##kind] = panel_##depthwise##_##vectors##_##kind,

FOR_EACH_VARIANT(DEFINE_PANEL)

typedef void (*PanelFunction)(const QcCpuBlock *block, const guint8 *panel, gint64 channel);

static const PanelFunction panel_functions[2][QC_MAX_PANEL_VECTORS][QC_N_EPILOGUE_KINDS] = {
    FOR_EACH_VARIANT(LIST_PANEL)};

QC_INLINE void
run_block(const QcCpuBlock *block, gboolean depthwise)
{
  const guint8 *panel = block->panels;

  for (gint64 channel = 0; channel < block->channels;) {
    int vectors =
        qc_cpu_panel_vectors(qc_divide_up(block->channels - channel, LANES), block->panel_vectors);
    panel_functions[depthwise][vectors - 1][block->epilogue->kind](block, panel, channel);
    panel += panel_size(block, vectors, block->epilogue->kind);
    channel += vectors * LANES;
  }
}

static void
gemm(const QcCpuBlock *block)
{
  run_block(block, FALSE);
}

/* The members of a QcConvKernels that matrix products need. */
#define GEMM_KERNELS(suffix, lowest_weight, highest_weight)                                    \
  .gemm_name = "gemm-" suffix, .lanes = LANES, .depth = DEPTH, .joined_lanes = JOINED_LANES,   \
  .dot_cost = DOT_COST, .panel_vectors = PANEL_VECTORS, .tile_rows = TILE_ROWS(PANEL_VECTORS), \
  .min_weight = (lowest_weight), .max_weight = (highest_weight), .input_shift = INPUT_SHIFT,   \
  .gemm = gemm

#ifndef ONLY_GEMM
static void
depthwise(const QcCpuBlock *block)
{
  run_block(block, TRUE);
}

/* The initialiser of a whole QcConvKernels. */
#define CONV_KERNELS(suffix, lowest_weight, highest_weight)                               \
  {                                                                                       \
    GEMM_KERNELS(suffix, lowest_weight, highest_weight),                                  \
        .depthwise_name = "depthwise-" suffix, .direct_name = "direct-depthwise-" suffix, \
        .stage = DEPTH == 2 || INPUT_SHIFT ? stage : NULL, .interleave = interleave,      \
        .depthwise = depthwise, .direct_depthwise = direct_depthwise,                     \
  }
#endif
