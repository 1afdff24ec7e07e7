#include "experiment/qc-experiment.h"

#include "base/qc-registry.h"
#include "experiment/qc-row-order.h"
#include "graph/qc-edit.h"
#include "threads/qc-parallel.h"

#include <math.h>

#define HELD_OUT_SHARE 0.25
/* A front stays behind, and part of the network runs again, rather than keep more than this. */
#define MAX_FRONT_BYTES (256 << 20)

QcValue *
qc_graph_find_node_input(const QcGraph *graph, const char *node_name, GError **error)
{
  for (guint i = 0; i < graph->nodes->len; i++) {
    const QcNode *node = graph->nodes->pdata[i];
    if (g_str_equal(node->name, node_name))
      return node->inputs[0];
  }
  g_set_error(error, QC_ERROR, QC_ERROR_FAILED, "node '%s' cannot be found again", node_name);
  return NULL;
}

QcFront *
qc_front_new(const QcExperiment *experiment, QcGraph *graph, QcSampleRange samples, GError **error)
{
  QcCut *cut = qc_cut_new(graph, experiment->inputs->pdata[0], error);

  if (!cut)
    return NULL;
  QcFront *self = g_new(QcFront, 1);
  *self = (QcFront){.experiment = experiment, .samples = samples, .cut = cut};
  self->tensors = g_ptr_array_new_with_free_func((GDestroyNotify)g_hash_table_unref);
  for (guint sample = samples.first; sample < samples.end; sample++)
    g_ptr_array_add(self->tensors, qc_graph_name_inputs(graph, experiment->inputs->pdata[sample]));
  return self;
}

void
qc_front_free(QcFront *self)
{
  g_ptr_array_unref(self->tensors);
  qc_cut_free(self->cut);
  g_free(self);
}

/* Segments that run one after the other on each sample of a front. */
typedef struct {
  const QcFront *front;
  QcSegment *segments[2]; /* either may be NULL */
  QcVisitor visit;
  gpointer user_data;
  GCancellable *cancellable;
} Pass;

static gboolean
run_sample(gpointer data, guint index, guint thread, GError **error)
{
  const Pass *pass = data;
  g_autoptr(GPtrArray) all = g_ptr_array_new_with_free_func((GDestroyNotify)qc_tensor_unref);

  for (guint i = 0; i < G_N_ELEMENTS(pass->segments); i++) {
    if (!pass->segments[i])
      continue;
    GHashTable *tensors = pass->front->tensors->pdata[index];
    GPtrArray *outputs = qc_segment_run(pass->segments[i], tensors, pass->cancellable, error);
    if (!outputs)
      return FALSE;
    g_ptr_array_extend_and_steal(all, outputs);
  }
  if (pass->visit)
    pass->visit(pass->front->samples.first + index, all, pass->user_data);
  return TRUE;
}

static gboolean
run_pass(Pass *pass, GError **error)
{
  const QcExperiment *experiment = pass->front->experiment;
  guint n_samples = pass->front->tensors->len, n_nodes = 0;
  g_autoptr(GObject) cpu = qc_registry_create(QC_TYPE_BACKEND, "cpu", error);
  /* Threads that no sample would occupy share the work of one. */
  guint threads_per_sample = MAX(experiment->threads / MAX(n_samples, 1), 1);

  if (!cpu)
    return FALSE;
  for (guint i = 0; i < G_N_ELEMENTS(pass->segments); i++) {
    QcSegment *segment = pass->segments[i];
    if (segment && !qc_segment_open(segment, G_OBJECT_TYPE(cpu), threads_per_sample, error))
      return FALSE;
    n_nodes += segment ? segment->graph->nodes->len : 0;
  }
  pass->cancellable = g_cancellable_get_current();
  if (!qc_parallel_map(experiment->threads, n_samples, run_sample, pass, pass->cancellable, error))
    return FALSE;
  if (experiment->on_progress)
    experiment->on_progress(qc_ratio(n_nodes, pass->front->cut->graph->nodes->len),
                            experiment->user_data);
  return TRUE;
}

gboolean
qc_front_advance(QcFront *self, const GPtrArray *wanted, guint n_nodes, QcSegment *variant,
                 QcVisitor visit, gpointer user_data, GError **error)
{
  gint64 max_bytes = MAX_FRONT_BYTES / MAX(self->tensors->len, 1);
  g_autoptr(QcSegment) segment = qc_cut_advance(self->cut, wanted, n_nodes, max_bytes);
  Pass pass = {
      .front = self,
      .segments = {variant, segment->graph->outputs->len > 0 ? segment : NULL},
      .visit = visit,
      .user_data = user_data,
  };

  return run_pass(&pass, error);
}

typedef struct {
  const QcExperiment *experiment;
  GArray **errors; /* for each sample, so that the sums are taken in one order */
} Comparison;

static void
compare_outputs(guint sample, GPtrArray *outputs, gpointer data)
{
  const Comparison *comparison = data;
  const QcExperiment *experiment = comparison->experiment;

  comparison->errors[sample] = qc_output_errors_new(experiment->graph, experiment->by_channel);
  qc_output_errors_add(comparison->errors[sample], experiment->expected->pdata[sample], outputs,
                       NULL);
}

