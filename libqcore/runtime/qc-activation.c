#include "runtime/qc-activation.h"

#define TOLERANCE 0.006

/* A fit is checked at powers of two from 2^-OCTAVES to 2^OCTAVES, with both signs. */
#define OCTAVES 10
#define CHECKS_PER_OCTAVE 32
#define N_CHECKS (2 * (2 * OCTAVES * CHECKS_PER_OCTAVE + 1))

/* A line through a segment's two Chebyshev nodes has nearly the least possible largest error. */
#define NODE_DISTANCE (G_SQRT2 / 4)

/* The |x| beyond which the gate is taken to be constant. The first makes it a jump at 0, as
 * LeakyRelu's is, and 3 puts the ends on HardSwish's corners. */
static const float reaches[] = {0x1p-16F, 1, 1.5F, 2, 2.5F, 3, 3.5F, 4, 5, 6, 7, 8, 9, 10, 12, 16};

typedef struct {
  float x[N_CHECKS], y[N_CHECKS]; /* the last two are the furthest */
} Checks;

static gboolean
fit_gate(QcActivation *self, const Checks *checks, QcActivationFunc func, gpointer user_data)
{
  const int limit = QC_GATE_LIMIT;
  float x[2 * QC_GATE_LIMIT + 1][2], y[2 * QC_GATE_LIMIT + 1][2];

  for (int k = -limit; k <= limit; k++) {
    x[k + limit][0] = (k - NODE_DISTANCE) / self->input_scale;
    x[k + limit][1] = (k + NODE_DISTANCE) / self->input_scale;
  }
  if (!func(memcpy(y, x, sizeof x), sizeof x / sizeof(float), user_data))
    return FALSE;
  for (int k = 1 - limit; k < limit; k++) {
    double left = (double)y[k + limit][0] / x[k + limit][0];
    double right = (double)y[k + limit][1] / x[k + limit][1];
    double slope = (right - left) / (2 * NODE_DISTANCE);
    self->gate.slopes[k & (QC_GATE_SIZE - 1)] = slope;
    self->gate.intercepts[k & (QC_GATE_SIZE - 1)] = (left + right) / 2 - slope * k;
  }
  self->gate.intercepts[QC_GATE_SIZE - limit] = checks->y[N_CHECKS - 2] / checks->x[N_CHECKS - 2];
  self->gate.intercepts[limit] = checks->y[N_CHECKS - 1] / checks->x[N_CHECKS - 1];
  return TRUE;
}

/* Relative to x below 1, since channels with small values get large gains. NaN counts as infinite.
 */
static double
find_largest_error(const QcActivation *self, const Checks *checks)
{
  double largest = 0;

  for (int i = 0; i < N_CHECKS; i++) {
    double x = checks->x[i];
    double fitted = x * qc_gate_evaluate(&self->gate, checks->x[i] * self->input_scale);
    double error = fabs(fitted - checks->y[i]) / MIN(fabs(x), 1);
    largest = isnan(error) ? INFINITY : MAX(largest, error);
  }
  return largest;
}

gboolean
qc_activation_fit(QcActivation *self, QcActivationFunc func, gpointer user_data)
{
  Checks checks;

  for (int i = 0; i < N_CHECKS / 2; i++) {
    float within_octave = 1 + (float)(i % CHECKS_PER_OCTAVE) / CHECKS_PER_OCTAVE;
    checks.x[2 * i + 1] = ldexpf(within_octave, i / CHECKS_PER_OCTAVE - OCTAVES);
    checks.x[2 * i] = -checks.x[2 * i + 1];
  }
  if (!func(memcpy(checks.y, checks.x, sizeof checks.x), N_CHECKS, user_data))
    return FALSE;

  /* The tolerance follows the function's own scale: its steeper slope far from 0. */
  double slope =
      fmaxf(fabsf(checks.y[N_CHECKS - 2]), fabsf(checks.y[N_CHECKS - 1])) / (1 << OCTAVES);
  double best = TOLERANCE * slope;
  gboolean found = FALSE;
  for (gsize i = 0; i < G_N_ELEMENTS(reaches); i++) {
    QcActivation candidate = {.input_scale = (QC_GATE_LIMIT - 0.5F) / reaches[i]};
    if (!fit_gate(&candidate, &checks, func, user_data))
      return FALSE;

    double error = find_largest_error(&candidate, &checks);
    if (error < best) {
      *self = candidate;
      best = error;
      found = TRUE;
    }
  }
  return found;
}

void
qc_conv_step_set_activation(QcConvStep *conv, const QcActivation *activation, const float *gains,
                            const float *offsets, int min, int max)
{
  gint64 channels = qc_tensor_shape(conv->weights)->dims[0];

  conv->gate = g_memdup2(&activation->gate, sizeof activation->gate);
  conv->output_multipliers = g_new(float, channels);
  conv->output_offsets = g_memdup2(offsets, channels * sizeof *offsets);
  conv->saturation = (QcSaturation){.min = min, .max = max};
  for (gint64 c = 0; c < channels; c++) {
    conv->multipliers[c] *= activation->input_scale;
    conv->output_multipliers[c] = gains[c] / activation->input_scale;
  }
}
