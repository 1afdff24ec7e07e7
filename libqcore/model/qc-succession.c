/* One model taking over from another in a running stream. */
#include "base/qc-error.h"
#include "model/qc-model-private.h"
#include "model/qc-session-private.h"

static QcShape
shape_of(const QcTensorInfo *port)
{
  gsize rank;
  const gint64 *dims = qc_tensor_info_get_dims(port, &rank);
  QcShape shape = {.rank = rank};

  for (gsize axis = 0; axis < rank; axis++)
    shape.dims[axis] = dims[axis];
  return shape;
}

static gboolean
ports_agree(const QcTensorInfo *first, const QcTensorInfo *second)
{
  QcShape a = shape_of(first), b = shape_of(second);
  gboolean agree = qc_tensor_info_get_dtype(first) == qc_tensor_info_get_dtype(second) &&
                   (a.rank == b.rank || a.rank == 0 || b.rank == 0);

  for (int axis = 0; agree && axis < MIN(a.rank, b.rank); axis++)
    agree = a.dims[axis] == b.dims[axis] || a.dims[axis] < 0 || b.dims[axis] < 0;
  return agree;
}

static gboolean
check_ports(const char *kind, const GPtrArray *ports, const GPtrArray *previous, GError **error)
{
  if (ports->len != previous->len)
    return qc_fail(error, QC_ERROR_MISMATCH, "it has %u %ss, not %u", ports->len, kind,
                   previous->len);
  for (guint i = 0; i < ports->len; i++) {
    const QcTensorInfo *port = ports->pdata[i], *before = previous->pdata[i];
    if (ports_agree(port, before))
      continue;

    QcShape shapes[] = {shape_of(port), shape_of(before)};
    g_autofree char *got = qc_shape_to_string(&shapes[0]), *wanted = qc_shape_to_string(&shapes[1]);
    return qc_fail(error, QC_ERROR_MISMATCH, "its %s '%s' is %s %s, not %s %s", kind,
                   qc_tensor_info_get_name(port), qc_dtype_name(qc_tensor_info_get_dtype(port)),
                   got, qc_dtype_name(qc_tensor_info_get_dtype(before)), wanted);
  }
  return TRUE;
}

/**
 * qc_model_check_replaces:
 * @self: a model
 * @previous: the model that it would replace
 * @error: return location for an error, which names the difference
 *
 * Returns: whether their inputs and outputs have the same types and shapes
 */
gboolean
qc_model_check_replaces(QcModel *self, QcModel *previous, GError **error)
{
  g_return_val_if_fail(QC_IS_MODEL(self) && QC_IS_MODEL(previous), FALSE);

  if (check_ports("input", self->inputs, previous->inputs, error) &&
      check_ports("output", self->outputs, previous->outputs, error))
    return TRUE;
  g_prefix_error(error, "%s: cannot replace %s: ", self->name, previous->name);
  return FALSE;
}

static QcShape *
copy_latest_shapes(QcEngine *engine, guint *batch_size)
{
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&engine->lock);
  const QcRunner *latest = g_queue_peek_head(&engine->runners);

  if (!latest)
    return NULL;
  *batch_size = latest->batch_size;
  return g_memdup2(latest->shapes, engine->graph->inputs->len * sizeof(QcShape));
}

/**
 * qc_session_follow:
 * @self: a session
 * @previous: one whose model it replaces, and which may be running
 * @error: return location for an error
 *
 * Makes the plan for the inputs that @previous ran last, so that the first run is not slower.
 *
 * Returns: whether the model can replace the other, and run those inputs
 */
gboolean
qc_session_follow(QcSession *self, QcSession *previous, GError **error)
{
  g_return_val_if_fail(QC_IS_SESSION(self) && QC_IS_SESSION(previous), FALSE);

  guint batch_size = 1;
  g_autofree QcShape *shapes = copy_latest_shapes(previous->engine, &batch_size);
  if (!qc_model_check_replaces(self->model, previous->model, error))
    return FALSE;
  if (!shapes)
    return TRUE;

  g_autoptr(QcRunner) runner = qc_engine_borrow_batch(self->engine, shapes, batch_size, error);
  if (!runner)
    g_prefix_error(error, "%s: ", self->model->name);
  return runner != NULL;
}
