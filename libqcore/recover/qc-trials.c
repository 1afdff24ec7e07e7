#include "recover/qc-trials.h"

#include "base/qc-error.h"
#include "calibrate/qc-recorder.h"
#include "graph/qc-edit.h"
#include "recover/qc-recover.h"
#include "runtime/qc-engine.h"

#include <gio/gio.h>
#include <math.h>

#define HELD_OUT_SHARE 0.25

typedef struct {
  void (*work)(guint index, gpointer user_data);
  gpointer user_data;
  guint count;
  gint next;
  GCancellable *cancellable;
} Loop;

static gpointer
run_loop(gpointer data)
{
  Loop *loop = data;

  for (guint index; (index = g_atomic_int_add(&loop->next, 1)) < loop->count &&
                    !g_cancellable_is_cancelled(loop->cancellable);)
    loop->work(index, loop->user_data);
  return NULL;
}

static void
run_in_parallel(Loop loop)
{
  g_autoptr(GPtrArray) threads = g_ptr_array_new();

  for (guint i = 1; i < MIN(loop.count, g_get_num_processors()); i++) {
    GThread *thread = g_thread_try_new("qc-trial", run_loop, &loop, NULL);
    if (thread)
      g_ptr_array_add(threads, thread);
  }
  run_loop(&loop);
  for (guint i = 0; i < threads->len; i++)
    g_thread_join(threads->pdata[i]);
}

void
qc_parallel_for(guint count, void (*work)(guint index, gpointer user_data), gpointer user_data)
{
  run_in_parallel((Loop){work, user_data, count, 0, NULL});
}

/* Gives up when the calling thread's cancellable is cancelled. `work` keeps its error in `failure`.
 */
static gboolean
for_each_sample(guint count, void (*work)(guint index, gpointer user_data), gpointer user_data,
                GError **failure, GError **error)
{
  GCancellable *cancellable = g_cancellable_get_current();

  run_in_parallel((Loop){work, user_data, count, 0, cancellable});
  if (!*failure)
    return !g_cancellable_set_error_if_cancelled(cancellable, error);
  g_propagate_error(error, *failure);
  return FALSE;
}

typedef struct {
  const QcSample *samples;
  guint first;
  QcEngine *engine;
  QcVisitor visit;
  gpointer user_data;
  GError *error;
} Tour;

static GPtrArray *
run_sample(QcEngine *engine, const GPtrArray *inputs, GError **error)
{
  g_autoptr(QcFeed) feed =
      qc_feed_new(engine->graph, (QcTensor **)inputs->pdata, inputs->len, error);
  g_autoptr(QcRunner) runner = feed ? qc_engine_borrow(engine, feed->shapes, error) : NULL;
  g_autoptr(GPtrArray) outputs =
      runner ? qc_runner_alloc_outputs(runner, feed->n_runs, error) : NULL;

  for (gint64 run = 0; outputs && run < feed->n_runs; run++) {
    g_autofree gconstpointer *data = qc_feed_get_run(feed, run);
    if (!qc_runner_run(runner, data, outputs, run, feed->n_runs, NULL, NULL, error))
      return NULL;
  }
  return g_steal_pointer(&outputs);
}

static void
keep_first_error(GError **kept, GError *error)
{
  if (!g_atomic_pointer_compare_and_exchange(kept, NULL, error))
    g_error_free(error);
}

static void
visit_sample(guint index, gpointer data)
{
  Tour *tour = data;
  GError *error = NULL;
  g_autoptr(GPtrArray) outputs =
      run_sample(tour->engine, tour->samples[tour->first + index].tensors, &error);

  if (outputs)
    tour->visit(tour->first + index, outputs, tour->user_data);
  else
    keep_first_error(&tour->error, error);
}

gboolean
qc_trials_visit(const QcTrials *self, QcGraph *graph, QcPart part, QcVisitor visit,
                gpointer user_data, GError **error)
{
  g_autoptr(QcEngine) engine = qc_engine_new(graph, "cpu", 1, NULL, error);
  Tour tour = {self->samples, part.first, engine, visit, user_data, NULL};

  return engine && for_each_sample(part.end - part.first, visit_sample, &tour, &tour.error, error);
}

QcValue *
qc_trials_find_input(const QcGraph *graph, const char *node_name, GError **error)
{
  for (guint i = 0; i < graph->nodes->len; i++) {
    const QcNode *node = graph->nodes->pdata[i];
    if (g_str_equal(node->name, node_name))
      return node->inputs[0];
  }
  g_set_error(error, QC_ERROR, QC_ERROR_FAILED, "node '%s' cannot be found again", node_name);
  return NULL;
}

gboolean
qc_trials_visit_scores(const QcTrials *self, const QcGraph *source, QcPart part, QcVisitor visit,
                       gpointer user_data, GError **error)
{
  g_autoptr(QcGraph) graph = qc_graph_copy(source);

  for (guint i = 0; i < graph->outputs->len; i++) {
    const char *name = self->softmaxes->pdata[i];
    QcValue *logits = name ? qc_trials_find_input(graph, name, error) : NULL;
    if (name && !logits)
      return FALSE;
    if (logits)
      graph->outputs->pdata[i] = logits;
  }
  return qc_graph_tidy(graph, error) && qc_trials_visit(self, graph, part, visit, user_data, error);
}

