/* Winograd's transforms along one axis, for tiles of 2 and of 4. Included by qc-winograd.h.
 *
 *     B^T                     G              A^T
 *     1  0 -1  0               2  0  0       1  1  1  0
 *     0  1  1  0               1  1  1       0  1 -1  1
 *     0 -1  1  0               1 -1  1
 *     0 -1  0  1               0  0  2
 *
 *     4  0 -5  0  1  0         6  0  0       1  1  1  1  1  0
 *     0 -4 -4  1  1  0        -4 -4 -4       0  1 -1  2 -2  0
 *     0  4 -4 -1  1  0        -4  4 -4       0  1  1  4  4  0
 *     0 -2 -1  2  1  0         1  2  4       0  1 -1  8 -8  4
 *     0  2 -1 -2  1  0         1 -2  4
 *     0  4  0 -5  0  1         0  0  6
 *
 * The result is 2 or 24 times too large for each axis. */
#pragma once

#include "cpu/qc-cpu-winograd.h"

/* Integers are unsigned here, so that they wrap. */
#if DEPTH == 1
typedef Floats Values;
typedef Floats Products;
#define ADD_TIMES(a, factor, b) fused_multiply_add(splat_float(factor), (b), (a))
#define SUBTRACT_TIMES(a, factor, b) ADD_TIMES(a, -(factor), b)
#else
typedef Shorts Values;
typedef Words Products;
#define ADD_TIMES(a, factor, b) ((a) + (factor) * (b))
#define SUBTRACT_TIMES(a, factor, b) ((a) - (factor) * (b))
#endif

QC_INLINE void
apply_input_transform(int tile, const Values x[], Values y[])
{
  if (tile == 2) {
    y[0] = x[0] - x[2];
    y[1] = x[1] + x[2];
    y[2] = x[2] - x[1];
    y[3] = x[3] - x[1];
    return;
  }

  Values even = SUBTRACT_TIMES(x[4], 4, x[2]), odd = SUBTRACT_TIMES(x[3], 4, x[1]);
  Values even_step = x[4] - x[2], odd_step = x[3] - x[1];
  y[0] = ADD_TIMES(even_step, 4, x[0] - x[2]);
  y[1] = even + odd;
  y[2] = even - odd;
  y[3] = ADD_TIMES(even_step, 2, odd_step);
  y[4] = SUBTRACT_TIMES(even_step, 2, odd_step);
  y[5] = SUBTRACT_TIMES(x[5] - x[3], 4, odd_step);
}

QC_INLINE void
apply_weight_transform(int tile, const Values w[3], Values y[])
{
  Values ends = w[0] + w[2];

  if (tile == 2) {
    y[0] = 2 * w[0];
    y[1] = ends + w[1];
    y[2] = ends - w[1];
    y[3] = 2 * w[2];
    return;
  }
  y[0] = 6 * w[0];
  y[1] = -(4 * (ends + w[1]));
  y[2] = 4 * (w[1] - ends);
  y[3] = w[0] + 4 * w[2] + 2 * w[1];
  y[4] = w[0] + 4 * w[2] - 2 * w[1];
  y[5] = 6 * w[2];
}

QC_INLINE void
apply_output_transform(int tile, const Products m[], Products y[])
{
  Products near_sum = m[1] + m[2], near_difference = m[1] - m[2];

  if (tile == 2) {
    y[0] = near_sum + m[0];
    y[1] = near_difference + m[3];
    return;
  }

  Products far_sum = m[3] + m[4], far_difference = m[3] - m[4];
  y[0] = near_sum + far_sum + m[0];
  y[1] = ADD_TIMES(near_difference, 2, far_difference);
  y[2] = ADD_TIMES(near_sum, 4, far_sum);
  y[3] = ADD_TIMES(ADD_TIMES(near_difference, 8, far_difference), 4, m[5]);
}

/* Floats lose the transforms' factor with their weights, and integers with their sums. */
QC_INLINE Values
finish_weights(int tile, Values weights)
{
#if DEPTH == 1
  return weights * (tile == 4 ? 1.F / 576 : 1.F / 4);
#elif defined(ARRANGE_WEIGHTS)
  return ARRANGE_WEIGHTS(weights);
#else
  return weights;
#endif
}

QC_INLINE Sums
finish_sums(int tile, Products sums, Bytes bias)
{
#if DEPTH == 1
  return sums + (Floats)bias;
#else
  const guint32 inverse_of_9 = 0x38e38e39;
  Ints exact = (Ints)(tile == 4 ? sums * inverse_of_9 : sums) >> qc_winograd_shift(tile);

  return (Sums)((Words)exact + (Words)bias);
#endif
}
