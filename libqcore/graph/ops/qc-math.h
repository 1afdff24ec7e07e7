/* Float functions without branches or calls, so that loops over them vectorise. They are good to a
 * few units in the last place, and give the same bits on every processor. */
#pragma once

#include <glib.h>
#include <math.h>

typedef union {
  float real;
  guint32 bits;
} QcFloatBits;

/* Compilers keep `?:` on floats as a branch when either side could raise an exception. */
static inline float
qc_select(gboolean condition, float yes, float no)
{
  guint32 mask = -(guint32)condition;

  return (QcFloatBits){.bits = ((QcFloatBits){yes}.bits & mask) | ((QcFloatBits){no}.bits & ~mask)}
      .real;
}

/* NaN passes through, and `max` wins where the bounds cross. */
static inline float
qc_clamp(float x, float min, float max)
{
  x = qc_select(x < min, min, x);
  return qc_select(x > max, max, x);
}

/* Adding this leaves the nearest integer, ties to even, in a float's low bits. */
#define QC_ROUNDER 0x1.8p23f

/* e^x = 2^n e^r with |r| <= ln(2) / 2. Results that would be subnormal are zero. */
static inline float
qc_exp(float x)
{
  float bounded = qc_clamp(x, -86.5f, 89.0f);
  QcFloatBits shifted = {bounded * 1.44269504f + QC_ROUNDER};
  float n = shifted.real - QC_ROUNDER;
  float r = bounded - n * 0.693359375f + n * 2.12194440e-4f;
  float r2 = r * r;
  float tail = (1 / 2.0f + r * (1 / 6.0f)) +
               r2 * ((1 / 24.0f + r * (1 / 120.0f)) + r2 * (1 / 720.0f + r * (1 / 5040.0f)));
  QcFloatBits half_power = {.bits = (shifted.bits + 126) << 23};

  return qc_select(x < -86.5f, 0, (1 + (r + r2 * tail)) * 2 * half_power.real);
}

static inline float
qc_sigmoid(float x)
{
  return 1 / (1 + qc_exp(-x));
}

static inline float
qc_tanh(float x)
{
  float x2 = x * x;
  float near_zero =
      x + x * x2 * (-1 / 3.0f + x2 * (2 / 15.0f + x2 * (-17 / 315.0f + x2 * (62 / 2835.0f))));

  return qc_select(x2 < 0.09f, near_zero, copysignf(1 - 2 / (qc_exp(2 * fabsf(x)) + 1), x));
}

/* Taylor's series near zero, and formula 7.1.26 of Abramowitz and Stegun elsewhere. */
static inline float
qc_erf(float x)
{
  float x2 = x * x;
  float near_zero =
      x * 1.12837917f * (1 + x2 * (-1 / 3.0f + x2 * (1 / 10.0f + x2 * (-1 / 42.0f + x2 / 216))));
  float t = 1 / (1 + 0.3275911f * fabsf(x));
  float series =
      t * (0.254829592f +
           t * (-0.284496736f + t * (1.421413741f + t * (-1.453152027f + t * 1.061405429f))));

  return qc_select(x2 < 0.16f, near_zero, copysignf(1 - series * qc_exp(-x2), x));
}

/* The largest of `start` and the values for a sign of 1, and the smallest for -1. NaN is skipped.
 */
#define QC_LANES 16
G_ALWAYS_INLINE static inline float
qc_fold_extreme(const float *x, gint64 count, float start, float sign)
{
  float lanes[QC_LANES], best = sign * start;
  gint64 done = 0;

  for (int lane = 0; lane < QC_LANES; lane++)
    lanes[lane] = best;
  for (; done + QC_LANES <= count; done += QC_LANES) {
#pragma GCC unroll 1
    for (int lane = 0; lane < QC_LANES; lane++)
      lanes[lane] = MAX(sign * x[done + lane], lanes[lane]);
  }
  for (int lane = 0; done > 0 && lane < QC_LANES; lane++)
    best = MAX(lanes[lane], best);
  for (; done < count; done++)
    best = MAX(sign * x[done], best);
  return sign * best;
}

/* Sums `term`, an expression of `i`, over `count` values. Float sums only vectorise when the code
 * itself splits them into lanes. */
#define QC_SUM(total, count, term)                                        \
  G_STMT_START                                                            \
  {                                                                       \
    float lanes[QC_LANES] = {0};                                          \
    gint64 first = 0;                                                     \
    for (; first + QC_LANES <= (count); first += QC_LANES) {              \
      _Pragma("GCC unroll 1") for (int lane = 0; lane < QC_LANES; lane++) \
      {                                                                   \
        gint64 i = first + lane;                                          \
        lanes[lane] += (term);                                            \
      }                                                                   \
    }                                                                     \
    for (gint64 i = first; i < (count); i++)                              \
      lanes[i - first] += (term);                                         \
    for (int lane = 0; lane < QC_LANES / 2; lane++)                       \
      lanes[lane] += lanes[lane + QC_LANES / 2];                          \
    (total) = ((lanes[0] + lanes[4]) + (lanes[1] + lanes[5])) +           \
              ((lanes[2] + lanes[6]) + (lanes[3] + lanes[7]));            \
  }                                                                       \
  G_STMT_END
