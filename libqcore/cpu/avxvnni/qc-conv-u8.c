#include "cpu/avx2/qc-vector.h"
#include "cpu/avxvnni/qc-encoding.h"

#define DEPTH 4

typedef Ints Sums;

QC_INLINE Sums
dot(Sums sums, Bytes x, Bytes w)
{
  __asm__("%{" ENCODING "%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(x), "x"(w));
  return sums;
}

#include "cpu/kernels/qc-conv.h"

const QcConvKernels qc_cpu_conv_u8_avxvnni = CONV_KERNELS("avxvnni", G_MININT8, G_MAXINT8);
