/* The product of int16, for qc-conv.h and qc-winograd.h. */
#pragma once

#include "cpu/avx2/qc-vector.h"

#define DEPTH 2
#define DOT_COST 2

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
