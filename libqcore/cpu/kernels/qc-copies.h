/* Copies that reorder: transposes, and the zips and unzips of a channel shuffle. */
#pragma once

#include "cpu/kernels/qc-map-loop.h"
#include "cpu/kernels/qc-transpose.h"

QC_INLINE Bytes
first_operand(Bytes a, Bytes b, gconstpointer parameters)
{
  return a;
}

static void
copy(const QcCpuMap *map, gconstpointer element_size)
{
  QcCpuMap bytes = *map;

  bytes.columns *= *(const gsize *)element_size;
  bytes.a.column_stride = 1;
  bytes.b = bytes.a;
  map_vectors(&bytes, 1, first_operand, NULL);
}

QC_INLINE void
transpose(const QcCpuMap *shared, int element_size)
{
  const QcCpuMap map = *shared;
  const int height = 16 / element_size, width = VECTOR_SIZE / element_size;

  if (map.rows < height || map.columns < width) {
    qc_cpu_strided_maps[QC_MAP_COPY].run(shared, &(gsize){element_size});
    return;
  }
  for (gint64 i = 0; i < map.rows; i += height)
    for (gint64 j = 0; j < map.columns; j += width) {
      gint64 row = pull_back(i, height, map.rows), column = pull_back(j, width, map.columns);
      const guint8 *source = map.a.data + row * element_size + column * map.a.column_stride;
      Bytes x[16];
      UNROLLED
      for (int k = 0; k < height; k++)
        x[k] = load_folded(source + k * map.a.column_stride, height * map.a.column_stride, BLOCKS);
      transpose_blocks(x, element_size);
      UNROLLED
      for (int k = 0; k < height; k++)
        store(map.y.data + (row + k) * map.y.row_stride + column * element_size, x[k]);
    }
}

static void
transpose_u8(const QcCpuMap *map, gconstpointer element_size)
{
  transpose(map, 1);
}

static void
transpose_f32(const QcCpuMap *map, gconstpointer element_size)
{
  transpose(map, sizeof(float));
}

static void
zip(const QcCpuMap *shared, gconstpointer element_size)
{
  const QcCpuMap map = *shared;

  for (gint64 i = 0; i < map.rows; i += VECTOR_SIZE) {
    gint64 left = map.rows - i;
    Bytes even = order_for_one_zip(load_up_to(map.a.data + i, left));
    Bytes odd = order_for_one_zip(load_up_to(map.a.data + map.a.column_stride + i, left));
    store_up_to(map.y.data + 2 * i, (Bytes)zip_bytes(even, odd, FALSE), 2 * left);
    store_up_to(map.y.data + 2 * i + VECTOR_SIZE, (Bytes)zip_bytes(even, odd, TRUE),
                2 * left - VECTOR_SIZE);
  }
}

static void
unzip(const QcCpuMap *shared, gconstpointer element_size)
{
  const QcCpuMap map = *shared;

  for (gint64 row = 0; row < map.rows; row++)
    for (gint64 i = 0; i < map.columns; i += VECTOR_SIZE) {
      const guint8 *source = map.a.data + row * map.a.row_stride + 2 * i;
      gint64 left = map.columns - i, readable = 2 * left - 1;
      Shorts low = (Shorts)load_up_to(source, readable) & 0xff;
      Shorts high = (Shorts)load_up_to(source + VECTOR_SIZE, readable - VECTOR_SIZE) & 0xff;
      store_up_to(map.y.data + row * map.y.row_stride + i,
                  order_after_one_pack(pack_shorts(low, high)), left);
    }
}

static void
install_copies(QcCpuKernels *kernels)
{
  kernels->maps[QC_MAP_COPY] = (QcMapKernel){"copy-" ISA_NAME, copy};
  kernels->transpose[QC_CPU_UINT8] = (QcMapKernel){"transpose-" ISA_NAME, transpose_u8};
  kernels->transpose[QC_CPU_FLOAT] = (QcMapKernel){"transpose-f32-" ISA_NAME, transpose_f32};
  kernels->zip = (QcMapKernel){"zip-" ISA_NAME, zip};
  kernels->unzip = (QcMapKernel){"unzip-" ISA_NAME, unzip};
}
