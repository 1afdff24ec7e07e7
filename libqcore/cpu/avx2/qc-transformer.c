#include "cpu/avx2/qc-vector.h"

#define KEY_DEPTH 2

QC_INLINE Ints
dot_shorts(Ints sums, Bytes a, Bytes b)
{
  return sums + (Ints)_mm256_madd_epi16((Native)a, (Native)b);
}

#include "cpu/kernels/qc-transformer.h"

void
qc_cpu_install_transformer_avx2(QcCpuKernels *kernels)
{
  install_transformer(kernels);
}
