/* With VBMI, a table is four registers. Not every processor with VNNI has it. */
#include "cpu/avx512/qc-vector.h"

#include "cpu/kernels/qc-map-loop.h"
#include "cpu/kernels/qc-transpose.h"

#define WITH_VBMI __attribute__((target("avx512vbmi")))

WITH_VBMI QC_INLINE Bytes
look_up(Bytes values, Bytes unused, gconstpointer parameters)
{
  const Native *quarters = parameters, indices = (Native)values;
  Native low = _mm512_permutex2var_epi8(quarters[0], indices, quarters[1]);
  Native high = _mm512_permutex2var_epi8(quarters[2], indices, quarters[3]);

  return (Bytes)_mm512_mask_blend_epi8(_mm512_movepi8_mask(indices), low, high);
}

WITH_VBMI static void
table(const QcCpuMap *map, gconstpointer parameters)
{
  Native quarters[4];

  memcpy(quarters, ((const QcTableStep *)parameters)->tables, sizeof quarters);
  map_vectors(map, 1, look_up, quarters);
}

QC_INLINE void
load_squares(const QcCpuPlane *plane, const gint64 rows[BLOCKS], gint64 column, Bytes x[16])
{
  const guint8 *source = plane->data + column;

  UNROLLED
  for (int i = 0; i < 16; i++, source += plane->row_stride) {
    const guint8 *parts[BLOCKS];
    UNROLLED
    for (int block = 0; block < BLOCKS; block++)
      parts[block] = source + rows[block] * plane->row_stride;
    x[i] = load_parts(parts, BLOCKS);
  }
  transpose_blocks(x, 1);
}

QC_INLINE void
store_squares(const QcCpuPlane *plane, const gint64 rows[BLOCKS], gint64 column, Bytes x[16])
{
  guint8 *target = plane->data + column;

  transpose_blocks(x, 1);
  UNROLLED
  for (int i = 0; i < 16; i++, target += plane->row_stride) {
    Native y = (Native)x[i];
    _mm_storeu_epi32(target + rows[0] * plane->row_stride, _mm512_castsi512_si128(y));
    _mm_storeu_epi32(target + rows[1] * plane->row_stride, _mm512_extracti32x4_epi32(y, 1));
    _mm_storeu_epi32(target + rows[2] * plane->row_stride, _mm512_extracti32x4_epi32(y, 2));
    _mm_storeu_epi32(target + rows[3] * plane->row_stride, _mm512_extracti32x4_epi32(y, 3));
  }
}

/* Transposed, 64 rows of one column share a table. */
WITH_VBMI static void
table_by_column(const QcCpuMap *shared, gconstpointer parameters)
{
  const QcCpuMap map = *shared;
  const guint8 *tables = ((const QcTableStep *)parameters)->tables;

  if (map.rows < 16 || map.columns < 16) {
    qc_cpu_strided_maps[QC_MAP_TABLE_BY_COLUMN].run(shared, parameters);
    return;
  }
  for (gint64 first = 0; first < map.rows; first += VECTOR_SIZE) {
    /* Blocks start 16 rows apart, or closer where fewer are left. */
    gint64 rows[BLOCKS];
    for (int i = 0; i < BLOCKS; i++)
      rows[i] = pull_back(first + 16 * i, 16, map.rows);

    for (gint64 j = 0; j < map.columns; j += 16) {
      gint64 column = pull_back(j, 16, map.columns);
      Bytes x[16];
      load_squares(&map.a, rows, column, x);
      UNROLLED
      for (int i = 0; i < 16; i++) {
        Native quarters[4];
        memcpy(quarters, tables + 256 * (column + i), sizeof quarters);
        x[i] = look_up(x[i], x[i], quarters);
      }
      store_squares(&map.y, rows, column, x);
    }
  }
}

void
qc_cpu_install_table_avx512vbmi(QcCpuKernels *kernels)
{
  kernels->maps[QC_MAP_TABLE] = (QcMapKernel){"table-avx512vbmi", table};
  kernels->maps[QC_MAP_TABLE_BY_COLUMN] = (QcMapKernel){"tables-avx512vbmi", table_by_column};
}
