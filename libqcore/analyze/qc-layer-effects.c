/* What each layer does when it alone is quantized: to its own result, and to the outputs. */
#include "analyze/qc-findings.h"
#include "calibrate/qc-observed.h"

#include <math.h>

/* How often the worst layers that have only an estimate are measured, and all are ranked again. */
#define N_CONFIRMATIONS 2

/* One sample's errors at a layer's result. */
typedef struct {
  QcSums both;
  double weights_hint, activation_hint;
} LocalError;

typedef struct {
  int channel_axis;
  LocalError *errors; /* for each sample */
} LocalPass;

/* Every channel counts alike, since later layers may magnify the weak ones. */
static double
guess_effect(const QcArray *exact, const QcArray *changed, int channel_axis)
{
  g_autoptr(GArray) channels = g_array_new(FALSE, TRUE, sizeof(QcSums));
  QcOutputError error = {.axis = channel_axis, .channels = channels};

  qc_output_error_add(&error, &exact->shape, exact->data, changed->data);
  return qc_output_error_noise(&error);
}

static void
compare_locally(guint sample, GPtrArray *outputs, gpointer data)
{
  const LocalPass *pass = data;
  QcArray both = qc_tensor_array(outputs->pdata[0]);
  QcArray weights_only = qc_tensor_array(outputs->pdata[1]);
  QcArray exact = qc_tensor_array(outputs->pdata[2]);
  LocalError *error = &pass->errors[sample];

  qc_sums_add(&error->both, exact.data, both.data, qc_shape_count(&exact.shape));
  error->weights_hint = guess_effect(&exact, &weights_only, pass->channel_axis);
  error->activation_hint = guess_effect(&weights_only, &both, pass->channel_axis);
}

static gboolean
measure_locally(QcFront *front, QcLayerError *layer, GError **error)
{
  g_autoptr(GPtrArray) wanted = g_ptr_array_new();
  g_autofree LocalError *errors = g_new0(LocalError, front->samples.end);
  LocalPass pass = {.channel_axis = qc_value_channel_axis(layer->pair->tensor), .errors = errors};

  g_ptr_array_add(wanted, (gpointer)layer->pair->tensor);
  g_autoptr(QcSegment) variant = qc_cut_extract(front->cut, wanted);
  if (!qc_segment_apply(variant, (QcEffect *[]){&layer->weights, &layer->activation}, 2, error))
    return FALSE;
  g_ptr_array_add(variant->graph->outputs,
                  qc_graph_find_value(variant->graph, layer->pair->tensor->name));
  if (!qc_front_advance(front, wanted, 0, variant, compare_locally, &pass, error))
    return FALSE;

  layer->local = (QcSums){0};
  layer->weights.hint = layer->activation.hint = 0;
  for (guint sample = 0; sample < front->samples.end; sample++) {
    qc_sums_merge(&layer->local, &errors[sample].both);
    layer->weights.hint += errors[sample].weights_hint;
    layer->activation.hint += errors[sample].activation_hint;
  }
  return TRUE;
}

static gboolean
measure_all_locally(QcFindings *self, const QcExperiment *experiment, GError **error)
{
  g_autoptr(QcFront) front = qc_front_new(experiment, self->reference, experiment->all, error);

  if (!front)
    return FALSE;
  for (guint i = 0; i < self->pairing.pairs->len; i++) {
    const QcPair *pair = self->pairing.pairs->pdata[i];
    front->cut->awaited[pair->tensor->id] = !pair->inherited;
  }
  for (guint i = 0; i < self->layers->len; i++) {
    QcLayerError *layer = self->layers->pdata[i];
    if (!layer->pair->inherited && !measure_locally(front, layer, error))
      return FALSE;
  }
  return TRUE;
}

/* The effects of the first `count` layers; all of them, or only those that are estimated. */
static GPtrArray *
list_effects(const GPtrArray *layers, guint count, gboolean only_estimated)
{
  GPtrArray *effects = g_ptr_array_new();

  for (guint i = 0; i < MIN(count, layers->len); i++) {
    QcLayerError *layer = layers->pdata[i];
    if (layer->weights.quantized_node && (layer->weights.estimated || !only_estimated))
      g_ptr_array_add(effects, &layer->weights);
    if (layer->activation.params && (layer->activation.estimated || !only_estimated))
      g_ptr_array_add(effects, &layer->activation);
  }
  return effects;
}

gboolean
qc_findings_measure_effects(QcFindings *self, const QcExperiment *experiment, GError **error)
{
  g_autoptr(GPtrArray) effects = list_effects(self->layers, self->layers->len, FALSE);
  QcSampleRange all = experiment->all;

  if (!qc_experiment_measure(experiment, self->qdq, all, &self->real_noise, error))
    return FALSE;
  g_autoptr(QcFront) front = qc_front_new(experiment, self->reference, all, error);
  if (!front || !qc_effects_measure_together(front, effects, &self->simulated_noise, error))
    return FALSE;
  g_clear_pointer(&front, qc_front_free);
  if (!measure_all_locally(self, experiment, error))
    return FALSE;
  if (!qc_effects_measure(experiment, self->reference, effects, all, QC_EFFECT_PASSES, error))
    return FALSE;

  qc_findings_rank(self);
  for (int i = 0; i < N_CONFIRMATIONS; i++) {
    g_autoptr(GPtrArray) doubtful = list_effects(self->ranking, self->n_worst, TRUE);
    if (!qc_effects_measure(experiment, self->reference, doubtful, all, INFINITY, error))
      return FALSE;
    qc_findings_rank(self);
  }
  return TRUE;
}
