/* The product of floats, for qc-conv.h and qc-winograd.h. */
#pragma once

#define DEPTH 1

typedef Floats Sums;

QC_INLINE Sums
dot(Sums sums, Bytes x, Bytes w)
{
  return fused_multiply_add((Floats)x, (Floats)w, sums);
}
