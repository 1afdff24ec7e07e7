/* From a caller's tensors to new ones: the one way to run a graph. */
#include "runtime/qc-engine.h"

#include "base/qc-error.h"
#include "graph/qc-interpreter.h"
#include "runtime/qc-frame-backend.h"

static GPtrArray *
new_tensor_list(void)
{
  return g_ptr_array_new_with_free_func((GDestroyNotify)qc_tensor_unref);
}

static gboolean
check_cancellable(int step, gpointer const *bases, gpointer cancellable, GError **error)
{
  return !g_cancellable_set_error_if_cancelled(cancellable, error);
}

/* One run's part of a batch's outputs, without a copy. */
static GPtrArray *
slice_outputs(const QcRunner *runner, const GPtrArray *outputs, guint run)
{
  GPtrArray *slices = new_tensor_list();

  for (guint port = 0; port < outputs->len; port++) {
    const QcValue *value = runner->plan->graph->outputs->pdata[port];
    GBytes *all = qc_tensor_get_bytes(outputs->pdata[port]);
    gsize size = g_bytes_get_size(all) / runner->batch_size;
    g_autoptr(GBytes) bytes = g_bytes_new_from_bytes(all, run * size, size);
    g_ptr_array_add(slices,
                    qc_tensor_new(value->dtype, value->shape.dims, value->shape.rank, bytes, NULL));
  }
  return slices;
}

GPtrArray *
qc_runner_finish(const QcRunner *runner, const GPtrArray *outputs, guint run,
                 GCancellable *cancellable, GError **error)
{
  g_autoptr(GPtrArray) front = slice_outputs(runner, outputs, run);

  if (!runner->tail)
    return g_steal_pointer(&front);
  if (cancellable)
    g_cancellable_push_current(cancellable);
  GPtrArray *results = qc_graph_interpret(runner->tail, (QcTensor **)front->pdata, error);
  if (cancellable)
    g_cancellable_pop_current(cancellable);
  return results;
}

/* Halves a batch until it fits, and remembers that, since each attempt packs the weights. */
static QcRunner *
borrow_what_fits(QcEngine *self, const QcShape *shapes, guint batch_size, GError **error)
{
  guint limit = g_atomic_int_get(&self->max_batch_size);

  for (guint count = limit ? MIN(batch_size, limit) : batch_size; count > 1; count /= 2) {
    g_autoptr(GError) cause = NULL;
    QcRunner *runner = qc_engine_borrow_batch(self, shapes, count, &cause);
    if (runner)
      return runner;
    if (!g_error_matches(cause, QC_ERROR, QC_ERROR_LIMIT)) {
      g_propagate_error(error, g_steal_pointer(&cause));
      return NULL;
    }
    g_atomic_int_set(&self->max_batch_size, count / 2);
  }
  return qc_engine_borrow(self, shapes, error);
}

typedef struct {
  const QcFeed *feed;
  gint64 number;
} Run;

static GArray *
list_runs(const QcFeed *const *feeds, guint n_feeds)
{
  GArray *runs = g_array_new(FALSE, FALSE, sizeof(Run));

  for (guint i = 0; i < n_feeds; i++)
    for (gint64 number = 0; number < feeds[i]->n_runs; number++)
      g_array_append_vals(runs, &(Run){feeds[i], number}, 1);
  return runs;
}

/* Only a feed of one tensor can have a pending sample. */
static QcTensor *
only_tensor(const Run *run)
{
  return run->feed->n_inputs == 1 ? run->feed->tensors->pdata[0] : NULL;
}

/* NULL unless all samples are pending, and the device will make them. */
static const QcFrameRecipe **
offer_frames(QcRunner *runner, const Run *batch, guint count)
{
  QcBackend *backend = runner->engine->backend;

  if (!QC_IS_FRAME_BACKEND(backend) || !only_tensor(batch))
    return NULL;

  g_autofree const QcFrameRecipe **recipes = g_new(const QcFrameRecipe *, runner->batch_size);
  for (guint i = 0; i < runner->batch_size; i++) {
    recipes[i] = qc_sample_get_recipe(only_tensor(&batch[i % count]));
    if (!recipes[i])
      return NULL;
  }
  if (!QC_FRAME_BACKEND_GET_IFACE(backend)->prepare_frames(runner->executor, recipes))
    return NULL;
  return g_steal_pointer(&recipes);
}

static gboolean
run_on_frames(QcRunner *runner, const QcFrameRecipe *const *recipes, GPtrArray *outputs,
              GError **error)
{
  g_autofree gpointer *pointers = g_new(gpointer, outputs->len);

  for (guint port = 0; port < outputs->len; port++)
    pointers[port] = qc_tensor_array(outputs->pdata[port]).data;
  return QC_FRAME_BACKEND_GET_IFACE(runner->engine->backend)
      ->run_frames(runner->executor, recipes, pointers, error);
}

static gboolean
run_on_tensors(QcRunner *runner, const Run *batch, guint count, GPtrArray *outputs,
               GCancellable *cancellable, GError **error)
{
  guint n_inputs = runner->engine->graph->inputs->len;
  g_autofree gconstpointer *inputs = g_new(gconstpointer, runner->batch_size * n_inputs);
  /* A hook would make a GPU wait after every step. */
  gboolean stepwise = cancellable && !QC_BACKEND_GET_CLASS(runner->engine->backend)->is_gpu;

  for (guint i = 0; i < runner->batch_size; i++) {
    const Run *run = &batch[i % count];
    g_autofree gconstpointer *data = qc_feed_get_run(run->feed, run->number);
    if (only_tensor(run) && !qc_sample_finish(only_tensor(run), error))
      return FALSE;
    for (guint port = 0; port < n_inputs; port++)
      inputs[i * n_inputs + port] = data[port];
  }
  return qc_runner_run(runner, inputs, outputs, 0, runner->batch_size,
                       stepwise ? check_cancellable : NULL, cancellable, error);
}

