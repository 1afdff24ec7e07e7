#include "cpu/avx512/qc-vector.h"

#define DEPTH 2
#define SMALL_TILES FALSE

typedef Ints Sums;

/* With the intrinsic, GCC copies every sum to another register and back. */
QC_INLINE Sums
dot(Sums sums, Bytes x, Bytes w)
{
  __asm__("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(x), "v"(w));
  return sums;
}

#include "cpu/kernels/qc-winograd.h"

const QcWinogradKernels qc_cpu_winograd_u8_avx512vnni = WINOGRAD_KERNELS("avx512vnni");
