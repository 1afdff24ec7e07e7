/* Resizing, a vector of channels at a time. */
#pragma once

#include "cpu/kernels/qc-quantized.h"

QC_INLINE Floats
mix(Floats a, Floats b, Floats weight)
{
  return a * (1 - weight) + b * weight;
}

/* The corners are top left, top right, bottom left and bottom right. */
QC_INLINE Bytes
mix_corners(const Bytes corners[4], Floats across, Floats down, gboolean is_float)
{
  Floats mixed[4];

  UNROLLED
  for (int i = 0; i < 4; i++) {
    Floats x[4];
    UNROLLED
    for (int j = 0; j < 4; j++)
      x[j] = is_float ? (Floats)corners[j] : unpack_quantized(corners[j], i, 0);
    mixed[i] = mix(mix(x[0], x[1], across), mix(x[2], x[3], across), down);
  }
  return is_float ? (Bytes)mixed[0] : pack_quantized(mixed, NULL, QC_SATURATE_PLAIN);
}

/* `fold` pixels from `first` on, for the bytes from `offset` on that fit. */
QC_INLINE Bytes
mix_pixels(const QcCpuResizeRow *row, gint64 first, gint64 offset, int fold, gboolean is_float)
{
  const guint8 *sources[4][4];
  Bytes corners[4];
  Ints across = {0};

  UNROLLED
  for (int i = 0; i < fold; i++) {
    const QcResizeTap tap = row->columns[MIN(first + i, row->n_pixels - 1)];
    UNROLLED
    for (int corner = 0; corner < 4; corner++)
      sources[corner][i] = (corner / 2 ? row->bottom : row->top) +
                           (corner % 2 ? tap.high : tap.low) * row->input_stride + offset;
    across |= (Ints)splat_float(tap.weight) & (lane_numbers() / (LANES / fold) == i);
  }
  UNROLLED
  for (int corner = 0; corner < 4; corner++)
    corners[corner] = load_parts(sources[corner], fold);
  return mix_corners(corners, (Floats)across, splat_float(row->weight), is_float);
}

QC_INLINE void
mix_row(const QcCpuResizeRow *row, gint64 offset, gint64 left, int fold, gboolean is_float)
{
  for (gint64 pixel = 0; pixel < row->n_pixels; pixel += fold)
    store_folded(row->output + pixel * row->output_stride + offset, row->output_stride, fold,
                 mix_pixels(row, pixel, offset, fold, is_float), row->n_pixels - pixel,
                 MIN(left, VECTOR_SIZE / fold));
}

QC_INLINE void
resize_row(const QcCpuResizeRow *shared, gboolean is_float)
{
  const QcCpuResizeRow row = *shared;
  gint64 size = row.channels * (is_float ? sizeof(float) : 1);

  for (gint64 pixel = 0; row.nearest && pixel < row.n_pixels; pixel++) {
    const guint8 *source = row.top + row.columns[pixel].low * row.input_stride;
    for (gint64 i = 0; i < size; i += VECTOR_SIZE)
      store_up_to(row.output + pixel * row.output_stride + i, load(source + i), size - i);
  }
  for (gint64 i = 0; !row.nearest && i < size; i += VECTOR_SIZE) {
    int fold = qc_cpu_fold(size - i, VECTOR_SIZE);
    if (BLOCKS >= 4 && fold == 4)
      mix_row(&row, i, size - i, 4, is_float);
    else if (BLOCKS >= 2 && fold == 2)
      mix_row(&row, i, size - i, 2, is_float);
    else
      mix_row(&row, i, size - i, 1, is_float);
  }
}

static void
resize_u8(const QcCpuResizeRow *row)
{
  resize_row(row, FALSE);
}

static void
resize_f32(const QcCpuResizeRow *row)
{
  resize_row(row, TRUE);
}

static void
install_resize(QcCpuKernels *kernels)
{
  kernels->resize[QC_CPU_UINT8] = (QcResizeKernel){"resize-" ISA_NAME, resize_u8};
  kernels->resize[QC_CPU_FLOAT] = (QcResizeKernel){"resize-f32-" ISA_NAME, resize_f32};
}
