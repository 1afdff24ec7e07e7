/* With VBMI, a table is four registers. Not every processor with VNNI has it. */
#include "cpu/avx512/qc-vector.h"

#include "cpu/kernels/qc-map-loop.h"

#define WITH_VBMI __attribute__((target("avx512vbmi")))

WITH_VBMI QC_INLINE Bytes
look_up(Bytes codes, Bytes unused, gconstpointer parameters)
{
  const Native *quarters = parameters, indices = (Native)codes;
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

void
qc_cpu_install_table_avx512vbmi(QcCpuKernels *kernels)
{
  kernels->maps[QC_MAP_TABLE] = (QcMapKernel){"table-avx512vbmi", table};
}
