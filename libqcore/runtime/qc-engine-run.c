/* From a caller's tensors to new ones: the one way to run a graph. */
#include "runtime/qc-engine.h"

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
qc_engine_run_each(QcEngine *self, const QcFeed *feed, guint batch_size, GCancellable *cancellable,
                   GError **error)
{
  g_autoptr(GPtrArray) runs = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
  /* A hook would make a GPU wait after every step. */
  gboolean stepwise = cancellable && !QC_BACKEND_GET_CLASS(self->backend)->is_gpu;

  while (runs->len < feed->n_runs) {
    if (g_cancellable_set_error_if_cancelled(cancellable, error))
      return NULL;

    guint count = MIN(batch_size, feed->n_runs - runs->len);
    g_autoptr(QcRunner) runner = qc_engine_borrow_batch(self, feed->shapes, count, error);
    g_autoptr(GPtrArray) outputs = runner ? qc_runner_alloc_outputs(runner, count, error) : NULL;
    g_autofree gconstpointer *inputs = qc_feed_get_run(feed, runs->len);
    if (!outputs || !qc_runner_run(runner, inputs, outputs, 0, count,
                                   stepwise ? check_cancellable : NULL, cancellable, error))
      return NULL;
    for (guint run = 0; run < count; run++)
      g_ptr_array_add(runs, slice_outputs(runner, outputs, run));
  }
  return g_steal_pointer(&runs);
}

static QcTensor *
output_of(const GPtrArray *runs, guint run, guint port)
{
  return ((const GPtrArray *)runs->pdata[run])->pdata[port];
}

/* Joins along axis 0. Where a sample was repeated to fill a fixed batch, one row of it is kept. */
static QcTensor *
join_runs(const GPtrArray *runs, guint port, gint64 copies, GError **error)
{
  QcArray first = qc_tensor_array(output_of(runs, 0, port));
  QcShape shape = first.shape.rank > 0 ? first.shape : (QcShape){1, {1}};

  if (runs->len == 1 && (copies == 1 || first.shape.rank == 0))
    return qc_tensor_ref(output_of(runs, 0, port));
  if (shape.dims[0] == copies)
    shape.dims[0] = 1;

  gsize size = qc_shape_count(&shape) * qc_dtype_size(first.dtype);
  shape.dims[0] *= runs->len;
  QcTensor *joined = qc_tensor_alloc(first.dtype, &shape, error);
  for (guint run = 0; joined && size > 0 && run < runs->len; run++)
    memcpy((guint8 *)qc_tensor_array(joined).data + run * size,
           qc_tensor_array(output_of(runs, run, port)).data, size);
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
