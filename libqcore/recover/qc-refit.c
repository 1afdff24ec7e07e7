/* Fits each layer in turn, and writes into the scheme the fit that does best on held-out samples.
 */
#include "base/qc-error.h"
#include "quantize/qc-given.h"
#include "quantize/qc-pairs.h"
#include "recover/qc-fit.h"
#include "recover/qc-patches.h"
#include "recover/qc-recovery.h"
#include "threads/qc-parallel.h"

/* A layer with far more weights in a row than there are places to fit them to is left alone. */
#define MOST_DEPTH_PER_PLACE 32
#define VALUES_PER_BATCH 32000000

typedef struct {
  QcLayer layer;
  QcTensor **corrected_addend; /* which holds only for the weights as they were first rounded */
  QcPortConfig *weight_port, *bias_port; /* the second is NULL if there is no bias to change */
  gint64 depth, n_places, n_fitted;
  /* Dense, with a row for each output. */
  float *exact, *present, *fitted; /* weights; the last has them for each QcFit */
  float *exact_bias;
  float *shift, *shifts; /* the present bias less the exact one; the same for each QcFit */
  float *inputs, *drift; /* borrowed */
  double *errors;        /* by group, then by QcFit */
  guint threads_per_group;
  GCancellable *cancellable;
} Refit;

static void
refit_clear(Refit *self)
{
  g_free(self->exact);
  g_free(self->present);
  g_free(self->fitted);
  g_free(self->exact_bias);
  g_free(self->shift);
  g_free(self->shifts);
  g_free(self->errors);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Refit, refit_clear)

static gint64
depth_of(const QcLayer *layer)
{
  return layer->n_inputs / layer->groups * layer->taps;
}

static gint64
stored_index(const Refit *self, gint64 output, gint64 input)
{
  return self->layer.inputs_first ? input * self->layer.n_outputs + output
                                  : output * self->depth + input;
}

static gboolean
read_parameters(Refit *self, const QcNode *node)
{
  gint64 n_outputs = self->layer.n_outputs, count = n_outputs * self->depth;
  const float *exact = qc_tensor_array(qc_node_constant(node, 1)).data;
  QcTensor *bias = qc_node_constant(node, 2);

  self->exact = g_try_new(float, count);
  self->present = g_try_new(float, count);
  self->fitted = g_try_new(float, QC_N_FITS *count);
  self->exact_bias = bias ? g_memdup2(qc_tensor_array(bias).data, n_outputs * sizeof(float))
                          : g_new0(float, n_outputs);
  self->shift = g_new0(float, n_outputs);
  self->shifts = g_new0(float, QC_N_FITS *n_outputs);
  self->errors = g_new(double, QC_N_FITS * self->layer.groups);
  if (!self->exact || !self->present || !self->fitted)
    return FALSE;

  for (gint64 output = 0; output < n_outputs; output++) {
    for (gint64 input = 0; input < self->depth; input++) {
      gint64 index = stored_index(self, output, input);
      self->exact[output * self->depth + input] = exact[index];
      self->present[output * self->depth + input] =
          qc_port_config_get_constant(self->weight_port, output, index);
    }
    if (self->bias_port)
      self->shift[output] =
          qc_port_config_get_constant(self->bias_port, output, output) - self->exact_bias[output];
  }
  return TRUE;
}

