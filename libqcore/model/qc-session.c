#include "graph/qc-opaque.h"
#include "model/qc-model-outputs.h"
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
 * @backend: (nullable): a registered name, which for a GPU may end in the device's number, as in
 *   "cuda:1"; or "auto" or %NULL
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

  if (!qc_graph_check_operators(model->graph, error)) {
    g_prefix_error(error, "%s: ", model->name);
    return NULL;
  }

  if (!qc_model_check_operators(model, error))
    return NULL;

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

gboolean
qc_session_is_on_gpu(QcSession *self)
{
  return QC_BACKEND_GET_CLASS(self->engine->backend)->is_gpu;
}

/**
 * qc_session_run:
 * @self: a session
 * @inputs: (array length=n_inputs): a tensor for each input, with any number of samples on axis 0
 * @n_inputs: their number
 * @error: return location for an error
 *
 * It stops early if the thread's current #GCancellable is cancelled.
 *
 * Returns: (transfer container) (element-type QcTensor): each output, with the samples joined on
 * axis 0
 */
GPtrArray *
qc_session_run(QcSession *self, QcTensor **inputs, gsize n_inputs, GError **error)
{
  g_return_val_if_fail(QC_IS_SESSION(self), NULL);

  g_autoptr(QcFeed) feed = qc_feed_new(self->engine->graph, inputs, n_inputs, error);
  GPtrArray *outputs = feed ? qc_engine_run_feed(self->engine, feed, self->batch_size,
                                                 g_cancellable_get_current(), error)
                            : NULL;
  if (!outputs)
    g_prefix_error(error, "%s: ", self->model->name);
  return outputs;
}
