#include "cpu/avx2/qc-vector.h"
#include "cpu/avxvnni/qc-encoding.h"

#define DEPTH 2
#define SMALL_TILES FALSE

typedef Ints Sums;

QC_INLINE Sums
dot(Sums sums, Bytes x, Bytes w)
{
  __asm__("%{" ENCODING "%} vpdpwssd %2, %1, %0" : "+x"(sums) : "x"(x), "x"(w));
  return sums;
}

#include "cpu/kernels/qc-winograd.h"

const QcWinogradKernels qc_cpu_winograd_u8_avxvnni = WINOGRAD_KERNELS("avxvnni");
