#include "cpu/avx512/qc-vector.h"

#define KEY_DEPTH 4

/* With the intrinsics, GCC copies every sum to another register and back. */
QC_INLINE Ints
dot_bytes(Ints sums, Bytes a, Bytes b)
{
  __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
  return sums;
}

QC_INLINE Ints
dot_shorts(Ints sums, Bytes a, Bytes b)
{
  __asm__("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
  return sums;
}

#include "cpu/kernels/qc-transformer.h"

void
qc_cpu_install_transformer_avx512(QcCpuKernels *kernels)
{
  install_transformer(kernels);
}