static gboolean
fit_group(gpointer data, guint group, guint thread, GError **error)
{
  Refit *self = data;
  const QcPortConfig *port = self->weight_port;
  gint64 rows = self->layer.n_outputs / self->layer.groups, first = group * rows,
         depth = self->depth;
  gsize stride = port->n_scales > 1;
  QcFitProblem problem = {
      .exact = qc_matrix_dense(self->exact + first * depth, rows, depth),
      .weights = qc_matrix_dense(self->present + first * depth, rows, depth),
      .shift = self->shift + first,
      .quantization = {.grid = port->grid,
                       .scales = port->scales + first * stride,
                       .zero_points = port->zero_points + first * stride,
                       .stride = stride},
      .inputs =
          qc_matrix_dense(self->inputs + group * depth * self->n_places, depth, self->n_places),
      .drift = qc_matrix_dense(self->drift + group * depth * self->n_places, depth, self->n_places),
      .n_fitted = self->n_fitted,
      .has_bias = self->bias_port != NULL,
      .threads = self->threads_per_group,
      .cancellable = self->cancellable,
  };
  QcFitResult results[QC_N_FITS];

  for (int fit = 0; fit < QC_N_FITS; fit++) {
    gint64 row = fit * self->layer.n_outputs + first;
    results[fit] =
        (QcFitResult){.weights = qc_matrix_dense(self->fitted + row * depth, rows, depth),
                      .shift = self->shifts + row};
  }
  if (!qc_fit_group(&problem, results, error))
    return FALSE;
  for (int fit = 0; fit < QC_N_FITS; fit++)
    self->errors[group * QC_N_FITS + fit] = results[fit].held_out_error;
  return TRUE;
}

static void
write_group(Refit *self, gint64 group)
{
  const double *errors = self->errors + group * QC_N_FITS;
  gint64 rows = self->layer.n_outputs / self->layer.groups;
  QcFit best = QC_FIT_KEEP;

  for (int fit = 1; fit < QC_N_FITS; fit++)
    if (errors[fit] < errors[best])
      best = fit;
  if (best != QC_FIT_KEEP && best != QC_FIT_BIAS)
    g_clear_pointer(self->corrected_addend, qc_tensor_unref);
  for (gint64 output = group * rows; best != QC_FIT_KEEP && output < (group + 1) * rows; output++) {
    gint64 row = best * self->layer.n_outputs + output;
    for (gint64 input = 0; best != QC_FIT_BIAS && input < self->depth; input++)
      qc_port_config_set_constant(self->weight_port, output, stored_index(self, output, input),
                                  self->fitted[row * self->depth + input]);
    if (self->bias_port)
      qc_port_config_set_constant(self->bias_port, output, output,
                                  (double)self->exact_bias[output] + self->shifts[row]);
  }
}

/* `exact_inputs` is overwritten. */
static gboolean
refit_layer(QcScheme *scheme, const QcPatching *patching, float *exact_inputs,
            const QcRecipe *recipe, QcFront *quantized, GError **error)
{
  const QcExperiment *experiment = quantized->experiment;
  const QcNodeScheme *ports = &scheme->nodes[patching->node->id];
  g_auto(Refit) self = {
      .layer = patching->layer,
      .corrected_addend = &scheme->nodes[patching->node->id].corrected_addend,
      .weight_port = ports->inputs[1],
      .bias_port = recipe->bias_correction && ports->n_inputs > 2 && ports->inputs[2]->constant
                       ? ports->inputs[2]
                       : NULL,
      .depth = depth_of(&patching->layer),
      .n_places = patching->per_sample * experiment->all.end,
      .n_fitted = patching->per_sample * experiment->fitted.end,
      .drift = exact_inputs,
      .threads_per_group = MAX(experiment->threads / patching->layer.groups, 1),
      .cancellable = g_cancellable_get_current(),
  };

  if (!read_parameters(&self, patching->node))
    return qc_fail(error, QC_ERROR_LIMIT, "no memory to refit node '%s'", patching->node->name);
  g_autoptr(GPtrArray) inputs = qc_patches_gather(patching, 1, quantized, error);
  if (!inputs)
    return FALSE;
  self.inputs = inputs->pdata[0];
  for (gint64 i = 0; i < self.layer.groups * self.depth * self.n_places; i++)
    self.drift[i] -= self.inputs[i];

  if (!qc_parallel_map(experiment->threads, self.layer.groups, fit_group, &self, self.cancellable,
                       error))
    return FALSE;
  for (gint64 group = 0; group < self.layer.groups; group++)
    write_group(&self, group);
  if (qc_port_config_limits_pairs(self.weight_port) &&
      !qc_recipe_find_given(recipe, self.weight_port))
    qc_pairs_trim(self.weight_port, &self.layer);
  return TRUE;
}

