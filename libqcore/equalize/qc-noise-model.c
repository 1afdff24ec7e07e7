#include "equalize/qc-noise-model.h"

#include "calibrate/qc-observed.h"
#include "calibrate/qc-tail.h"
#include "graph/qc-builder.h"
#include "qgraph/qc-layer.h"

#include <math.h>

/* A ReLU passes noise where its input is positive, which is about half of the time. */
#define ACTIVE_SHARE 0.5

typedef struct {
  QcNoiseModel *model;
  const QcChannelMap *map;
  const QcGraph *sized;
  QcStatistics *statistics;
  double *means;    /* by value id: the sensitivity of the average channel */
  double *of_class; /* scratch */
} Tracer;

const QcDistribution *
qc_channel_map_find_distribution(const QcChannelMap *map, QcStatistics *statistics,
                                 const QcValue *value)
{
  const QcChannels *channels = &map->of_value[value->id];
  const QcDistribution *distribution = qc_statistics_get_distribution(statistics, value->name);

  return distribution && distribution->n_channels == channels->count &&
                 qc_value_channel_axis(value) == channels->axis
             ? distribution
             : NULL;
}

static double
mean_square(const QcDistribution *distribution)
{
  g_auto(QcTail) magnitudes = {0};

  qc_tail_init(&magnitudes, distribution, QC_TAIL_BOTH);
  return magnitudes.beyond[0].squares / (double)MAX(distribution->count, 1);
}

/* (max - mean)(mean - min) bounds a variance (Bhatia and Davis). The channels of a tensor are taken
 * to be equally far below their bounds, and the histogram says how far. */
static double *
estimate_variances(const QcDistribution *distribution)
{
  double *variances = g_new(double, distribution->n_channels);
  double total = mean_square(distribution) * distribution->n_channels, total_bound = 0;

  for (guint i = 0; i < distribution->n_channels; i++) {
    float min, max;
    double mean;
    qc_distribution_get_channel(distribution, i, &min, &max, &mean);
    variances[i] = MAX((max - mean) * (mean - min), 0);
    total_bound += variances[i];
    total -= mean * mean;
  }

  double share = total_bound > 0 ? CLAMP(total / total_bound, 1e-3, 1) : 0;
  for (guint i = 0; i < distribution->n_channels; i++)
    variances[i] *= share;
  return variances;
}

static double
average(const double *values, gint64 count)
{
  double sum = 0;

  for (gint64 i = 0; i < count; i++)
    sum += values[i];
  return sum / (double)count;
}

/* Adds the same sensitivity to each channel. */
static void
add_evenly(const Tracer *tracer, const QcValue *value, double sensitivity)
{
  for (gint64 i = 0; i < tracer->map->of_value[value->id].count; i++)
    tracer->model->sensitivities[value->id][i] += sensitivity;
  tracer->means[value->id] += sensitivity;
}

static double
mean_sensitivity(const Tracer *tracer, const QcValue *value)
{
  gint64 count = tracer->map->of_value[value->id].count;

  return count > 0 ? average(tracer->model->sensitivities[value->id], count)
                   : tracer->means[value->id];
}

static double
count_elements(const Tracer *tracer, const QcValue *value)
{
  const QcValue *sized = qc_graph_find_value(tracer->sized, value->name);

  return sized ? (double)MAX(qc_shape_count(&sized->shape), 1) : 1;
}

