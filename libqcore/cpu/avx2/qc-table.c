/* A byte shuffle looks up 16 entries, and gives 0 for a negative index. Counting the index down by
 * 16 therefore visits every row of the table up to its own; rows are stored as differences. */
#include "cpu/avx2/qc-vector.h"

#include "cpu/kernels/qc-map-loop.h"

#define ROWS_PER_HALF 8

QC_INLINE Bytes
look_up(Bytes values, Bytes unused, gconstpointer parameters)
{
  const Bytes *differences = parameters;
  Bytes halves[2] = {values, values ^ 0x80}, result = {0};

  UNROLLED
  for (int row = 0; row < 2 * ROWS_PER_HALF; row++) {
    Bytes *indices = &halves[row / ROWS_PER_HALF];
    result ^= shuffle_bytes(differences[row], *indices);
    *indices = (Bytes)_mm256_subs_epi8((Native)*indices, _mm256_set1_epi8(16));
  }
  return result;
}

static void
table(const QcCpuMap *map, gconstpointer parameters)
{
  const __m128i *rows = (const __m128i *)((const QcTableStep *)parameters)->tables;
  Bytes differences[2 * ROWS_PER_HALF], previous = {0};

  for (int row = 0; row < 2 * ROWS_PER_HALF; row++) {
    Bytes entries = (Bytes)_mm256_broadcastsi128_si256(_mm_loadu_si128(rows + row));
    differences[row] = row % ROWS_PER_HALF ? entries ^ previous : entries;
    previous = entries;
  }
  map_vectors(map, 1, look_up, differences);
}

void
qc_cpu_install_table_avx2(QcCpuKernels *kernels)
{
  kernels->maps[QC_MAP_TABLE] = (QcMapKernel){"table-avx2", table};
}
