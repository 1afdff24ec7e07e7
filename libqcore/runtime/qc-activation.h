/* Activation functions that a convolution computes in its epilogue, straight from the sum. */
#pragma once

#include "runtime/qc-plan.h"

#include <math.h>

/* f(x) is close to x * gate(x * input_scale). */
typedef struct {
  float input_scale;
  QcGate gate;
} QcActivation;

static inline float
qc_gate_evaluate(const QcGate *gate, float u)
{
  float v = CLAMP(u, -QC_GATE_LIMIT, QC_GATE_LIMIT);
  int i = (int)lrintf(v) & (QC_GATE_SIZE - 1);

  return gate->slopes[i] * v + gate->intercepts[i];
}

/* Replaces each of `count` values x by f(x). */
typedef gboolean (*QcActivationFunc)(float *values, gsize count, gpointer user_data);

/* SiLU, GELU and Mish are fitted within 0.006 * min(|x|, 1); HardSwish and LeakyRelu all but
 * exactly. FALSE for a function that is further off, such as Sigmoid, and when `func` fails. */
gboolean qc_activation_fit(QcActivation *self, QcActivationFunc func, gpointer user_data);

/* For a step without a table, whose `multipliers` give real values x. It then computes
 * clamp(rne(f(x) * gains[c] + offsets[c]), min, max), so the offsets hold the zero point. */
void qc_conv_step_set_activation(QcConvStep *conv, const QcActivation *activation,
                                 const float *gains, const float *offsets, int min, int max);
