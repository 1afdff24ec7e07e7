/* Resizing, a vector of channels at a time. */
#pragma once

#include "cpu/kernels/qc-codes.h"

QC_INLINE Floats
mix(Floats a, Floats b, float weight)
{
  return a * (1 - weight) + b * weight;
}

/* The corners are top left, top right, bottom left and bottom right. */
QC_INLINE Bytes
mix_corners(const Bytes corners[4], float across, float down, gboolean is_float)
{
  Floats mixed[4];

  UNROLLED
  for (int i = 0; i < 4; i++) {
    Floats x[4];
    UNROLLED
    for (int j = 0; j < 4; j++)
      x[j] = is_float ? (Floats)corners[j] : unpack_codes(corners[j], i, 0);
    mixed[i] = mix(mix(x[0], x[1], across), mix(x[2], x[3], across), down);
  }
  return is_float ? (Bytes)mixed[0] : pack_codes(mixed, NULL, QC_ROUND_PLAIN);
}

QC_INLINE void
resize_row(const QcCpuResizeRow *shared, gboolean is_float)
{
  const QcCpuResizeRow row = *shared;
  gint64 size = row.channels * (is_float ? sizeof(float) : 1);

  for (gint64 pixel = 0; pixel < row.n_pixels; pixel++) {
    const QcResizeTap tap = row.columns[pixel];
    gint64 left = tap.low * row.input_step, right = tap.high * row.input_step;
    guint8 *output = row.output + pixel * row.output_step;
    for (gint64 i = 0; i < size && row.nearest; i += VECTOR_SIZE)
      store_up_to(output + i, load_up_to(row.top + left + i, size - i), size - i);
    for (gint64 i = 0; i < size && !row.nearest; i += VECTOR_SIZE) {
      const Bytes corners[] = {
          load_up_to(row.top + left + i, size - i),
          load_up_to(row.top + right + i, size - i),
          load_up_to(row.bottom + left + i, size - i),
          load_up_to(row.bottom + right + i, size - i),
      };
      store_up_to(output + i, mix_corners(corners, tap.weight, row.weight, is_float), size - i);
    }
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
  kernels->resize[0] = (QcResizeKernel){"resize-" ISA_NAME, resize_u8};
  kernels->resize[1] = (QcResizeKernel){"resize-f32-" ISA_NAME, resize_f32};
}