typedef struct {
  const QcSample *samples;
  QcRecorder *recorder;
  GError *error;
} Recording;

static void
record_sample(guint index, gpointer data)
{
  Recording *recording = data;
  const GPtrArray *inputs = recording->samples[index].tensors;
  GError *error = NULL;
  g_autoptr(QcFeed) feed = qc_feed_new(qc_recorder_get_graph(recording->recorder),
                                       (QcTensor **)inputs->pdata, inputs->len, &error);

  if (!feed || !qc_recorder_run(recording->recorder, feed, 0, &error))
    keep_first_error(&recording->error, error);
}

QcStatistics *
qc_trials_calibrate(const QcTrials *self, QcGraph *graph, GError **error)
{
  Recording recording = {self->samples, qc_recorder_new(graph, "cpu", QC_NEEDS_USUAL, error), NULL};
  QcStatistics *statistics = NULL;

  if (!recording.recorder)
    return NULL;
  if (for_each_sample(self->n_fitted, record_sample, &recording, &recording.error, error)) {
    statistics = qc_statistics_new(0, NULL);
    qc_recorder_move_to(recording.recorder, statistics);
  }
  qc_recorder_free(recording.recorder);
  return statistics;
}

static void
keep_outputs(guint sample, GPtrArray *outputs, gpointer data)
{
  ((GPtrArray *)data)->pdata[sample] = g_ptr_array_ref(outputs);
}

static void
free_outputs(gpointer outputs)
{
  if (outputs)
    g_ptr_array_unref(outputs);
}

/* The float graph decides for all: where a platform rounds its output, a Softmax is not last. */
static GPtrArray *
name_final_softmaxes(const QcGraph *graph)
{
  GPtrArray *names = g_ptr_array_new_with_free_func(g_free);

  for (guint i = 0; i < graph->outputs->len; i++) {
    const QcNode *last = ((QcValue *)graph->outputs->pdata[i])->producer;
    gboolean hides_logits =
        qc_node_is(last, "Softmax") && !qc_graph_is_output(graph, last->inputs[0]);
    g_ptr_array_add(names, hides_logits ? g_strdup(last->name) : NULL);
  }
  return names;
}

guint
qc_recover_count_fitted(guint n_samples)
{
  return n_samples - (guint)ceil(HELD_OUT_SHARE * n_samples);
}

gboolean
qc_trials_init(QcTrials *self, const QcGraph *graph, const QcReservoir *reservoir, GError **error)
{
  self->samples = (const QcSample *)reservoir->samples->data;
  self->n_samples = reservoir->samples->len;
  self->n_fitted = qc_recover_count_fitted(self->n_samples);
  self->softmaxes = name_final_softmaxes(graph);
  self->expected = g_ptr_array_new_with_free_func(free_outputs);
  g_ptr_array_set_size(self->expected, self->n_samples);
  return qc_trials_visit_scores(self, graph, (QcPart){0, self->n_samples}, keep_outputs,
                                self->expected, error);
}

void
qc_trials_clear(QcTrials *self)
{
  g_clear_pointer(&self->softmaxes, g_ptr_array_unref);
  g_clear_pointer(&self->expected, g_ptr_array_unref);
}

typedef struct {
  double noise, signal;
} Energy;

typedef struct {
  const GPtrArray *expected;
  Energy *energies; /* by sample, then by output, so that the sums have one order */
} Comparison;

static void
compare_outputs(guint sample, GPtrArray *outputs, gpointer data)
{
  const Comparison *comparison = data;
  const GPtrArray *expected = comparison->expected->pdata[sample];

  for (guint port = 0; port < outputs->len; port++) {
    QcArray actual = qc_tensor_array(outputs->pdata[port]),
            exact = qc_tensor_array(expected->pdata[port]);
    gint64 count = exact.dtype == QC_DTYPE_FLOAT32 ? qc_shape_count(&exact.shape) : 0;
    Energy energy = {0, 0};
    for (gint64 i = 0; i < count; i++) {
      double value = ((const float *)exact.data)[i],
             difference = ((const float *)actual.data)[i] - value;
      energy = (Energy){energy.noise + difference * difference, energy.signal + value * value};
    }
    comparison->energies[sample * outputs->len + port] = energy;
  }
}

gboolean
qc_trials_measure(const QcTrials *self, const QcGraph *graph, QcPart part, double *noise,
                  GError **error)
{
  guint n_outputs = graph->outputs->len;
  g_autofree Energy *energies = g_new0(Energy, (gsize)self->n_samples * n_outputs);

  *noise = 0;
  if (!qc_trials_visit_scores(self, graph, part, compare_outputs,
                              &(Comparison){self->expected, energies}, error))
    return FALSE;
  for (guint port = 0; port < n_outputs; port++) {
    Energy total = {0, 0};
    for (guint sample = part.first; sample < part.end; sample++) {
      total.noise += energies[sample * n_outputs + port].noise;
      total.signal += energies[sample * n_outputs + port].signal;
    }
    *noise += total.signal > 0 ? total.noise / total.signal : 0;
  }
  return TRUE;
}
