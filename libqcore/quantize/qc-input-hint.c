/* A BatchNormalization holds the mean and variance of each filter's response. With a rough model of
 * how pixels in photos go together, those give the mean and deviation of the pixels. Filters that
 * pass plain brightness weigh the most, and for them the model hardly matters. */
#include "quantize/qc-input-hint.h"

#include "graph/qc-edit.h"

#include <math.h>

#define CORRELATION_PER_PIXEL 0.96
#define CORRELATION_OF_COLOURS 0.85
#define MAX_CHANNELS 4
#define MAX_TAPS 512
#define MIN_FILTERS 4
#define MAX_MOVES 4
/* Edge filters alone say nothing of the mean: some must respond to brightness. */
#define MIN_RESPONSE 0.25

typedef struct {
  int n_filters, n_taps, height, width;
  const float *weights, *bias, *means, *variances;
} FirstLayer;

/* A float32 constant. The graph is not checked yet, and may still have Constant nodes. */
static const QcTensor *
find_constant(const QcNode *node, guint port)
{
  const QcValue *value = qc_node_input(node, port);
  const QcAttribute *attribute =
      value && qc_node_is(value->producer, "Constant")
          ? qc_node_get_attribute(value->producer, "value", QC_ATTRIBUTE_TENSOR)
          : NULL;
  const QcTensor *tensor = attribute ? attribute->data : qc_node_constant(node, port);

  return tensor && qc_tensor_get_dtype(tensor) == QC_DTYPE_FLOAT32 ? tensor : NULL;
}

static const float *
find_floats(const QcNode *node, guint port, gint64 count)
{
  const QcTensor *tensor = find_constant(node, port);

  return tensor && qc_shape_count(qc_tensor_shape(tensor)) == count ? qc_tensor_array(tensor).data
                                                                    : NULL;
}

static const QcNode *
find_sole_reader(const QcValue *value)
{
  const QcNode *node = value && value->consumers->len == 1 ? value->consumers->pdata[0] : NULL;

  return node && node->inputs[0] == value ? node : NULL;
}

static gboolean
find_first_layer(const QcValue *input, FirstLayer *layer)
{
  const QcNode *conv = find_sole_reader(input);

  for (int i = 0; i < MAX_MOVES && (qc_node_is(conv, "Transpose") || qc_node_is(conv, "Pad") ||
                                    qc_node_is(conv, "Identity"));
       i++)
    conv = find_sole_reader(qc_node_output(conv, 0));
  const QcTensor *weights = qc_node_is(conv, "Conv") ? find_constant(conv, 1) : NULL;
  if (!weights)
    return FALSE;

  const QcNode *norm = find_sole_reader(qc_node_output(conv, 0));
  const QcShape *shape = qc_tensor_shape(weights);
  if (!qc_node_is(norm, "BatchNormalization") || shape->rank != 4 || qc_shape_count(shape) == 0 ||
      shape->dims[0] > MAX_TAPS || shape->dims[1] > MAX_CHANNELS ||
      qc_shape_product(shape, 1, 4) > MAX_TAPS)
    return FALSE;
  *layer = (FirstLayer){shape->dims[0],
                        qc_shape_product(shape, 1, 4),
                        shape->dims[2],
                        shape->dims[3],
                        qc_tensor_array(weights).data,
                        find_floats(conv, 2, shape->dims[0]),
                        find_floats(norm, 3, shape->dims[0]),
                        find_floats(norm, 4, shape->dims[0])};
  return layer->means && layer->variances && (layer->bias || !qc_node_input(conv, 2));
}

static float *
tabulate_correlations(const FirstLayer *layer)
{
  int width = layer->width, plane = layer->height * width;
  float *table = g_new(float, layer->n_taps * layer->n_taps);

  for (int i = 0; i < layer->n_taps; i++) {
    for (int j = 0; j < layer->n_taps; j++) {
      int rows = i % plane / width - j % plane / width, columns = i % width - j % width;
      table[i * layer->n_taps + j] = pow(CORRELATION_PER_PIXEL, hypot(rows, columns)) *
                                     (i / plane == j / plane ? 1 : CORRELATION_OF_COLOURS);
    }
  }
  return table;
}

/* Least squares over the filters, each scaled to length 1. */
static gboolean
fit(const FirstLayer *layer, QcInputHint *hint)
{
  g_autofree float *correlations = tabulate_correlations(layer);
  double variances = 0, gains = 0, products = 0, squared_sums = 0;
  int n_trained = 0;

  for (int filter = 0; filter < layer->n_filters; filter++) {
    const float *w = layer->weights + filter * layer->n_taps;
    double sum = 0, length = 0, gain = 0;
    for (int i = 0; i < layer->n_taps; i++) {
      sum += w[i];
      length += (double)w[i] * w[i];
      for (int j = 0; j < layer->n_taps; j++)
        gain += (double)w[i] * w[j] * correlations[i * layer->n_taps + j];
    }
    /* A dead filter's variance is mostly a remnant of its initial value of 1. */
    if (!(length > 1e-10) || !(layer->variances[filter] > 0) || layer->variances[filter] == 1)
      continue;
    n_trained++;
    variances += layer->variances[filter] / length;
    gains += gain / length;
    products += sum * (layer->means[filter] - (layer->bias ? layer->bias[filter] : 0)) / length;
    squared_sums += sum * sum / length;
  }
  if (n_trained < MIN_FILTERS || !(squared_sums > MIN_RESPONSE * n_trained))
    return FALSE;
  hint->mean = products / squared_sums;
  hint->deviation = sqrt(variances / gains);
  return isfinite(hint->mean) && isfinite(hint->deviation);
}

QcInputHint
qc_graph_find_input_hint(const QcGraph *graph)
{
  for (guint port = 0; port < graph->inputs->len; port++) {
    QcInputHint hint = {.port = port};
    FirstLayer layer;
    if (find_first_layer(graph->inputs->pdata[port], &layer) && fit(&layer, &hint))
      return hint;
  }
  return (QcInputHint){0};
}
