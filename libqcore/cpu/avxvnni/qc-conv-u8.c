#include "cpu/avx2/qc-vector.h"

/* The tests also build this with "evex", for processors that have VNNI only as part of AVX-512. */
#ifndef ENCODING
#define ENCODING "vex"
#endif

#define DEPTH 4
#define INPUT_SHIFT 0

typedef Ints Sums;

QC_INLINE Sums
dot(Sums sums, Bytes x, Bytes w)
{
  __asm__("%{" ENCODING "%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(x), "x"(w));
  return sums;
}

#include "cpu/kernels/qc-conv.h"

const QcConvKernels qc_cpu_conv_u8_avxvnni = CONV_KERNELS("avxvnni", G_MININT8, G_MAXINT8);
