/* The arithmetic of runtime/qc-plan.h, one element at a time. */
#pragma once

#include "runtime/qc-plan.h"

#include <math.h>

/* NaN gives the minimum. */
static inline guint8
qc_saturate(float x, const QcSaturation *saturation)
{
  float low = saturation->min - saturation->zero_point;
  float high = saturation->max - saturation->zero_point;

  x = x > low ? x : low;
  x = x < high ? x : high;
  return lrintf(x) + saturation->zero_point;
}

/* NaN stays, so that calibration can report it. */
static inline float
qc_clamp(float x, const QcClamp *clamp)
{
  x = x < clamp->min ? clamp->min : x;
  return x > clamp->max ? clamp->max : x;
}

static inline guint8
qc_add_u8(guint8 a, guint8 b, const QcAddStep *add)
{
  return qc_saturate((a * add->a_scale + b * add->b_scale) + add->offset,
                     &(QcSaturation){0, add->min, add->max});
}
