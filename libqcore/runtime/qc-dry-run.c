#include "runtime/qc-dry-run.h"

/* Floats from -1 to 1, and random bytes; wider integers may be indices, and stay 0. */
static QcTensor *
make_input(QcDType dtype, const QcShape *shape, GError **error)
{
  g_autoptr(GRand) random = g_rand_new_with_seed(1);
  QcTensor *tensor = qc_tensor_alloc(dtype, shape, error);
  gpointer data = tensor ? qc_tensor_array(tensor).data : NULL;

  for (gint64 i = 0, count = data ? qc_shape_count(shape) : 0; i < count; i++) {
    if (dtype == QC_DTYPE_FLOAT32)
      ((float *)data)[i] = (float)g_rand_int(random) * 0x1p-31f - 1;
    else if (dtype == QC_DTYPE_UINT8 || dtype == QC_DTYPE_INT8)
      ((guint8 *)data)[i] = g_rand_int(random);
  }
  return tensor;
}

QcDryRun *
qc_dry_run_new(QcRunner *runner, GError **error)
{
  const GPtrArray *ports = runner->engine->graph->inputs;
  g_autoptr(QcDryRun) self = g_new0(QcDryRun, 1);

  self->runner = runner;
  self->inputs = g_ptr_array_new_with_free_func((GDestroyNotify)qc_tensor_unref);
  self->data = g_new0(gconstpointer, runner->batch_size * ports->len);
  for (guint port = 0; port < ports->len; port++) {
    QcShape shape = {2, {runner->batch_size, qc_shape_count(&runner->shapes[port])}};
    QcTensor *tensor = make_input(((QcValue *)ports->pdata[port])->dtype, &shape, error);
    if (!tensor)
      return NULL;
    g_ptr_array_add(self->inputs, tensor);

    gsize size = g_bytes_get_size(qc_tensor_get_bytes(tensor)) / runner->batch_size;
    for (guint run = 0; run < runner->batch_size; run++)
      self->data[run * ports->len + port] = (guint8 *)qc_tensor_array(tensor).data + run * size;
  }
  self->outputs = qc_runner_alloc_outputs(runner, runner->batch_size, error);
  return self->outputs ? g_steal_pointer(&self) : NULL;
}

void
qc_dry_run_free(QcDryRun *self)
{
  g_clear_pointer(&self->outputs, g_ptr_array_unref);
  g_ptr_array_unref(self->inputs);
  g_free(self->data);
  g_free(self);
}

gboolean
qc_dry_run_execute(QcDryRun *self, QcStepHook hook, gpointer user_data, GError **error)
{
  return qc_runner_run(self->runner, self->data, self->outputs, 0, self->runner->batch_size, hook,
                       user_data, error);
}
