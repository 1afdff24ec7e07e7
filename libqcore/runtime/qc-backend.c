#include "runtime/qc-backend.h"

G_DEFINE_ABSTRACT_TYPE(QcBackend, qc_backend, G_TYPE_OBJECT)

static void
qc_backend_class_init(QcBackendClass *klass)
{
}

static void
qc_backend_init(QcBackend *self)
{
}

guint8 *
qc_backend_list_host_steps(QcBackend *self, const QcPlan *plan)
{
  guint8 *on_host = memset(g_malloc(plan->steps->len + 1), TRUE, plan->steps->len);

  if (QC_BACKEND_GET_CLASS(self)->find_host_steps)
    QC_BACKEND_GET_CLASS(self)->find_host_steps(plan, on_host);
  return on_host;
}
