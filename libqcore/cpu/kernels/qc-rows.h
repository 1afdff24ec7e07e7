/* Norms, and quantization with a scale for each row. Both take as many rows at once as a vector has
 * lanes, so that one tree of shuffles reduces them all, and one vector holds their results. */
#pragma once

#include "cpu/kernels/qc-functions.h"
#include "cpu/kernels/qc-quantized.h"
#include "cpu/qc-cpu-transformer.h"

/* The vectors that hold one row's partial sums. */
#define PARTS (QC_PARTIAL_SUMS / LANES)
/* Rows that are read side by side, since each sum waits for the one before. */
#define SIDE_BY_SIDE 4

typedef enum {
  REDUCE_SUM,
  REDUCE_SQUARES,
  REDUCE_LARGEST,
  REDUCE_LEAST,
} Reduction;

QC_INLINE Floats
combine(Floats so_far, Floats x, Reduction reduction)
{
  if (reduction == REDUCE_LARGEST)
    return max_floats(x, so_far);
  return reduction == REDUCE_LEAST ? min_floats(x, so_far) : so_far + x;
}

/* What up to a vector of a row adds. Lanes beyond the `left` channels give 0. */
QC_INLINE Floats
load_terms(const guint8 *source, gint64 left, float mean, Reduction reduction)
{
  Floats x = (Floats)load_up_to(source, left * QC_LANE_SIZE);

  if (reduction != REDUCE_SQUARES)
    return x;
  x -= mean;
  if (left < LANES)
    x = (Floats)((Ints)x & (lane_numbers() < (gint32)left));
  return x * x;
}

QC_INLINE void
reduce_group(const guint8 *const sources[SIDE_BY_SIDE], gint64 channel, gint64 left,
             const float *means, Reduction reduction, Floats partial[SIDE_BY_SIDE * PARTS])
{
  UNROLLED
  for (int i = 0; i < SIDE_BY_SIDE * PARTS; i++) {
    gint64 skipped = i % PARTS * LANES;
    Floats terms = load_terms(sources[i / PARTS] + (channel + skipped) * QC_LANE_SIZE,
                              left - skipped, means[i / PARTS], reduction);
    partial[i] = combine(partial[i], terms, reduction);
  }
}

/* A lane for each row from `first` on. The last row stands in for those beyond it. */
QC_INLINE Floats
reduce_rows(const QcCpuRows *rows, gint64 first, Floats centres, Reduction reduction)
{
  Floats tree[QC_PARTIAL_SUMS];
  float means[LANES];

  memcpy(means, &centres, sizeof means);
  for (int row = 0; row < LANES; row += SIDE_BY_SIDE) {
    const guint8 *sources[SIDE_BY_SIDE];
    Floats partial[SIDE_BY_SIDE * PARTS] = {0};
    gint64 channel = 0;

    UNROLLED
    for (int i = 0; i < SIDE_BY_SIDE; i++)
      sources[i] =
          rows->input.data + MIN(first + row + i, rows->n_rows - 1) * rows->input.row_stride;
    for (; channel + QC_PARTIAL_SUMS <= rows->channels; channel += QC_PARTIAL_SUMS)
      reduce_group(sources, channel, QC_PARTIAL_SUMS, means + row, reduction, partial);
    if (channel < rows->channels)
      reduce_group(sources, channel, rows->channels - channel, means + row, reduction, partial);
    UNROLLED
    for (int i = 0; i < SIDE_BY_SIDE * PARTS; i++)
      tree[row * PARTS + i] = partial[i];
  }

  /* Neighbours are combined, until each row is down to one lane. */
  UNROLLED
  for (int width = 1; width < QC_PARTIAL_SUMS; width *= 2) {
    UNROLLED
    for (int i = 0; i < QC_PARTIAL_SUMS; i += 2 * width)
      tree[i] = combine(even_lanes(tree[i], tree[i + width]), odd_lanes(tree[i], tree[i + width]),
                        reduction);
  }
  return tree[0];
}

/* Writes `left` channels, at most four vectors' worth, of each row. `norm` is NULL
 * for a plain product with the row's factor. */