gboolean
qc_front_measure(QcFront *self, QcSegment *variant, double *noise, GError **error)
{
  const QcExperiment *experiment = self->experiment;
  g_autofree GArray **errors = g_new0(GArray *, self->samples.end);
  g_autoptr(GArray) total = qc_output_errors_new(experiment->graph, experiment->by_channel);
  Comparison comparison = {.experiment = experiment, .errors = errors};
  Pass pass = {
      .front = self, .segments = {variant}, .visit = compare_outputs, .user_data = &comparison};
  gboolean ran = run_pass(&pass, error);

  for (guint sample = self->samples.first; sample < self->samples.end; sample++) {
    g_autoptr(GArray) own = errors[sample];
    if (own)
      qc_output_errors_merge(total, own);
  }
  *noise = qc_output_errors_noise(total);
  return ran;
}

QcGraph *
qc_experiment_prepare(const QcExperiment *self, QcGraph *graph, GError **error)
{
  g_autoptr(QcGraph) single = qc_graph_for_one_sample(graph);
  g_autoptr(QcGraph) prepared = qc_graph_pin_row_order(single);

  for (guint i = 0; i < self->softmaxes->len; i++) {
    const char *softmax = self->softmaxes->pdata[i];
    if (!softmax)
      continue;
    prepared->outputs->pdata[i] = qc_graph_find_node_input(prepared, softmax, error);
    if (!prepared->outputs->pdata[i])
      return NULL;
  }
  return qc_graph_tidy(prepared, error) ? g_steal_pointer(&prepared) : NULL;
}

/* `graph` takes the experiment's inputs as they are. */
static gboolean
visit_prepared(const QcExperiment *self, QcGraph *graph, QcSampleRange samples, QcVisitor visit,
               gpointer user_data, GError **error)
{
  g_autoptr(QcFront) front = qc_front_new(self, graph, samples, error);
  g_autoptr(QcSegment) whole = qc_segment_new(graph);
  Pass pass = {.front = front, .segments = {whole}, .visit = visit, .user_data = user_data};

  return front && run_pass(&pass, error);
}

gboolean
qc_experiment_visit(const QcExperiment *self, QcGraph *graph, QcSampleRange samples,
                    QcVisitor visit, gpointer user_data, GError **error)
{
  g_autoptr(QcGraph) prepared = qc_experiment_prepare(self, graph, error);

  return prepared && visit_prepared(self, prepared, samples, visit, user_data, error);
}

gboolean
qc_experiment_measure(const QcExperiment *self, QcGraph *graph, QcSampleRange samples,
                      double *noise, GError **error)
{
  g_autoptr(QcGraph) prepared = qc_experiment_prepare(self, graph, error);
  g_autoptr(QcFront) front = prepared ? qc_front_new(self, prepared, samples, error) : NULL;

  if (!front)
    return FALSE;
  g_autoptr(QcSegment) whole = qc_segment_new(prepared);
  return qc_front_measure(front, whole, noise, error);
}

static void
append_outputs(guint sample, GPtrArray *outputs, gpointer lists)
{
  for (guint i = 0; i < outputs->len; i++)
    g_ptr_array_add(((GPtrArray *)lists)->pdata[sample], qc_tensor_ref(outputs->pdata[i]));
}

/* The float graph decides for all: where a platform quantizes its output, a Softmax is not last. */
static char *
name_final_softmax(const QcGraph *graph, const QcValue *output)
{
  const QcNode *last = output->producer;

  if (!qc_node_is(last, "Softmax") || qc_graph_is_output(graph, last->inputs[0]))
    return NULL;
  return g_strdup(last->name);
}

gboolean
qc_experiment_start(QcExperiment *self, QcGraph *graph, const QcReservoir *reservoir,
                    GError **error)
{
  guint n_samples = reservoir->samples->len;
  guint n_fitted = n_samples - (guint)ceil(HELD_OUT_SHARE * n_samples);

  self->all = (QcSampleRange){0, n_samples};
  self->fitted = (QcSampleRange){0, n_fitted};
  self->held_out = (QcSampleRange){n_fitted, n_samples};
  self->softmaxes = g_ptr_array_new_with_free_func(g_free);
  gboolean uses_logits = self->uses_logits && !qc_graph_filters_rows(graph);
  for (guint i = 0; uses_logits && i < graph->outputs->len; i++)
    g_ptr_array_add(self->softmaxes, name_final_softmax(graph, graph->outputs->pdata[i]));

  self->inputs = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
  self->expected = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
  for (guint i = 0; i < n_samples; i++) {
    g_ptr_array_add(self->inputs, g_ptr_array_new_with_free_func((GDestroyNotify)qc_tensor_unref));
    g_ptr_array_add(self->expected,
                    g_ptr_array_new_with_free_func((GDestroyNotify)qc_tensor_unref));
    append_outputs(i, g_array_index(reservoir->samples, QcSample, i).tensors, self->inputs);
  }

  g_autoptr(QcGraph) single = qc_graph_for_one_sample(graph);
  g_autoptr(QcGraph) order = qc_graph_find_row_order(single);
  if (order->outputs->len > 0 &&
      !visit_prepared(self, order, self->all, append_outputs, self->inputs, error))
    return FALSE;
  self->graph = qc_experiment_prepare(self, graph, error);
  return self->graph &&
         visit_prepared(self, self->graph, self->all, append_outputs, self->expected, error);
}

void
qc_experiment_clear(QcExperiment *self)
{
  g_clear_pointer(&self->graph, qc_graph_unref);
  g_clear_pointer(&self->inputs, g_ptr_array_unref);
  g_clear_pointer(&self->expected, g_ptr_array_unref);
  g_clear_pointer(&self->softmaxes, g_ptr_array_unref);
}
