/* Activation functions that a convolution computes in its epilogue, straight from the sum. */
#pragma once

#include "runtime/qc-plan.h"

/* f(x) is close to x * gate(x / segment_width). */
typedef struct {
  QcGate gate;
  float segment_width;
  float max_gain; /* beyond it, 16 bits of x would be coarser than the output */
} QcActivation;

/* Replaces each of `count` values x by f(x). */
typedef gboolean (*QcActivationFunc)(float *values, gsize count, gpointer user_data);

/* SiLU, GELU and Mish are fitted within 0.006 * min(|x|, 1); HardSwish and LeakyRelu all but
 * exactly. FALSE for a function that is further off, such as Sigmoid, and when `func` fails. */
gboolean qc_activation_fit(QcActivation *self, QcActivationFunc func, gpointer user_data);

/* For a step without a table, whose `multipliers` give real values x. It then computes
 * clamp(rne(f(x) * gains[c] + offsets[c]), min, max), so the offsets hold the zero point.
 * FALSE, with the step unchanged, if a gain is not in 0..max_gain or a range of x is in the
 * thousands. */
gboolean qc_conv_step_set_activation(QcConvStep *conv, const QcActivation *activation,
                                     const float *gains, const float *offsets, int min, int max);
