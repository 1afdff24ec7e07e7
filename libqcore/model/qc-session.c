#include "model/qc-model-private.h"
#include "model/qc-session-private.h"
#include "threads/qc-processors.h"

/**
 * QcSession:
 *
 * A model made ready to run on one backend. Several threads may call it at once.
 */
G_DEFINE_FINAL_TYPE(QcSession, qc_session, G_TYPE_OBJECT)

static void
qc_session_finalize(GObject *object)
{
  QcSession *self = QC_SESSION(object);

  qc_engine_free(self->engine);
  g_object_unref(self->model);
  G_OBJECT_CLASS(qc_session_parent_class)->finalize(object);
}

static void
qc_session_class_init(QcSessionClass *klass)
{
  G_OBJECT_CLASS(klass)->finalize = qc_session_finalize;
}

static void
qc_session_init(QcSession *self)
{
  self->batch_size = 1;
}

/**
 * qc_session_new:
 * @model: a float or quantized model
 * @backend: (nullable): a registered name, or "auto" or %NULL
 * @threads: how many share each sample's work; 0 for all the processors that the process may
 *   use, which is also the limit
 * @error: return location for an error
 *
 * Returns: (transfer full): a session
 */
QcSession *
qc_session_new(QcModel *model, const char *backend, guint threads, GError **error)
{
  g_return_val_if_fail(QC_IS_MODEL(model), NULL);

  QcEngine *engine = qc_engine_new(model->graph, backend, qc_resolve_threads(threads), NULL, error);
  if (!engine)
    return NULL;

  QcSession *self = g_object_new(QC_TYPE_SESSION, NULL);
  self->model = g_object_ref(model);
  self->engine = engine;
  return self;
}

/**
 * qc_session_get_device:
 * @self: a session
 *
 * Returns: what it runs on, such as "cpu (avx2)"
 */
const char *
qc_session_get_device(QcSession *self)
{
  return self->engine->device;
}

/**
 * qc_session_set_batch_size:
 * @self: a session that is not running
 * @batch_size: from 1, the default, to %QC_MAX_BATCH_SIZE
 *
 * Sets how many samples run at once, where there are as many. It changes no result, and works
 * whatever batch size the model has. A GPU gains from it; the CPU does not.
 */
void
qc_session_set_batch_size(QcSession *self, guint batch_size)
{
  g_return_if_fail(QC_IS_SESSION(self));

  self->batch_size = CLAMP(batch_size, 1, QC_MAX_BATCH_SIZE);
}

/* Keeps one row of each run's batch, where a sample was repeated to fill it. */
static gboolean
drop_copies(GPtrArray *outputs, const QcFeed *feed, GError **error)
{
  for (guint port = 0; port < outputs->len; port++) {
    QcArray all = qc_tensor_array(outputs->pdata[port]);
    if (all.shape.rank == 0 || all.shape.dims[0] != feed->n_runs * feed->copies)
      continue;

    gsize row = qc_shape_product(&all.shape, 1, all.shape.rank) * qc_dtype_size(all.dtype);
    all.shape.dims[0] = feed->n_runs;
    QcTensor *kept = qc_tensor_alloc(all.dtype, &all.shape, error);
    if (!kept)
      return FALSE;
    for (gint64 run = 0; row > 0 && run < feed->n_runs; run++)
      memcpy((guint8 *)qc_tensor_array(kept).data + run * row,
             (guint8 *)all.data + run * feed->copies * row, row);
    qc_tensor_unref(outputs->pdata[port]);
    outputs->pdata[port] = kept;
  }
  return TRUE;
}

GPtrArray *
qc_session_run_feed(QcSession *self, const QcFeed *feed, GError **error)
{
  g_autoptr(GPtrArray) outputs = NULL;

  for (gint64 run = 0; !outputs || run < feed->n_runs; run += self->batch_size) {
    g_autofree gconstpointer *data = qc_feed_get_run(feed, run);
    g_autoptr(QcRunner) runner = qc_engine_borrow_batch(
        self->engine, feed->shapes, MIN(self->batch_size, feed->n_runs - run), error);
    if (runner && !outputs)
      outputs = qc_runner_alloc_outputs(runner, feed->n_runs, error);
    if (!runner || !outputs ||
        !qc_runner_run(runner, data, outputs, run, feed->n_runs, NULL, NULL, error))
      return NULL;
  }
  return feed->copies == 1 || drop_copies(outputs, feed, error) ? g_steal_pointer(&outputs) : NULL;
}

/**
 * qc_session_run:
 * @self: a session
 * @inputs: (array length=n_inputs): a tensor for each input, with any number of samples on axis 0
 * @n_inputs: their number
 * @error: return location for an error
 *
 * Returns: (transfer container) (element-type QcTensor): each output, with the samples joined on
 * axis 0
 */
GPtrArray *
qc_session_run(QcSession *self, QcTensor **inputs, gsize n_inputs, GError **error)
{
  g_return_val_if_fail(QC_IS_SESSION(self), NULL);

  g_autoptr(QcFeed) feed = qc_feed_new(self->engine->graph, inputs, n_inputs, error);
  GPtrArray *outputs = feed ? qc_session_run_feed(self, feed, error) : NULL;
  if (!outputs)
    g_prefix_error(error, "%s: ", self->model->name);
  return outputs;
}