static void
trace_layer(const Tracer *tracer, const QcNode *node)
{
  const QcValue *input = node->inputs[0];
  const QcShape *shape = &node->inputs[1]->shape;
  const float *weight = qc_value_floats(node->inputs[1]);
  const double *outputs = tracer->model->sensitivities[node->outputs[0]->id];
  const QcChannels *channels = &tracer->map->of_value[input->id];
  QcLayer layer;

  qc_layer_describe(node, &layer);
  g_autofree double *inputs = g_new0(double, layer.n_inputs);
  for (gint64 first = 0; outputs && first < shape->dims[0]; first++) {
    gint64 to, from;
    qc_layer_get_channels(&layer, first, 0, &to, &from);
    for (gint64 second = 0; second < shape->dims[1]; second++) {
      float squares = 0;
      for (gint64 tap = 0; tap < layer.taps; tap++, weight++)
        squares += *weight * *weight;
      inputs[from] += outputs[to] * squares;
      to += layer.inputs_first;
      from += !layer.inputs_first;
    }
  }

  if (channels->count != layer.n_inputs || channels->axis != qc_layer_input_axis(node))
    add_evenly(tracer, input, average(inputs, layer.n_inputs));
  else
    for (gint64 i = 0; i < layer.n_inputs; i++)
      tracer->model->sensitivities[input->id][i] += inputs[i];
}

/* An activation scales noise as it scales the signal. */
static void
trace_chain(const Tracer *tracer, const QcChain *chain)
{
  const QcChannels *from = &tracer->map->of_value[chain->source->id];
  const QcChannels *to = &tracer->map->of_value[chain->result->id];
  const double *before = tracer->model->variances[chain->source->id];
  const double *after = tracer->model->variances[chain->result->id];
  double **sensitivities = tracer->model->sensitivities;

  if (from->count == 0 || from->count != to->count || from->axis != to->axis) {
    add_evenly(tracer, chain->source, ACTIVE_SHARE * mean_sensitivity(tracer, chain->result));
    return;
  }
  for (gint64 i = 0; i < from->count; i++) {
    double passed = before && after && before[i] > 0 ? after[i] / before[i] : ACTIVE_SHARE;
    sensitivities[chain->source->id][i] += passed * sensitivities[chain->result->id][i];
  }
}

static double
mean_square_of(const Tracer *tracer, const QcValue *value)
{
  const QcDistribution *distribution =
      qc_statistics_get_distribution(tracer->statistics, value->name);

  return distribution ? mean_square(distribution) : 1;
}

/* How much of the noise in one input of a node that is no layer or chain is in its output. */
static double
passed_share(const Tracer *tracer, const QcNode *node, const QcValue *input, const QcValue *output)
{
  if (node->op->kind == QC_OP_CLAMP)
    return ACTIVE_SHARE;
  if (node->op->kind == QC_OP_AVERAGE_POOL)
    return count_elements(tracer, output) / count_elements(tracer, input);
  if (node->op->kind != QC_OP_MUL)
    return 1;

  const QcValue *factor = qc_node_input(node, node->inputs[0] == input ? 1 : 0);
  return factor ? mean_square_of(tracer, factor) : 1;
}

/* Channels that the map follows through the node keep their own sensitivity. */
static void
trace_port(const Tracer *tracer, const QcNode *node, const QcValue *input, const QcValue *output)
{
  const QcChannelMap *map = tracer->map;
  const QcChannels *from = &map->of_value[input->id], *to = &map->of_value[output->id];
  double share = passed_share(tracer, node, input, output), mean = mean_sensitivity(tracer, output);
  double **sensitivities = tracer->model->sensitivities;

  if (from->count == 0 || to->count == 0) {
    add_evenly(tracer, input, share * mean);
    return;
  }
  if (from->count == to->count) {
    for (gint64 i = 0; i < from->count; i++)
      sensitivities[input->id][i] += share * sensitivities[output->id][i];
    return;
  }
  for (gint64 i = 0; i < from->count; i++)
    tracer->of_class[qc_channel_map_get_class(map, input, i)] = 0;
  for (gint64 i = 0; i < to->count; i++)
    tracer->of_class[qc_channel_map_get_class(map, output, i)] = sensitivities[output->id][i];
  tracer->of_class[QC_PINNED_CLASS] = mean;
  for (gint64 i = 0; i < from->count; i++)
    sensitivities[input->id][i] +=
        share * tracer->of_class[qc_channel_map_get_class(map, input, i)];
}

