/* runtime/qc-functions.h for vectors, and the moves between lanes that transformers need. */
#pragma once

#include "runtime/qc-functions.h"

#if LANES == 16
#define EVERY_OTHER(i)                                                                       \
  (i), (i) + 2, (i) + 4, (i) + 6, (i) + 8, (i) + 10, (i) + 12, (i) + 14, (i) + 16, (i) + 18, \
      (i) + 20, (i) + 22, (i) + 24, (i) + 26, (i) + 28, (i) + 30
#elif LANES == 8
#define EVERY_OTHER(i) (i), (i) + 2, (i) + 4, (i) + 6, (i) + 8, (i) + 10, (i) + 12, (i) + 14
#else
#define EVERY_OTHER(i) (i), (i) + 2, (i) + 4, (i) + 6
#endif

/* Of `a` and then of `b`. */
QC_INLINE Floats
even_lanes(Floats a, Floats b)
{
  return __builtin_shufflevector(a, b, EVERY_OTHER(0));
}

QC_INLINE Floats
odd_lanes(Floats a, Floats b)
{
  return __builtin_shufflevector(a, b, EVERY_OTHER(1));
}

QC_INLINE void
transpose_lanes(Floats rows[LANES])
{
  UNROLLED
  for (int round = 0; round < __builtin_ctz(LANES); round++) {
    Floats next[LANES];
    UNROLLED
    for (int i = 0; i < LANES / 2; i++) {
      next[i] = even_lanes(rows[2 * i], rows[2 * i + 1]);
      next[LANES / 2 + i] = odd_lanes(rows[2 * i], rows[2 * i + 1]);
    }
    UNROLLED
    for (int i = 0; i < LANES; i++)
      rows[i] = next[i];
  }
}

QC_INLINE Floats
reciprocal(Floats x)
{
  Floats r = (Floats)(QC_RECIPROCAL_GUESS - (Words)x);

  UNROLLED
  for (int i = 0; i < QC_NEWTON_STEPS; i++)
    r = r * (2 - x * r);
  return r;
}

QC_INLINE Floats
inverse_root(Floats x)
{
  Floats r = (Floats)(QC_INVERSE_ROOT_GUESS - ((Words)x >> 1));

  UNROLLED
  for (int i = 0; i < QC_NEWTON_STEPS; i++)
    r = r * (1.5f - ((0.5f * x) * r) * r);
  return r;
}

/* Adding this leaves the nearest integer, ties to even, in a float's low bits. */
#define ROUNDER 0x1.8p23f

QC_INLINE Floats
power_of_two(Floats t, gboolean coarse)
{
  Floats rounded = t + ROUNDER, f = t - (rounded - ROUNDER);
  Floats mantissa = coarse ? QC_COARSE_EXP2_POLYNOMIAL(f) : QC_EXP2_POLYNOMIAL(f);

  return (Floats)((Words)mantissa + ((Words)rounded << 23));
}
