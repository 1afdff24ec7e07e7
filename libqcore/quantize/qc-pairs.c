#include "quantize/qc-pairs.h"

#include <math.h>

#define LARGEST_SUM 128

/* `first` and `second` are indices of weights. */
typedef void (*PairFunc)(gpointer data, gint64 output, gint64 first, gint64 second);

/* Runtimes lay a filter out tap by tap, with the input channels of a tap side by side. Given an odd
 * number of those, as in a first layer, they differ in where a pair starts, so any neighbours
 * count. Depthwise layers have kernels that never saturate. */
static inline __attribute__((always_inline)) void
for_each_pair(const QcLayer *layer, PairFunc func, gpointer data)
{
  const gint64 inputs = layer->n_inputs / layer->groups, outputs = layer->n_outputs / layer->groups;
  const gint64 taps = layer->taps, channel_stride = layer->inputs_first ? outputs * taps : taps;
  const gint64 rows = layer->inputs_first ? inputs : outputs;
  const gint64 columns = layer->inputs_first ? outputs : inputs;
  const gboolean any_neighbours = inputs % 2 != 0 && taps > 1;

  if (inputs == 1 && layer->groups > 1)
    return;
  for (gint64 group = 0, index = 0; group < layer->groups; group++)
    for (gint64 row = 0; row < rows; row++)
      for (gint64 column = 0; column < columns; column++, index += taps) {
        gint64 output = group * outputs + (layer->inputs_first ? column : row);
        gint64 input = layer->inputs_first ? row : column;
        if (input + 1 < inputs && (input % 2 == 0 || any_neighbours))
          for (gint64 i = index; i < index + taps; i++)
            func(data, output, i, i + channel_stride);
        else if (any_neighbours)
          for (gint64 i = index; i < index + taps - 1; i++)
            func(data, output, i, i + 1 - input * channel_stride);
      }
}

gboolean
qc_port_config_limits_pairs(const QcPortConfig *port)
{
  return port->safe_pairs && port->grid.symmetric && qc_grid_dtype(&port->grid) == QC_DTYPE_INT8 &&
         MAX(port->grid.max, -port->grid.min) > LARGEST_SUM / 2;
}

typedef struct {
  const float *weights;
  float *largest_means; /* by output; a sum could overflow */
} Measure;

static inline void
measure_pair(gpointer data, gint64 output, gint64 first, gint64 second)
{
  const Measure *self = data;
  float mean = fabsf(self->weights[first] / 2 + self->weights[second] / 2);

  if (G_UNLIKELY(mean > self->largest_means[output]))
    self->largest_means[output] = mean;
}

void
qc_pairs_widen_scales(QcPortConfig *port, const QcLayer *layer, const float *weights)
{
  g_autofree float *means = g_new0(float, layer->n_outputs);

  for_each_pair(layer, measure_pair, &(Measure){weights, means});
  for (gint64 output = 0; output < layer->n_outputs; output++) {
    float *scale = &port->scales[output % port->n_scales];
    /* Rounding the two weights adds at most 1 to their sum. */
    float least = means[output] / ((LARGEST_SUM - 1) / 2.F);
    if (least > *scale)
      *scale = port->grid.power_of_two ? 2 * *scale : least;
  }
}

static inline void
trim_pair(gpointer data, gint64 output, gint64 first, gint64 second)
{
  gint8 *weights = data;
  int sum = weights[first] + weights[second];
  int excess = sum - CLAMP(sum, -LARGEST_SUM, LARGEST_SUM);

  weights[first] -= excess / 2;
  weights[second] -= excess - excess / 2;
}

void
qc_pairs_trim(QcPortConfig *port, const QcLayer *layer)
{
  for_each_pair(layer, trim_pair, qc_tensor_array(port->constant).data);
}
