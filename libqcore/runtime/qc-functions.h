/* The functions that steps are defined with. A GPU's division, square root and exponential are not
 * rounded as a processor's are, so these are made of products and sums, none of them fused. */
#pragma once

#include "runtime/qc-plan.h"

#include <math.h>

#define QC_LOG2_E 1.44269504f

/* Subtracting a float's bits from these gives a first guess for Newton's method. */
#define QC_RECIPROCAL_GUESS 0x7ef311c7u
#define QC_INVERSE_ROOT_GUESS 0x5f375a86u
#define QC_NEWTON_STEPS 3

/* 2^f for f in -0.5..0.5, within 1e-7 and 1e-4. `f` may be a vector. */
#define QC_EXP2_POLYNOMIAL(f)      \
  (1 + (f) * (0.693146978f +       \
              (f) * (0.24022242f + \
                     (f) * (0.0555073376f + (f) * (0.00967151802f + (f)*0.00132647426f)))))
#define QC_COARSE_EXP2_POLYNOMIAL(f) \
  (1 + (f) * (0.693282961f + (f) * (0.242211462f + (f)*0.0550091304f)))

#define QC_LEAST_INTEGER_EXPONENT (-32.f)
#define QC_LEAST_FLOAT_EXPONENT (-64.f)
#define QC_SWISH_EXPONENT 120.f
#define QC_PARTIAL_SUMS 16

typedef union {
  float real;
  guint32 bits;
} QcFloatWord;

/* For x from 2^-120 to 2^121. */
static inline float
qc_reciprocal(float x)
{
  float r = (QcFloatWord){.bits = QC_RECIPROCAL_GUESS - (QcFloatWord){x}.bits}.real;

  for (int i = 0; i < QC_NEWTON_STEPS; i++)
    r = r * (2 - x * r);
  return r;
}

static inline float
qc_inverse_root(float x)
{
  float r = (QcFloatWord){.bits = QC_INVERSE_ROOT_GUESS - ((QcFloatWord){x}.bits >> 1)}.real;

  for (int i = 0; i < QC_NEWTON_STEPS; i++)
    r = r * (1.5f - ((0.5f * x) * r) * r);
  return r;
}

/* x * 2^n, where that is a normal float. NaN stays. */
static inline float
qc_scale_by_power(float x, float n)
{
  return isnan(n) ? n : (QcFloatWord){.bits = (QcFloatWord){x}.bits + ((guint32)(int)n << 23)}.real;
}

/* For t from -120 to 120. */
static inline float
qc_exp2(float t)
{
  float n = rintf(t), f = t - n;

  return qc_scale_by_power(QC_EXP2_POLYNOMIAL(f), n);
}

static inline float
qc_coarse_exp2(float t)
{
  float n = rintf(t), f = t - n;

  return qc_scale_by_power(QC_COARSE_EXP2_POLYNOMIAL(f), n);
}

static inline float
qc_swish(float x, const QcSwishStep *step)
{
  float u = MIN(x * x, step->largest_square), slope = step->terms[step->n_terms - 1];

  for (int i = step->n_terms - 2; i >= 0; i--)
    slope = step->terms[i] + u * slope;
  float t = MAX(MIN(x * slope, QC_SWISH_EXPONENT), -QC_SWISH_EXPONENT);
  return x * qc_reciprocal(1 + qc_exp2(t));
}
