/* AVX2's multiply-add of bytes saturates, so inputs and weights are widened to int16. */
#include "cpu/avx2/qc-vector.h"

#define DEPTH 2
#define INPUT_SHIFT 0

typedef Ints Sums;

/* With intrinsics, GCC starts every product before the first addition, and runs out of registers.
 */
QC_INLINE Sums
dot(Sums sums, Bytes x, Bytes w)
{
  Ints products;

  __asm__("vpmaddwd %2, %3, %1\n\tvpaddd %1, %0, %0"
          : "+x"(sums), "=&x"(products)
          : "x"(x), "x"(w));
  return sums;
}

#include "cpu/kernels/qc-conv.h"

const QcConvKernels qc_cpu_conv_u8_avx2 = CONV_KERNELS("avx2", -255, 255);
