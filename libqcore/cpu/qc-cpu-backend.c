#include "cpu/qc-cpu-backend.h"

#include "cpu/qc-cpu-executor.h"

struct _QcCpuBackend {
  QcBackend parent;
  QcCpuKernels kernels;
};

G_DEFINE_FINAL_TYPE(QcCpuBackend, qc_cpu_backend, QC_TYPE_BACKEND)

static char *
qc_cpu_backend_open(QcBackend *backend, GError **error)
{
  if (!qc_isa_check_environment(error))
    return NULL;
  return g_strdup_printf("cpu (%s)", qc_isa_name(QC_CPU_BACKEND(backend)->kernels.isa));
}

static QcExecutor *
qc_cpu_backend_prepare(QcBackend *backend, QcPlan *plan, guint threads, GError **error)
{
  return qc_cpu_executor_new(plan, &QC_CPU_BACKEND(backend)->kernels, threads, error);
}

static QcExecutor *
qc_cpu_backend_prepare_beside(QcBackend *backend, QcPlan *plan, QcExecutor *sibling, GError **error)
{
  return qc_cpu_executor_new_beside(plan, sibling, error);
}

/* Every other backend falls back on this one. */
static gboolean
qc_cpu_backend_supports_step(QcBackend *backend, const QcStep *step)
{
  return TRUE;
}

static void
qc_cpu_backend_class_init(QcCpuBackendClass *klass)
{
  QC_BACKEND_CLASS(klass)->open = qc_cpu_backend_open;
  QC_BACKEND_CLASS(klass)->prepare = qc_cpu_backend_prepare;
  QC_BACKEND_CLASS(klass)->prepare_beside = qc_cpu_backend_prepare_beside;
  QC_BACKEND_CLASS(klass)->supports_step = qc_cpu_backend_supports_step;
}

static void
qc_cpu_backend_init(QcCpuBackend *self)
{
  qc_cpu_kernels_init(&self->kernels, qc_isa_usable);
  self->kernels.caches = qc_cache_sizes_get();
}
