/* Without the dot-product extension. Inputs are shifted to signed bytes, and weights stop at -127,
 * so that the sum of two products fits int16. */
#include "cpu/neon/qc-vector.h"

#define DEPTH 4
#define INPUT_SHIFT 128
#define DOT_COST 4

typedef Ints Sums;

QC_INLINE Sums
dot(Sums sums, Bytes x, Bytes w)
{
  int16x8_t low = vmull_s8(vget_low_s8((int8x16_t)x), vget_low_s8((int8x16_t)w));
  int16x8_t high = vmull_high_s8((int8x16_t)x, (int8x16_t)w);

  return vpadalq_s16(sums, vpaddq_s16(low, high));
}

#include "cpu/kernels/qc-conv.h"

const QcConvKernels qc_cpu_conv_u8_neon = CONV_KERNELS("neon", -G_MAXINT8, G_MAXINT8);
