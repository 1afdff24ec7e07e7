/* Each layer's own effect: the float network is run with only that layer's weights quantized, and
 * again with only its result rounded. The layers ahead of it are the same in all such runs, so the
 * front of the network is run once and cut off as the work moves on. */
#include "analyze/qc-findings.h"
#include "analyze/qc-surgery.h"
#include "analyze/qc-tasks.h"
#include "base/qc-registry.h"
#include "graph/qc-passes.h"
#include "runtime/qc-engine.h"
#include "runtime/qc-lower.h"

#define LAYERS_PER_THREAD 2
/* No cut is made where the kept runs' activations would take more. */
#define MAX_CROSSING_BYTES (128 << 20)

typedef struct {
  QcFindings *findings;
  const GPtrArray *runs;
  GCancellable *cancellable;
  QcBackend *backend;
  QcGraph *rest;      /* what is left of the float graph */
  GPtrArray *inputs;  /* for each run, the tensors that `rest` takes */
  GPtrArray *pending; /* QcLayerError: the layers that come before the next cut */
} Sweep;

static void
clear_sweep(Sweep *self)
{
  g_clear_object(&self->backend);
  g_clear_pointer(&self->rest, qc_graph_unref);
  g_ptr_array_unref(self->inputs);
  g_ptr_array_unref(self->pending);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Sweep, clear_sweep)

