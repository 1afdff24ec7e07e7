#include "runtime/qc-activation.h"

#include <math.h>

#define TOLERANCE 0.006
/* 1 in the gate's values and in the channels' gains. */
#define ONE 32768.0
#define LAST_SEGMENT 15
G_STATIC_ASSERT(QC_GATE_SIZE == 2 * (LAST_SEGMENT + 1));

/* A fit is checked from 2^-OCTAVES to 2^OCTAVES, with both signs. */
#define OCTAVES 10
#define CHECKS_PER_OCTAVE 32
#define N_CHECKS (2 * (2 * OCTAVES * CHECKS_PER_OCTAVE + 1))

/* A line through a segment's two Chebyshev nodes has nearly the least possible largest error. This
 * is their distance from its middle. */
#define NODE_DISTANCE (G_SQRT2 / 4)

/* A channel's gain is rounded to an integer. Its span is chosen, among so many, to make that error
 * small. */
#define SPANS_TRIED 128
#define NEGLIGIBLE_GAIN_ERROR 2e-4

/* The |x| beyond which the gate may be taken as constant. 3 puts the ends on HardSwish's corners.
 */
static const float reaches[] = {3, 3.5F, 4, 5, 6, 7, 8, 9, 10, 12, 16};

typedef struct {
  float x[N_CHECKS], y[N_CHECKS]; /* the last two are the furthest, the negative one first */
} Checks;

static int
index_of(int segment)
{
  return segment & (QC_GATE_SIZE - 1);
}

/* NaN gives 0. */
static int
to_fixed_point(double gate)
{
  return (int)lrint(fmin(fmax(gate * ONE, 0), G_MAXINT16));
}

static gboolean
fit_gate(QcActivation *self, const Checks *checks, QcActivationFunc func, gpointer user_data)
{
  float x[QC_GATE_SIZE][2], y[QC_GATE_SIZE][2];

  for (int segment = -LAST_SEGMENT - 1; segment <= LAST_SEGMENT; segment++) {
    x[index_of(segment)][0] = (segment + 0.5 - NODE_DISTANCE) * self->segment_width;
    x[index_of(segment)][1] = (segment + 0.5 + NODE_DISTANCE) * self->segment_width;
  }
  x[index_of(-LAST_SEGMENT - 1)][0] = x[index_of(-LAST_SEGMENT - 1)][1] = checks->x[N_CHECKS - 2];
  x[LAST_SEGMENT][0] = x[LAST_SEGMENT][1] = checks->x[N_CHECKS - 1];
  if (!func(memcpy(y, x, sizeof x), sizeof x / sizeof(float), user_data))
    return FALSE;
  for (int i = 0; i < QC_GATE_SIZE; i++) {
    double left = (double)y[i][0] / x[i][0], right = (double)y[i][1] / x[i][1];
    double middle = (left + right) / 2, rise = fmax(right - left, 0) / (2 * NODE_DISTANCE);
    self->gate.starts[i] = to_fixed_point(middle - rise / 2);
    self->gate.rises[i] = to_fixed_point(middle + rise / 2) - self->gate.starts[i];
  }
  return TRUE;
}

/* Relative to x below 1, since channels with small values get large gains. The gate's last bit is
 * not held against it. NaN counts as infinite. */
static double
find_largest_error(const QcActivation *self, const Checks *checks)
{
  double largest = 0;

  for (int i = 0; i < N_CHECKS; i++) {
    double x = checks->x[i], position = x / self->segment_width;
    int index = index_of(CLAMP((int)floor(position), -LAST_SEGMENT - 1, LAST_SEGMENT));
    double gate = self->gate.starts[index] + self->gate.rises[index] * (position - floor(position));
    double error = (fabs(x * gate / ONE - checks->y[i]) - fabs(x) / ONE) / MIN(fabs(x), 1);
    largest = isnan(error) ? INFINITY : MAX(largest, error);
  }
  return largest;
}

/* How many units of the 16-bit x make 1. */
static double
find_resolution(const QcActivation *self, int span)
{
  return 2 * ONE / (span * (double)self->segment_width);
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

  /* The tolerance follows the function's own scale: its slope far to the right. */
  double best = TOLERANCE * checks.y[N_CHECKS - 1] / checks.x[N_CHECKS - 1];
  gboolean found = FALSE;
  for (gsize i = 0; i < G_N_ELEMENTS(reaches); i++) {
    QcActivation candidate = {.segment_width = reaches[i] / LAST_SEGMENT};
    if (!fit_gate(&candidate, &checks, func, user_data))
      return FALSE;

    double error = find_largest_error(&candidate, &checks);
    if (error < best && candidate.gate.starts[LAST_SEGMENT] > 0) {
      *self = candidate;
      self->max_gain = floor(find_resolution(self, QC_GATE_SIZE)) - 1;
      best = error;
      found = TRUE;
    }
  }
  return found;
}

/* The 16-bit x must span the whole gate, and reach to where the output saturates. Any more would
 * waste its bits. */
static gboolean
fit_channel(const QcActivation *self, double gain, double offset, QcGateChannel *channel)
{
  double left_gate = self->gate.starts[index_of(-LAST_SEGMENT - 1)] / ONE;
  double right_gate = self->gate.starts[LAST_SEGMENT] / ONE;
  double levels = fmax(256, fmax(fabs(offset) + 1, (256 - offset) / right_gate));

  if (left_gate > 0)
    levels = fmax(levels, (offset + 1) / left_gate);

  double gain_per_span = ONE * gain / find_resolution(self, 1), least_error = INFINITY;
  double first = fmax(ceil(levels / gain_per_span), QC_GATE_SIZE);
  if (!(gain > 0 && first <= G_MAXINT16 && isfinite(offset)))
    return FALSE;
  for (int span = (int)first; span < first + SPANS_TRIED && least_error > NEGLIGIBLE_GAIN_ERROR;
       span++) {
    double exact = gain_per_span * span, error = fabs(rint(exact) - exact) / exact;
    if (span > G_MAXINT16 || exact > G_MAXINT16)
      break;
    if (error < least_error) {
      *channel = (QcGateChannel){
          .span = span, .offset = lrint(offset * ONE / rint(exact)), .gain = lrint(exact)};
      least_error = error;
    }
  }
  return isfinite(least_error);
}

gboolean
qc_conv_step_set_activation(QcConvStep *conv, const QcActivation *activation, const float *gains,
                            const float *offsets, int min, int max)
{
  gint64 n_channels = qc_tensor_shape(conv->weights)->dims[0];
  g_autofree QcGateChannel *channels = g_new0(QcGateChannel, n_channels);

  for (gint64 c = 0; c < n_channels; c++)
    if (!isfinite(conv->multipliers[c]) ||
        !fit_channel(activation, gains[c], offsets[c], &channels[c]))
      return FALSE;
  for (gint64 c = 0; c < n_channels; c++)
    conv->multipliers[c] *= find_resolution(activation, channels[c].span);
  conv->gate = g_memdup2(&activation->gate, sizeof activation->gate);
  conv->gate_channels = g_steal_pointer(&channels);
  conv->saturation = (QcSaturation){.min = min, .max = max};
  return TRUE;
}
