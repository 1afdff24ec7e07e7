#include "qc-gpu-host.h"

#include "base/qc-registry.h"

/* A plan that borrows the steps, and has no memory of its own. */
static QcPlan *
excerpt(const QcPlan *whole, guint first_step, guint end_step)
{
  QcPlan *part = qc_plan_new(NULL);

  g_array_set_clear_func(part->steps, NULL);
  g_array_append_vals(part->steps, &g_array_index(whole->steps, QcStep, first_step),
                      end_step - first_step);
  for (guint i = 0; i < whole->buffers->len; i++) {
    QcBuffer buffer = {.kind = QC_BUFFER_INPUT,
                       .size = g_array_index(whole->buffers, QcBuffer, i).size,
                       .port = i};
    g_array_append_val(part->buffers, buffer);
  }
  for (guint i = 0; i < part->steps->len; i++) {
    const QcStep *step = &g_array_index(part->steps, QcStep, i);
    for (const QcView *view = step->outputs; view < step->outputs + step->n_outputs; view++)
      if (view->dtype != QC_DTYPE_UNKNOWN)
        g_array_index(part->buffers, QcBuffer, view->buffer).kind = QC_BUFFER_OUTPUT;
  }
  return part;
}

QcExecutor *
qc_gpu_host_executor_new(const QcPlan *plan, guint first_step, guint end_step, guint threads,
                         GError **error)
{
  g_autoptr(QcBackend) cpu = (QcBackend *)qc_registry_create(QC_TYPE_BACKEND, "cpu", error);
  g_autofree char *device = cpu ? QC_BACKEND_GET_CLASS(cpu)->open(cpu, error) : NULL;
  g_autoptr(QcPlan) part = excerpt(plan, first_step, end_step);

  return device ? QC_BACKEND_GET_CLASS(cpu)->prepare(cpu, part, threads, error) : NULL;
}