static void
clear_runner(QcRunner *runner)
{
  g_clear_pointer(&runner->executor, qc_executor_free);
  g_clear_pointer(&runner->plan, qc_plan_unref);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(QcRunner, clear_runner)

static QcShape *
list_shapes(const GPtrArray *tensors)
{
  QcShape *shapes = g_new(QcShape, tensors->len);

  for (guint i = 0; i < tensors->len; i++)
    shapes[i] = *qc_tensor_shape(tensors->pdata[i]);
  return shapes;
}

/* `graph` takes the same inputs as `rest`. */
static gboolean
prepare(const Sweep *self, QcGraph *graph, QcRunner *runner, GError **error)
{
  g_autofree QcShape *shapes = list_shapes(self->inputs->pdata[0]);

  return qc_graph_tidy(graph, error) && (runner->plan = qc_lower(graph, shapes, NULL, error)) &&
         (runner->executor =
              QC_BACKEND_GET_CLASS(self->backend)->prepare(self->backend, runner->plan, 1, error));
}

static GPtrArray *
execute(const Sweep *self, QcRunner *runner, guint run, GError **error)
{
  const GPtrArray *tensors = self->inputs->pdata[run];
  g_autofree gconstpointer *inputs = g_new(gconstpointer, tensors->len);

  if (g_cancellable_set_error_if_cancelled(self->cancellable, error))
    return NULL;
  for (guint i = 0; i < tensors->len; i++)
    inputs[i] = qc_tensor_array(tensors->pdata[i]).data;
  g_autoptr(GPtrArray) outputs = qc_runner_alloc_outputs(runner, 1, error);
  return outputs && qc_runner_run(runner, inputs, outputs, 0, 1, NULL, NULL, error)
             ? g_steal_pointer(&outputs)
             : NULL;
}

/* The noise at the outputs of `variant`, an edited copy of `rest`. */
static gboolean
measure_noise(const Sweep *self, QcGraph *variant, double *noise, GError **error)
{
  g_autoptr(GArray) errors = qc_output_errors_new(self->findings->reference);
  g_auto(QcRunner) runner = {0};

  if (!prepare(self, variant, &runner, error))
    return FALSE;
  for (guint run = 0; run < self->runs->len; run++) {
    g_autoptr(GPtrArray) outputs = execute(self, &runner, run, error);
    if (!outputs || !qc_output_errors_add(errors, ((QcKeptRun *)self->runs->pdata[run])->expected,
                                          outputs, error))
      return FALSE;
  }
  *noise = qc_output_errors_noise(errors);
  return TRUE;
}

/* A runner that gives only the layer's tensor, from float inputs. */
static gboolean
prepare_layer(const Sweep *self, const QcPair *pair, gboolean quantized, QcRunner *runner,
              GError **error)
{
  g_autoptr(QcGraph) graph = qc_graph_copy(self->rest);
  QcValue *result = qc_graph_find_value(graph, pair->tensor->name);

  if (quantized && pair->twin && !qc_graph_adopt_weights(graph, pair, error))
    return FALSE;
  g_ptr_array_set_size(graph->outputs, 0);
  g_ptr_array_add(graph->outputs,
                  quantized && pair->rounded ? qc_graph_add_rounding(graph, pair, result) : result);
  return prepare(self, graph, runner, error);
}

static gboolean
measure_locally(const Sweep *self, QcLayerError *layer, GError **error)
{
  g_auto(QcRunner) exact = {0};
  g_auto(QcRunner) quantized = {0};

  if (!prepare_layer(self, layer->pair, FALSE, &exact, error) ||
      !prepare_layer(self, layer->pair, TRUE, &quantized, error))
    return FALSE;
  layer->local = (QcSums){0};
  for (guint run = 0; run < self->runs->len; run++) {
    g_autoptr(GPtrArray) ours = execute(self, &exact, run, error);
    g_autoptr(GPtrArray) theirs = ours ? execute(self, &quantized, run, error) : NULL;
    if (!theirs)
      return FALSE;
    QcArray result = qc_tensor_array(ours->pdata[0]);
    qc_sums_add(&layer->local, result.data, qc_tensor_array(theirs->pdata[0]).data,
                qc_shape_count(&result.shape));
  }
  return TRUE;
}

/* Two tasks for each layer. */
static gboolean
measure_part(gpointer data, guint task, guint thread, GError **error)
{
  const Sweep *self = data;
  QcLayerError *layer = self->pending->pdata[task / 2];
  const QcPair *pair = layer->pair;
  g_autoptr(QcGraph) variant = qc_graph_copy(self->rest);

  if (task % 2 == 0)
    return !pair->twin || (qc_graph_adopt_weights(variant, pair, error) &&
                           measure_noise(self, variant, &layer->weights_noise, error));
  if (pair->rounded) {
    qc_graph_adopt_rounding(variant, pair);
    if (!measure_noise(self, variant, &layer->rounding_noise, error))
      return FALSE;
  }
  return measure_locally(self, layer, error);
}

static gboolean
is_cheap_cut(const Sweep *self, guint cut)
{
  g_autoptr(GPtrArray) crossing = qc_graph_list_crossing(self->rest, cut);
  double bytes = 0;

  for (guint i = 0; i < crossing->len; i++) {
    const QcValue *value = crossing->pdata[i];
    bytes += (double)qc_shape_count(&value->shape) * (double)qc_dtype_size(value->dtype);
  }
  return bytes * self->runs->len <= MAX_CROSSING_BYTES;
}

static gboolean
advance(Sweep *self, guint cut, GError **error)
{
  g_autoptr(QcGraph) front = qc_graph_copy_front(self->rest, cut, error);
  g_autoptr(QcGraph) back = front ? qc_graph_copy_back(self->rest, cut, error) : NULL;
  g_auto(QcRunner) runner = {0};

  if (!back || !prepare(self, front, &runner, error))
    return FALSE;
  for (guint run = 0; run < self->runs->len; run++) {
    GPtrArray *crossing = execute(self, &runner, run, error);
    if (!crossing)
      return FALSE;
    g_ptr_array_unref(self->inputs->pdata[run]);
    self->inputs->pdata[run] = crossing;
  }
  qc_graph_unref(self->rest);
  self->rest = g_steal_pointer(&back);
  return TRUE;
}

/* The layer's node in `rest`. Fixing the shapes folds the nodes that depend on nothing else. */
static const QcNode *
find_node(const Sweep *self, const QcPair *pair)
{
  const QcValue *result = pair->node->n_outputs == 1 ? pair->node->outputs[0] : pair->tensor;
  const QcValue *value = qc_graph_find_value(self->rest, result->name);

  return value ? value->producer : NULL;
}

static gboolean
can_have_effect(const Sweep *self, const QcPair *pair)
{
  return !pair->inherited && (!pair->node || find_node(self, pair));
}

static gboolean
measure_all_together(Sweep *self, GError **error)
{
  QcFindings *findings = self->findings;
  g_autoptr(QcGraph) variant = qc_graph_copy(self->rest);
  g_autoptr(GArray) real = qc_output_errors_new(findings->reference);

  findings->n_effect_samples = 0;
  for (guint i = 0; i < self->runs->len; i++) {
    const QcKeptRun *run = self->runs->pdata[i];
    findings->n_effect_samples += run->n_samples;
    if (!qc_output_errors_add(real, run->expected, run->real, error))
      return FALSE;
  }
  findings->real_noise = qc_output_errors_noise(real);

  for (guint i = 0; i < findings->pairing.pairs->len; i++) {
    const QcPair *pair = findings->pairing.pairs->pdata[i];
    if (!can_have_effect(self, pair))
      continue;
    if (pair->twin && !qc_graph_adopt_weights(variant, pair, error))
      return FALSE;
    if (pair->rounded)
      qc_graph_adopt_rounding(variant, pair);
  }
  return measure_noise(self, variant, &findings->simulated_noise, error);
}

static gboolean
measure_pending(Sweep *self, QcCpuPool *pool, GError **error)
{
  gboolean measured = qc_run_tasks(pool, 2 * self->pending->len, measure_part, self, error);

  g_ptr_array_set_size(self->pending, 0);
  return measured;
}

static gboolean
start(Sweep *self, GError **error)
{
  for (guint i = 0; i < self->runs->len; i++)
    g_ptr_array_add(self->inputs, g_ptr_array_ref(((QcKeptRun *)self->runs->pdata[i])->inputs));

  g_autofree QcShape *shapes = list_shapes(self->inputs->pdata[0]);
  self->backend = (QcBackend *)qc_registry_create(QC_TYPE_BACKEND, "cpu", error);
  g_autofree char *device =
      self->backend ? QC_BACKEND_GET_CLASS(self->backend)->open(self->backend, error) : NULL;
  return device && (self->rest = qc_graph_specialize(self->findings->reference, shapes, error));
}

gboolean
qc_findings_measure_effects(QcFindings *self, const GPtrArray *runs, guint threads,
                            GCancellable *cancellable, GError **error)
{
  g_auto(Sweep) sweep = {
      .findings = self,
      .runs = runs,
      .cancellable = cancellable,
      .inputs = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref),
      .pending = g_ptr_array_new(),
  };
  g_autoptr(QcCpuPool) pool = qc_cpu_pool_new(threads, error);

  if (!pool || !start(&sweep, error) || !measure_all_together(&sweep, error))
    return FALSE;
  for (guint i = 0; i < self->layers->len; i++) {
    QcLayerError *layer = self->layers->pdata[i];
    if (!can_have_effect(&sweep, layer->pair))
      continue;
    guint cut = layer->pair->node ? find_node(&sweep, layer->pair)->id : 0;
    if (cut > 0 && sweep.pending->len >= LAYERS_PER_THREAD * threads && is_cheap_cut(&sweep, cut) &&
        !(measure_pending(&sweep, pool, error) && advance(&sweep, cut, error)))
      return FALSE;
    g_ptr_array_add(sweep.pending, layer);
  }
  return measure_pending(&sweep, pool, error);
}