/* Appends the outputs of `count` runs to `runs`. A runner with room for more repeats some. */
static gboolean
run_batch(QcRunner *runner, const Run *batch, guint count, GPtrArray *runs,
          GCancellable *cancellable, GError **error)
{
  g_autoptr(GPtrArray) outputs = qc_runner_alloc_outputs(runner, runner->batch_size, error);
  g_autofree const QcFrameRecipe **recipes = offer_frames(runner, batch, count);

  if (!outputs)
    return FALSE;
  if (recipes ? !run_on_frames(runner, recipes, outputs, error)
              : !run_on_tensors(runner, batch, count, outputs, cancellable, error))
    return FALSE;
  for (guint run = 0; run < count; run++) {
    GPtrArray *results = qc_runner_finish(runner, outputs, run, cancellable, error);
    if (!results)
      return FALSE;
    g_ptr_array_add(runs, results);
  }
  return TRUE;
}

GPtrArray *
qc_engine_run_samples(QcEngine *self, const QcFeed *const *feeds, guint n_feeds, guint batch_size,
                      GCancellable *cancellable, GError **error)
{
  g_autoptr(GPtrArray) runs = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
  g_autoptr(GArray) all = list_runs(feeds, n_feeds);

  while (runs->len < all->len) {
    if (g_cancellable_set_error_if_cancelled(cancellable, error))
      return NULL;

    guint count = MIN(batch_size, all->len - runs->len), size = count;
    /* A GPU runs the spare places of a batch far sooner than it takes the weights again. */
    if (QC_BACKEND_GET_CLASS(self->backend)->is_gpu)
      size = qc_engine_round_batch_size(self, feeds[0]->shapes, count);

    g_autoptr(QcRunner) runner = borrow_what_fits(self, feeds[0]->shapes, size, error);
    if (!runner || !run_batch(runner, &g_array_index(all, Run, runs->len),
                              MIN(count, runner->batch_size), runs, cancellable, error))
      return NULL;
  }
  return g_steal_pointer(&runs);
}

GPtrArray *
qc_engine_run_each(QcEngine *self, const QcFeed *feed, guint batch_size, GCancellable *cancellable,
                   GError **error)
{
  return qc_engine_run_samples(self, &feed, 1, batch_size, cancellable, error);
}

static QcTensor *
output_of(const GPtrArray *runs, guint run, guint port)
{
  return ((const GPtrArray *)runs->pdata[run])->pdata[port];
}

/* Where a sample was repeated to fill a fixed batch, one row of it is kept. */
static QcShape
shape_to_join(const QcTensor *tensor, gint64 copies)
{
  QcShape shape = *qc_tensor_shape(tensor);

  if (shape.rank == 0)
    return (QcShape){1, {1}};
  if (shape.dims[0] == copies)
    shape.dims[0] = 1;
  return shape;
}

/* Joins along axis 0, on which runs may differ in size. */
static QcTensor *
join_runs(const GPtrArray *runs, guint port, gint64 copies, GError **error)
{
  QcArray first = qc_tensor_array(output_of(runs, 0, port));
  QcShape whole = shape_to_join(output_of(runs, 0, port), copies);

  if (runs->len == 1 && (copies == 1 || first.shape.rank == 0))
    return qc_tensor_ref(output_of(runs, 0, port));
  for (guint run = 1; run < runs->len; run++) {
    QcShape part = shape_to_join(output_of(runs, run, port), copies);
    whole.dims[0] += part.dims[0];
    part.dims[0] = whole.dims[0];
    if (!qc_shape_equal(&part, &whole)) {
      g_set_error(error, QC_ERROR, QC_ERROR_MISMATCH,
                  "output %u differs in shape from sample to sample; run one at a time", port);
      return NULL;
    }
  }

  QcTensor *joined = qc_tensor_alloc(first.dtype, &whole, error);
  gsize done = 0;
  for (guint run = 0; joined && run < runs->len; run++) {
    QcShape part = shape_to_join(output_of(runs, run, port), copies);
    gsize size = qc_shape_count(&part) * qc_dtype_size(first.dtype);
    if (size > 0)
      memcpy((guint8 *)qc_tensor_array(joined).data + done,
             qc_tensor_array(output_of(runs, run, port)).data, size);
    done += size;
  }
  return joined;
}

GPtrArray *
qc_engine_run_feed(QcEngine *self, const QcFeed *feed, guint batch_size, GCancellable *cancellable,
                   GError **error)
{
  g_autoptr(GPtrArray) runs = qc_engine_run_each(self, feed, batch_size, cancellable, error);
  g_autoptr(GPtrArray) outputs = new_tensor_list();

  if (!runs)
    return NULL;
  for (guint port = 0; port < self->graph->outputs->len; port++) {
    QcTensor *joined = join_runs(runs, port, feed->copies, error);
    if (!joined)
      return NULL;
    g_ptr_array_add(outputs, joined);
  }
  return g_steal_pointer(&outputs);
}

GPtrArray *
qc_engine_run(QcEngine *self, QcTensor *const *inputs, gsize n_inputs, GCancellable *cancellable,
              GError **error)
{
  g_autoptr(QcFeed) feed = qc_feed_new(self->graph, inputs, n_inputs, error);

  return feed ? qc_engine_run_feed(self, feed, 1, cancellable, error) : NULL;
}
