/* One instruction looks up 64 entries, and keeps the earlier result for any other index. */
#include "cpu/neon/qc-vector.h"

#include "cpu/kernels/qc-map-loop.h"

QC_INLINE Bytes
look_up(Bytes values, Bytes unused, gconstpointer parameters)
{
  const uint8x16x4_t *quarters = parameters;
  Bytes result = vqtbl4q_u8(quarters[0], values);

  UNROLLED
  for (int i = 1; i < 4; i++)
    result = vqtbx4q_u8(result, quarters[i], values - (guint8)(64 * i));
  return result;
}

static void
table(const QcCpuMap *map, gconstpointer parameters)
{
  const guint8 *entries = ((const QcTableStep *)parameters)->tables;
  uint8x16x4_t quarters[4];

  UNROLLED
  for (int i = 0; i < 4; i++)
    quarters[i] = vld1q_u8_x4(entries + 64 * i);
  map_vectors(map, 1, look_up, quarters);
}

void
qc_cpu_install_table_neon(QcCpuKernels *kernels)
{
  kernels->maps[QC_MAP_TABLE] = (QcMapKernel){"table-neon", table};
}
