#include "cpu/qc-cpu-task.h"

#include "base/qc-error.h"

gboolean
qc_cpu_task_init(QcCpuTask *self, const QcStep *step, const QcCpuContext *context, GError **error)
{
  /* The best first. */
  static QcCpuDriver *const drivers[] = {
      qc_cpu_prepare_direct_depthwise,
      qc_cpu_prepare_depthwise,
      qc_cpu_prepare_winograd,
      qc_cpu_prepare_gemm,
      qc_cpu_prepare_pool,
      qc_cpu_prepare_resize,
      qc_cpu_prepare_elementwise,
      qc_cpu_prepare_rows,
      qc_cpu_prepare_attention,
      qc_cpu_prepare_reference,
      qc_cpu_prepare_transformer_reference,
  };

  *self = (QcCpuTask){.step = step, .name = "reference"};
  for (guint i = 0; i < G_N_ELEMENTS(drivers) && !self->run; i++)
    if (!drivers[i](self, context))
      return qc_fail(error, QC_ERROR_LIMIT,
                     "node '%s': cannot allocate the memory to run the model",
                     step->node ? step->node->name : "");
  if (!self->run && step->kind != QC_STEP_REFERENCE)
    return qc_fail(error, QC_ERROR_UNSUPPORTED, "the CPU has no kernel for a '%s' step",
                   qc_step_kind_name(step->kind));
  return TRUE;
}
