/* GCC would fill a vector with the lane, which takes a turn of the pipes that multiply. */
#pragma once

#include "cpu/neon/qc-vector.h"

QC_INLINE Floats
dot_lane(Floats sums, const guint8 *source, Bytes w)
{
  float lane;

  memcpy(&lane, source, sizeof lane);
  __asm__("fmla %0.4s, %1.4s, %2.s[0]" : "+w"(sums) : "w"(w), "w"(lane));
  return sums;
}
#define DOT_LANE dot_lane
