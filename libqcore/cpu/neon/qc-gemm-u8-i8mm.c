/* With the int8 matrix extension. `usmmla` takes eight unsigned bytes of each of two pixels, and
 * eight weights of each of two channels, and adds the four dot products to a 2x2 square of sums. */
#include "cpu/neon/qc-vector.h"

#ifdef __ARM_FEATURE_MATMUL_INT8
#define ALLOW_I8MM ""
#else
#define ALLOW_I8MM ".arch armv8.2-a+i8mm\n\t"
#endif

#define DEPTH 4
#define DOT_COST 0.5F
#define JOINED_LANES 2
#define ONLY_GEMM

/* 24 sums, three pairs of pixels, and the weights one vector at a time. */
#undef TILE_ROWS
#define TILE_ROWS(vectors) ((vectors) >= 3 ? 6 : 8)

typedef Ints Sums;

#include "cpu/kernels/qc-conv.h"

/* In assembly, so that this file needs no compiler flags of its own. */
QC_INLINE Sums
multiply_squares(Sums sums, Bytes x, Bytes w)
{
  __asm__ volatile(ALLOW_I8MM "usmmla %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(x), "w"(w));
  return sums;
}

/* Joins the low or the high halves. It turns two rows into two squares, and back. */
QC_INLINE Sums
zip_halves(Sums a, Sums b, gboolean high)
{
  return (Sums)(high ? vzip2q_s64((int64x2_t)a, (int64x2_t)b)
                     : vzip1q_s64((int64x2_t)a, (int64x2_t)b));
}

QC_INLINE void
accumulate(Cursor *cursor, gboolean depthwise, TileSums sums)
{
  const int n_rows = cursor->tile.rows, pairs = (n_rows + 1) / 2, vectors = cursor->tile.vectors;
  const guint8 *weights = cursor->panel + QC_PANEL_HEADER_ROWS * vectors * VECTOR_SIZE;
  const guint8 *rows[MAX_TILE_ROWS];
  const gint32 *lane_offset = cursor->lane_offsets;
  Sums squares[MAX_TILE_ROWS / 2][2 * QC_MAX_PANEL_VECTORS];

  UNROLLED
  for (int row = 0; row < 2 * pairs; row++) {
    rows[row] = cursor->input + cursor->pixel_offsets[MIN(row, n_rows - 1)];
    UNROLLED
    for (int i = 0; i < vectors; i++) {
      Sums biases = (Sums)load(cursor->panel + i * VECTOR_SIZE);
      squares[row / 2][2 * i + row % 2] = zip_halves(biases, biases, row % 2);
    }
  }
  do {
    Bytes x[MAX_TILE_ROWS / 2];
    UNROLLED
    for (int pair = 0; pair < pairs; pair++)
      x[pair] = vcombine_u8(vld1_u8(rows[2 * pair] + *lane_offset),
                            vld1_u8(rows[2 * pair + 1] + *lane_offset));
    __builtin_prefetch((gconstpointer)cursor->prefetch, 0, 2);
    cursor->prefetch += JOINED_LANES * cursor->prefetch_stride;

    UNROLLED
    for (int i = 0; i < 2 * vectors; i++, weights += VECTOR_SIZE) {
      UNROLLED
      for (int pair = 0; pair < pairs; pair++)
        squares[pair][i] = multiply_squares(squares[pair][i], x[pair], load(weights));
    }
  } while ((lane_offset += JOINED_LANES) < cursor->lane_offsets_end);

  UNROLLED
  for (int row = 0; row < n_rows; row++) {
    UNROLLED
    for (int i = 0; i < vectors; i++)
      sums[row][i] = zip_halves(squares[row / 2][2 * i], squares[row / 2][2 * i + 1], row % 2);
  }
}

const QcConvKernels qc_cpu_gemm_u8_i8mm = {GEMM_KERNELS("i8mm", G_MININT8, G_MAXINT8)};
