#include "runtime/qc-backend.h"

#include "runtime/qc-step.h"

G_DEFINE_ABSTRACT_TYPE(QcBackend, qc_backend, G_TYPE_OBJECT)

static gboolean
supports_baseline(QcBackend *self, const QcStep *step)
{
  return qc_step_is_baseline(step);
}

static void
qc_backend_class_init(QcBackendClass *klass)
{
  klass->supports_step = supports_baseline;
}

static void
qc_backend_init(QcBackend *self)
{
}

guint8 *
qc_backend_list_host_steps(QcBackend *self, const QcPlan *plan)
{
  QcBackendClass *klass = QC_BACKEND_GET_CLASS(self);
  guint8 *on_host = g_malloc(plan->steps->len + 1);

  for (guint i = 0; i < plan->steps->len; i++)
    on_host[i] =
        !klass->is_gpu || !klass->supports_step(self, &g_array_index(plan->steps, QcStep, i));
  if (klass->find_host_steps)
    klass->find_host_steps(plan, on_host);
  return on_host;
}
