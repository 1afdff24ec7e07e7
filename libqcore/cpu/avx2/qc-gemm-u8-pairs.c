/* AVX2's multiply-add of bytes adds each pair of products in int16, and saturates. Where no pair of
 * weights sums to more than 128 in size, no input can make it: 255 * 128 still fits. */
#include "cpu/avx2/qc-vector.h"

#define DEPTH 4
#define DOT_COST 3
#define ONLY_GEMM

typedef Ints Sums;

/* The ones stay in memory, since no register is left for them. */
QC_INLINE Sums
dot(Sums sums, Bytes x, Bytes w)
{
  static const Shorts ones = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};
  Ints products;

  __asm__("vpmaddubsw %3, %2, %1\n\tvpmaddwd %4, %1, %1\n\tvpaddd %1, %0, %0"
          : "+x"(sums), "=&x"(products)
          : "x"(x), "x"(w), "m"(ones));
  return sums;
}

#include "cpu/kernels/qc-conv.h"

const QcConvKernels qc_cpu_gemm_u8_avx2_pairs = {GEMM_KERNELS("avx2-pairs", G_MININT8, G_MAXINT8),
                                                 .max_pair_sum = 128};
