#include "cpu/qc-cpu-task.h"

#include "base/qc-error.h"

#include <stdlib.h>
#include <string.h>

gpointer
qc_cpu_alloc(gsize count, gsize size, GError **error)
{
  gpointer block = NULL;
  gsize bytes;

  if (!g_size_checked_mul(&bytes, count, size) || bytes > G_MAXSSIZE ||
      posix_memalign(&block, QC_ARENA_ALIGNMENT, bytes + QC_CPU_SLACK) != 0) {
    g_set_error(error, QC_ERROR, QC_ERROR_LIMIT, "cannot allocate %.0f MB to run the model",
                (double)count * (double)size / 1e6);
    return NULL;
  }
  return memset(block, 0, bytes + QC_CPU_SLACK);
}

gpointer
qc_cpu_task_alloc(QcCpuTask *self, gsize count, gsize size, GError **error)
{
  gpointer block = qc_cpu_alloc(count, size, error);

  self->blocks = g_slist_prepend(self->blocks, block);
  return block;
}

gboolean
qc_cpu_task_init(QcCpuTask *self, const QcStep *step, const QcCpuKernels *kernels, guint threads,
                 GError **error)
{
  /* The best first. */
  static QcCpuDriver *const drivers[] = {
      qc_cpu_prepare_elementwise,
      qc_cpu_prepare_reference,
  };

  *self = (QcCpuTask){.step = step, .name = "reference"};
  for (guint i = 0; i < G_N_ELEMENTS(drivers) && !self->run; i++)
    if (!drivers[i](self, kernels, threads, error)) {
      if (step->node)
        g_prefix_error(error, "node '%s': ", step->node->name);
      return FALSE;
    }
  return TRUE;
}

void
qc_cpu_task_clear(QcCpuTask *self)
{
  g_clear_slist(&self->blocks, free);
}