QC_INLINE void
write_columns(const QcCpuRows *rows, gint64 first, gint64 channel, gint64 left, const float *means,
              const float *factors, const QcNormStep *norm, const QcCpuSaturation *saturation)
{
  Floats gains[4] = {0}, offsets[4] = {0};

  UNROLLED
  for (int i = 0; i < 4; i++) {
    gint64 start = channel + i * LANES, size = (left - i * LANES) * QC_LANE_SIZE;
    if (norm && size > 0) {
      gains[i] = (Floats)load_up_to((const guint8 *)(norm->gains + start), size);
      offsets[i] = (Floats)load_up_to((const guint8 *)(norm->offsets + start), size);
    }
  }
  for (gint64 row = 0; row < MIN(LANES, rows->n_rows - first); row++) {
    const guint8 *source =
        rows->input.data + (first + row) * rows->input.row_stride + channel * QC_LANE_SIZE;
    guint8 *target = rows->output.data + (first + row) * rows->output.row_stride +
                     channel * rows->output.column_stride;
    Floats y[4] = {0};

    UNROLLED
    for (int i = 0; i < 4; i++) {
      gint64 size = (left - i * LANES) * QC_LANE_SIZE;
      if (size <= 0)
        continue;
      Floats x = (Floats)load_up_to(source + i * VECTOR_SIZE, size);
      y[i] = norm ? ((x - means[row]) * factors[row]) * gains[i] + offsets[i] : x * factors[row];
      if (!saturation)
        store_up_to(target + i * VECTOR_SIZE, (Bytes)y[i], size);
    }
    if (saturation)
      store_up_to(target, order_after_packing(pack_quantized(y, saturation, QC_SATURATE_GENERAL)),
                  left);
  }
}

QC_INLINE void
write_rows(const QcCpuRows *rows, gint64 first, Floats centres, Floats scales,
           const QcNormStep *norm, const QcCpuSaturation *saturation)
{
  float means[LANES], factors[LANES];
  gint64 channel = 0;

  memcpy(means, &centres, sizeof means);
  memcpy(factors, &scales, sizeof factors);
  for (; channel + VECTOR_SIZE <= rows->channels; channel += VECTOR_SIZE)
    write_columns(rows, first, channel, VECTOR_SIZE, means, factors, norm, saturation);
  if (channel < rows->channels)
    write_columns(rows, first, channel, rows->channels - channel, means, factors, norm, saturation);
}

static void
normalize(const QcCpuRows *shared)
{
  /* Local copies, which stores to the output cannot alias. */
  const QcCpuRows rows = *shared;
  const QcNormStep norm = rows.step->norm;
  const QcCpuSaturation saturation = qc_cpu_saturation(&norm.saturation, INFINITY);

  for (gint64 first = 0; first < rows.n_rows; first += LANES) {
    Floats means = {0};
    if (norm.centres)
      means = reduce_rows(&rows, first, means, REDUCE_SUM) * norm.share;
    Floats factors =
        inverse_root(reduce_rows(&rows, first, means, REDUCE_SQUARES) * norm.share + norm.epsilon);
    if (rows.output.column_stride == 1)
      write_rows(&rows, first, means, factors, &norm, &saturation);
    else
      write_rows(&rows, first, means, factors, &norm, NULL);
  }
}

static void
quantize_rows(const QcCpuRows *shared)
{
  const QcCpuRows rows = *shared;
  const QcQuantizeRowsStep *step = &rows.step->quantize_rows;
  const QcCpuSaturation saturation = qc_cpu_saturation(&step->saturation, INFINITY);
  const Floats zeros = {0};

  for (gint64 first = 0; first < rows.n_rows; first += LANES) {
    Floats above = reduce_rows(&rows, first, zeros, REDUCE_LARGEST) * step->above;
    Floats below = reduce_rows(&rows, first, zeros, REDUCE_LEAST) * step->below;
    Floats scales = max_floats(max_floats(above, below), splat_float(step->least_scale));
    for (gint64 row = 0; row < MIN(LANES, rows.n_rows - first); row++)
      *(float *)(rows.scales.data + (first + row) * rows.scales.row_stride) = scales[row];
    write_rows(&rows, first, zeros, reciprocal(scales), NULL, &saturation);
  }
}
