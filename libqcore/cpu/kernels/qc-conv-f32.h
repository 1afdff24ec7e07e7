/* qc-conv.h for floats. The including file defines PANEL_VECTORS and TILE_ROWS. */
#pragma once

#define DEPTH 1
#define INPUT_SHIFT 0

typedef Floats Sums;

QC_INLINE Sums
dot(Sums sums, Bytes x, Bytes w)
{
  return fused_multiply_add((Floats)x, (Floats)w, sums);
}

#include "cpu/kernels/qc-conv.h"
