/* Float functions without branches or calls, so that loops over them vectorise. They are good to a
 * few units in the last place, and give the same bits on every processor. */
#pragma once

#include <float.h>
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

/* x = 2^n m with m near 1, and ln m = 2 atanh((m - 1) / (m + 1)) by its series. */
static inline float
qc_log(float x)
{
  gboolean subnormal = x < FLT_MIN;
  guint32 bits = (QcFloatBits){qc_select(subnormal, x * 0x1p24f, x)}.bits;
  gint32 n = (gint32)(bits - (QcFloatBits){0.70710678f}.bits) >> 23;
  float m = (QcFloatBits){.bits = bits - ((guint32)n << 23)}.real;
  float s = (m - 1) / (m + 1), s2 = s * s;
  float series =
      2 * s * (1 + s2 * (1 / 3.0f + s2 * (1 / 5.0f + s2 * (1 / 7.0f + s2 * (1 / 9.0f)))));
  float result = series + (float)(n - 24 * subnormal) * 0.69314718f;

  return qc_select(x > 0, qc_select(x < INFINITY, result, x), qc_select(x == 0, -INFINITY, NAN));
}

/* sin(x + quarter_turns * pi / 2). The angle is reduced in double, so it holds up to about 1e9. */
static inline float
qc_sine(float x, guint32 quarter_turns)
{
  union {
    double real;
    guint64 bits;
  } turns = {x * (2 / G_PI) + 0x1.8p52};
  guint32 quadrant = (guint32)turns.bits + quarter_turns;
  float r = qc_clamp((float)(x - (turns.real - 0x1.8p52) * (G_PI / 2)), -1, 1), r2 = r * r;
  float sine =
      r + r * r2 * (-1 / 6.0f + r2 * (1 / 120.0f + r2 * (-1 / 5040.0f + r2 * (1 / 362880.0f))));
  float cosine = 1 + r2 * (-1 / 2.0f + r2 * (1 / 24.0f + r2 * (-1 / 720.0f + r2 * (1 / 40320.0f))));

  return (QcFloatBits){.bits = (QcFloatBits){qc_select(quadrant & 1, cosine, sine)}.bits ^
                               (quadrant & 2) << 30}
      .real;
}

/* Taylor's series around 0, pi / 4 or pi / 2, whichever is nearest. */
static inline float
qc_atan(float x)
{
  float size = fabsf(x);
  gboolean steep = size > 2.41421356f, middle = size > 0.41421356f;
  float t = qc_select(steep, -1, qc_select(middle, size - 1, size)) /
            qc_select(steep, size, qc_select(middle, size + 1, 1));
  float t2 = t * t, tail = 1 / 9.0f + t2 * (-1 / 11.0f + t2 * (1 / 13.0f + t2 * (-1 / 15.0f)));
  float series = t + t * t2 * (-1 / 3.0f + t2 * (1 / 5.0f + t2 * (-1 / 7.0f + t2 * tail)));

  return copysignf(qc_select(steep, G_PI / 2, qc_select(middle, G_PI / 4, 0)) + series, x);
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
  /* The last step overlaps the one before it. */
  for (; count >= QC_LANES && done < count; done += QC_LANES) {
    const float *next = x + MIN(done, count - QC_LANES);
#pragma GCC unroll 1
    for (int lane = 0; lane < QC_LANES; lane++)
      lanes[lane] = MAX(sign * next[lane], lanes[lane]);
  }
  for (int width = QC_LANES / 2; width > 0; width /= 2)
    for (int lane = 0; lane < width; lane++)
      lanes[lane] = MAX(lanes[lane + width], lanes[lane]);
  best = lanes[0];
  for (; done < count; done++)
    best = MAX(sign * x[done], best);
  return sign * best;
}

/* Sums `term`, an expression of `i`, over `count` values. Float sums only vectorise when the code
 * itself splits them into lanes. */
#define QC_SUM(total, count, term)                                            \
  G_STMT_START                                                                \
  {                                                                           \
    float lanes[QC_LANES] = {0};                                              \
    gint64 first = 0;                                                         \
    for (; first + QC_LANES <= (count); first += QC_LANES) {                  \
      _Pragma("GCC unroll 1") for (int lane = 0; lane < QC_LANES; lane++)     \
      {                                                                       \
        gint64 i = first + lane;                                              \
        lanes[lane] += (term);                                                \
      }                                                                       \
    }                                                                         \
    int filled = 0;                                                           \
    if (first + QC_LANES / 2 <= (count)) {                                    \
      _Pragma("GCC unroll 1") for (int lane = 0; lane < QC_LANES / 2; lane++) \
      {                                                                       \
        gint64 i = first + lane;                                              \
        lanes[lane] += (term);                                                \
      }                                                                       \
      filled = QC_LANES / 2;                                                  \
    }                                                                         \
    for (gint64 i = first + filled; i < (count); i++)                         \
      lanes[i - first] += (term);                                             \
    for (int lane = 0; lane < QC_LANES / 2; lane++)                           \
      lanes[lane] += lanes[lane + QC_LANES / 2];                              \
    (total) = ((lanes[0] + lanes[4]) + (lanes[1] + lanes[5])) +               \
              ((lanes[2] + lanes[6]) + (lanes[3] + lanes[7]));                \
  }                                                                           \
  G_STMT_END