static void
trace_node(const Tracer *tracer, const QcNode *node)
{
  const QcChain *chain = qc_fusion_get_chain(tracer->map->fusion, node);

  if (chain) {
    if (chain->result->producer == node)
      trace_chain(tracer, chain);
  } else if (qc_node_takes_gains(node)) {
    trace_layer(tracer, node);
  } else {
    for (guint i = 0; i < node->n_inputs; i++)
      for (guint j = 0; j < node->n_outputs; j++)
        if (node->inputs[i] && node->outputs[j] && node->inputs[i]->dtype == QC_DTYPE_FLOAT32)
          trace_port(tracer, node, node->inputs[i], node->outputs[j]);
  }
}

QcNoiseModel *
qc_noise_model_new(const QcChannelMap *map, const QcGraph *sized, QcStatistics *statistics)
{
  const QcGraph *graph = map->graph;
  QcNoiseModel *self = g_new(QcNoiseModel, 1);
  g_autofree double *means = g_new0(double, graph->values->len);
  g_autofree double *of_class = g_new0(double, map->parents->len);
  const Tracer tracer = {.model = self,
                         .map = map,
                         .sized = sized,
                         .statistics = statistics,
                         .means = means,
                         .of_class = of_class};

  *self = (QcNoiseModel){.map = map,
                         .variances = g_new0(double *, graph->values->len),
                         .sensitivities = g_new0(double *, graph->values->len)};
  for (guint i = 0; i < graph->values->len; i++) {
    const QcDistribution *distribution =
        qc_channel_map_find_distribution(map, statistics, graph->values->pdata[i]);
    self->variances[i] = distribution ? estimate_variances(distribution) : NULL;
    self->sensitivities[i] = g_new0(double, map->of_value[i].count);
  }

  /* Each output counts alike, whatever its units. */
  for (guint i = 0; i < graph->outputs->len; i++) {
    double power = mean_square_of(&tracer, graph->outputs->pdata[i]);
    add_evenly(&tracer, graph->outputs->pdata[i], power > 0 ? 1 / power : 1);
  }
  for (guint i = graph->nodes->len; i > 0; i--)
    trace_node(&tracer, graph->nodes->pdata[i - 1]);
  return self;
}

void
qc_noise_model_free(QcNoiseModel *self)
{
  for (guint i = 0; i < self->map->graph->values->len; i++) {
    g_free(self->variances[i]);
    g_free(self->sensitivities[i]);
  }
  g_free(self->variances);
  g_free(self->sensitivities);
  g_free(self);
}

double
qc_noise_model_weights(const QcNoiseModel *self, const QcNode *node, const float *gains, int levels)
{
  const QcShape *shape = &node->inputs[1]->shape;
  const float *weight = qc_value_floats(node->inputs[1]);
  const double *variances = self->variances[node->inputs[0]->id];
  const double *sensitivities = self->sensitivities[node->outputs[0]->id];
  QcLayer layer;
  double noise = 0;

  qc_layer_describe(node, &layer);
  g_autofree float *largest = g_new0(float, layer.n_outputs);
  g_autofree float *divisors = g_new0(float, layer.n_inputs);
  g_autofree double *group_powers = g_new0(double, layer.groups);
  for (gint64 i = 0; i < layer.n_inputs; i++) {
    divisors[i] = 1 / gains[i];
    group_powers[i / (layer.n_inputs / layer.groups)] += variances[i] * gains[i] * gains[i];
  }

  for (gint64 first = 0; first < shape->dims[0]; first++) {
    gint64 to, from;
    qc_layer_get_channels(&layer, first, 0, &to, &from);
    for (gint64 second = 0; second < shape->dims[1]; second++) {
      for (gint64 tap = 0; tap < layer.taps; tap++, weight++)
        largest[to] = MAX(largest[to], fabsf(*weight) * divisors[from]);
      to += layer.inputs_first;
      from += !layer.inputs_first;
    }
  }

  for (gint64 i = 0; i < layer.n_outputs; i++) {
    double scale = (double)largest[i] / levels;
    double power = group_powers[i / (layer.n_outputs / layer.groups)] * (double)layer.taps;
    noise += sensitivities[i] * scale * scale / 12 * power;
  }
  return noise;
}
