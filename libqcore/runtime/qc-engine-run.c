/* From a caller's tensors to new ones: the one way to run a graph. */
#include "runtime/qc-engine.h"

#include "base/qc-error.h"
#include "graph/qc-interpreter.h"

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

/* The inputs of the first run, then those of the second, and so on. */
static GPtrArray *
list_inputs(const QcFeed *const *feeds, guint n_feeds)
{
  GPtrArray *inputs = g_ptr_array_new();

  for (guint i = 0; i < n_feeds; i++) {
    for (gint64 run = 0; run < feeds[i]->n_runs; run++) {
      g_autofree gconstpointer *data = qc_feed_get_run(feeds[i], run);
      for (guint port = 0; port < feeds[i]->n_inputs; port++)
        g_ptr_array_add(inputs, (gpointer)data[port]);
    }
  }
  return inputs;
}

/* Runs the next `count` runs, and appends their outputs. A runner with room for more repeats some.
 */
static gboolean
run_batch(QcRunner *runner, const GPtrArray *all_inputs, guint count, GPtrArray *runs,
          GCancellable *cancellable, GError **error)
{
  guint n_inputs = runner->engine->graph->inputs->len;
  g_autofree gconstpointer *inputs = g_new(gconstpointer, runner->batch_size * n_inputs);
  g_autoptr(GPtrArray) outputs = qc_runner_alloc_outputs(runner, runner->batch_size, error);
  /* A hook would make a GPU wait after every step. */
  gboolean stepwise = cancellable && !QC_BACKEND_GET_CLASS(runner->engine->backend)->is_gpu;

  for (guint i = 0; i < runner->batch_size * n_inputs; i++)
    inputs[i] = all_inputs->pdata[runs->len * n_inputs + i % (count * n_inputs)];
  if (!outputs || !qc_runner_run(runner, inputs, outputs, 0, runner->batch_size,
                                 stepwise ? check_cancellable : NULL, cancellable, error))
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
  g_autoptr(GPtrArray) inputs = list_inputs(feeds, n_feeds);
  gint64 n_runs = 0;

  for (guint i = 0; i < n_feeds; i++)
    n_runs += feeds[i]->n_runs;
  while (runs->len < n_runs) {
    if (g_cancellable_set_error_if_cancelled(cancellable, error))
      return NULL;

    guint count = MIN(batch_size, n_runs - runs->len), size = count;
    /* A GPU runs the spare places of a batch far sooner than it takes the weights again. */
    if (QC_BACKEND_GET_CLASS(self->backend)->is_gpu)
      size = qc_engine_round_batch_size(self, feeds[0]->shapes, count);

    g_autoptr(QcRunner) runner = borrow_what_fits(self, feeds[0]->shapes, size, error);
    if (!runner ||
        !run_batch(runner, inputs, MIN(count, runner->batch_size), runs, cancellable, error))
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