static GArray *
list_layers(const QcScheme *scheme, const QcRecipe *recipe, const QcExperiment *experiment,
            GHashTable *only)
{
  GArray *layers = g_array_new(FALSE, FALSE, sizeof(QcPatching));

  for (guint i = 0; i < scheme->ports->len; i++) {
    const QcPortConfig *port = scheme->ports->pdata[i];
    const QcNode *sized = port->role == QC_PORT_ROLE_WEIGHT && port->constant
                              ? qc_recipe_find_sized(recipe, port->node)
                              : NULL;
    if (!sized || sized->op->kind == QC_OP_CONV_TRANSPOSE || sized->inputs[1]->shape.rank > 4 ||
        !g_str_equal(sized->name, port->node->name))
      continue;
    if (only && !g_hash_table_contains(only, port->node->name))
      continue;
    QcPatching patching = qc_patching_plan(port->node, sized, experiment->all.end);
    if (depth_of(&patching.layer) <=
        MOST_DEPTH_PER_PLACE * patching.per_sample * experiment->fitted.end)
      g_array_append_val(layers, patching);
  }
  return layers;
}

/* The float network advances by as many layers at a time as memory allows. */
static guint
count_batch(const QcPatching *layers, guint most, guint n_samples)
{
  gint64 values = 0;

  for (guint count = 0; count < most; count++) {
    values += layers[count].layer.n_inputs * layers[count].layer.taps * layers[count].per_sample *
              n_samples;
    if (values > VALUES_PER_BATCH)
      return MAX(count, 1);
  }
  return most;
}

static QcGraph *
prepare_quantized(const QcScheme *scheme, const QcExperiment *experiment, GError **error)
{
  g_autoptr(QcGraph) qdq = qc_scheme_emit(scheme, error);

  return qdq ? qc_experiment_prepare(experiment, qdq, error) : NULL;
}

/* A graph shares the scheme's integers, unless the platform stores weights in float. */
static gboolean
update_weights(QcFront *quantized, const QcScheme *scheme, GError **error)
{
  if (!scheme->float_weights)
    return TRUE;

  QcGraph *graph = prepare_quantized(scheme, quantized->experiment, error);
  if (!graph)
    return FALSE;
  qc_graph_unref(quantized->cut->graph);
  quantized->cut->graph = graph;
  return TRUE;
}

gboolean
qc_refit_layers(QcScheme *scheme, const QcRecipe *recipe, const QcExperiment *experiment,
                GHashTable *only, GError **error)
{
  g_autoptr(GArray) layers = list_layers(scheme, recipe, experiment, only);
  g_autoptr(QcGraph) float_graph = qc_experiment_prepare(experiment, scheme->graph, error);
  g_autoptr(QcGraph) qdq = float_graph ? prepare_quantized(scheme, experiment, error) : NULL;
  g_autoptr(QcFront) exact =
      qdq ? qc_front_new(experiment, float_graph, experiment->all, error) : NULL;
  g_autoptr(QcFront) quantized =
      exact ? qc_front_new(experiment, qdq, experiment->all, error) : NULL;

  if (!quantized)
    return FALSE;
  for (guint first = 0, count; first < layers->len; first += count) {
    const QcPatching *batch = &g_array_index(layers, QcPatching, first);
    count = count_batch(batch, layers->len - first, experiment->all.end);
    g_autoptr(GPtrArray) exact_inputs = qc_patches_gather(batch, count, exact, error);
    if (!exact_inputs)
      return FALSE;
    for (guint i = 0; i < count; i++)
      if (!refit_layer(scheme, &batch[i], exact_inputs->pdata[i], recipe, quantized, error) ||
          !update_weights(quantized, scheme, error))
        return FALSE;
  }
  return TRUE;
}
