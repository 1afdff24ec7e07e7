#include "cpu/neon/qc-vector.h"

#define KEY_DEPTH 2

QC_INLINE Ints
dot_shorts(Ints sums, Bytes a, Bytes b)
{
  int32x4_t low = vmull_s16(vget_low_s16((int16x8_t)a), vget_low_s16((int16x8_t)b));

  return sums + (Ints)vpaddq_s32(low, vmull_high_s16((int16x8_t)a, (int16x8_t)b));
}

#include "cpu/kernels/qc-transformer.h"

void
qc_cpu_install_transformer_neon(QcCpuKernels *kernels)
{
  install_transformer(kernels);
}
