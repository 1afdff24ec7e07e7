/* Pools, a vector of channels at a time. */
#pragma once

#include "cpu/kernels/qc-quantized.h"

/* The sum of this many bytes fits 16 bits. */
#define BYTES_PER_SUM 257

/* The result of one window, for `size` bytes of channels. */
typedef Bytes (*WindowFunction)(const QcCpuWindows *windows, const guint8 *input, gint64 size,
                                gint64 position);

QC_INLINE void
for_each_window(const QcCpuWindows *shared, int element_size, WindowFunction function)
{
  const QcCpuWindows windows = *shared;
  gint64 size = windows.channels * element_size;

  for (gint64 pixel = 0; pixel < windows.n_pixels; pixel++) {
    const guint8 *input = windows.input + pixel * windows.input_stride;
    guint8 *output = windows.output + pixel * windows.output_stride;
    gint64 i = 0, position = windows.position + pixel;
    for (; i + VECTOR_SIZE <= size; i += VECTOR_SIZE)
      store(output + i, function(&windows, input + i, VECTOR_SIZE, position));
    if (i < size)
      store_up_to(output + i, function(&windows, input + i, size - i, position), size - i);
  }
}

QC_INLINE Bytes
load_tap(const QcCpuWindows *windows, const guint8 *input, gint64 row, gint64 column, gint64 size)
{
  return load_first(input + row * windows->row_stride + column * windows->column_stride, size,
                    VECTOR_SIZE);
}

/* `rows` and `columns` may be constants. */
QC_INLINE void
find_largest_quantized(const QcCpuWindows *windows, gint64 channel, gint64 rows, gint64 columns,
                       int fold)
{
  gint64 size = MIN(windows->channels - channel, VECTOR_SIZE / fold);

  for (gint64 i = 0; i < windows->n_pixels; i += fold) {
    gint64 pixel = pull_back(i, fold, windows->n_pixels);
    const guint8 *input = windows->input + pixel * windows->input_stride + channel;
    Bytes largest = {0};
    for (gint64 row = 0; row < rows; row++)
      for (gint64 column = 0; column < columns; column++)
        largest = max_bytes(
            load_folded(input + row * windows->row_stride + column * windows->column_stride,
                        windows->input_stride, fold),
            largest);
    store_folded(windows->output + pixel * windows->output_stride + channel, windows->output_stride,
                 fold, largest, fold, size);
  }
}

QC_INLINE void
max_pool_quantized(const QcCpuWindows *windows, gint64 rows, gint64 columns)
{
  for (gint64 channel = 0; channel < windows->channels; channel += VECTOR_SIZE)
    if (BLOCKS > 1 && windows->channels - channel <= VECTOR_SIZE / 2 && windows->n_pixels > 1)
      find_largest_quantized(windows, channel, rows, columns, 2);
    else
      find_largest_quantized(windows, channel, rows, columns, 1);
}

QC_INLINE Bytes
largest_float(const QcCpuWindows *windows, const guint8 *input, gint64 size, gint64 position)
{
  Floats largest = splat_float(-INFINITY);

  for (gint64 row = 0; row < windows->rows; row++)
    for (gint64 column = 0; column < windows->columns; column++)
      largest = max_floats((Floats)load_tap(windows, input, row, column, size), largest);
  return (Bytes)largest;
}

QC_INLINE Bytes
average_quantized(const QcCpuWindows *windows, const guint8 *input, gint64 size, gint64 position)
{
  const QcPoolStep *pool = windows->pool;
  const QcCpuSaturation saturation = qc_cpu_saturation(&pool->saturation, INFINITY);
  guint32 excess = pool->input_zero_point * windows->rows * windows->columns;
  Words sums[4] = {0};
  Floats averages[4];

  for (gint64 row = 0; row < windows->rows; row++)
    for (gint64 column = 0; column < windows->columns;) {
      Shorts halves[2] = {0};
      for (gint64 end = MIN(column + BYTES_PER_SUM, windows->columns); column < end; column++) {
        Bytes values = load_tap(windows, input, row, column, size);
        halves[0] += zip_bytes(values, (Bytes){0}, FALSE);
        halves[1] += zip_bytes(values, (Bytes){0}, TRUE);
      }
      UNROLLED
      for (int i = 0; i < 4; i++)
        sums[i] += (Words)zip_shorts(halves[i / 2], (Shorts){0}, i % 2);
    }
  UNROLLED
  for (int i = 0; i < 4; i++)
    averages[i] = to_floats((Ints)(sums[i] - excess)) * pool->multipliers[position];
  return pack_quantized(averages, &saturation, QC_SATURATE_GENERAL);
}

QC_INLINE Bytes
average_float(const QcCpuWindows *windows, const guint8 *input, gint64 size, gint64 position)
{
  Floats sum = {0};

  for (gint64 row = 0; row < windows->rows; row++)
    for (gint64 column = 0; column < windows->columns; column++)
      sum += (Floats)load_tap(windows, input, row, column, size);
  return (Bytes)(sum * windows->pool->multipliers[position]);
}

static void
max_pool_u8(const QcCpuWindows *shared)
{
  const QcCpuWindows windows = *shared;

  if (windows.rows == 2 && windows.columns == 2)
    max_pool_quantized(&windows, 2, 2);
  else if (windows.rows == 3 && windows.columns == 3)
    max_pool_quantized(&windows, 3, 3);
  else
    max_pool_quantized(&windows, windows.rows, windows.columns);
}

static void
max_pool_f32(const QcCpuWindows *windows)
{
  for_each_window(windows, sizeof(float), largest_float);
}

static void
average_pool_u8(const QcCpuWindows *windows)
{
  for_each_window(windows, 1, average_quantized);
}

static void
average_pool_f32(const QcCpuWindows *windows)
{
  for_each_window(windows, sizeof(float), average_float);
}

static void
install_pools(QcCpuKernels *kernels)
{
  kernels->max_pool[QC_CPU_UINT8] = (QcPoolKernel){"max-pool-" ISA_NAME, max_pool_u8};
  kernels->max_pool[QC_CPU_FLOAT] = (QcPoolKernel){"max-pool-f32-" ISA_NAME, max_pool_f32};
  kernels->average_pool[QC_CPU_UINT8] = (QcPoolKernel){"average-pool-" ISA_NAME, average_pool_u8};
  kernels->average_pool[QC_CPU_FLOAT] =
      (QcPoolKernel){"average-pool-f32-" ISA_NAME, average_pool_f32};
}
