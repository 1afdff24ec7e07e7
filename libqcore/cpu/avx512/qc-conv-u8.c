#include "cpu/avx512/qc-vector.h"

#define DEPTH 4

typedef Ints Sums;

/* With the intrinsic, GCC copies every sum to another register and back. */
QC_INLINE Sums
dot(Sums sums, Bytes x, Bytes w)
{
  __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(x), "v"(w));
  return sums;
}

#include "cpu/kernels/qc-conv.h"

const QcConvKernels qc_cpu_conv_u8_avx512vnni = CONV_KERNELS("avx512vnni", G_MININT8, G_MAXINT8);
