/* With the dot-product extension, which multiplies signed bytes by signed bytes. */
#include "cpu/neon/qc-vector.h"

#ifdef __ARM_FEATURE_DOTPROD
#define ALLOW_DOT_PRODUCT ""
#else
#define ALLOW_DOT_PRODUCT ".arch armv8.2-a+dotprod\n\t"
#endif

#define DEPTH 4
#define INPUT_SHIFT 128

typedef Ints Sums;

/* In assembly, so that this file needs no compiler flags of its own. */
QC_INLINE Sums
dot(Sums sums, Bytes x, Bytes w)
{
  __asm__(ALLOW_DOT_PRODUCT "sdot %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(x), "w"(w));
  return sums;
}

/* Filling a vector with one lane would take a turn of the pipes that multiply. */
QC_INLINE Sums
dot_lane(Sums sums, const guint8 *source, Bytes w)
{
  float lane;

  memcpy(&lane, source, sizeof lane);
  __asm__(ALLOW_DOT_PRODUCT "sdot %0.4s, %1.16b, %2.4b[0]" : "+w"(sums) : "w"(w), "w"(lane));
  return sums;
}
#define DOT_LANE dot_lane

#include "cpu/kernels/qc-conv.h"

const QcConvKernels qc_cpu_conv_u8_neondot = CONV_KERNELS("neondot", G_MININT8, G_MAXINT8);
