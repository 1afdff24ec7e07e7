#include "cpu/neon/qc-vector.h"

#define DEPTH 2
#define DOT_COST 2
#define SMALL_TILES TRUE

typedef Ints Sums;

/* The halves of `w` go with the lane's two shorts. Only the first 16 registers can give a short. */
QC_INLINE Sums
dot_lane(Sums sums, const guint8 *source, Bytes w)
{
  float lane;

  memcpy(&lane, source, sizeof lane);
  __asm__("smlal %0.4s, %1.4h, %2.h[0]" : "+w"(sums) : "w"(w), "x"(lane));
  __asm__("smlal2 %0.4s, %1.8h, %2.h[1]" : "+w"(sums) : "w"(w), "x"(lane));
  return sums;
}
#define DOT_LANE dot_lane
#define ARRANGE_WEIGHTS(w) \
  vcombine_u16(vget_low_u16(vuzp1q_u16(w, w)), vget_low_u16(vuzp2q_u16(w, w)))

#include "cpu/kernels/qc-winograd.h"

const QcWinogradKernels qc_cpu_winograd_u8_neon = WINOGRAD_KERNELS("neon");
