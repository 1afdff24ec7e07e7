#pragma once

#include "cpu/qc-cpu-kernels.h"
#include "runtime/qc-backend.h"

/* `kernels` is only read during the call. */
QcExecutor *qc_cpu_executor_new(QcPlan *plan, const QcCpuKernels *kernels, guint threads,
                                GError **error);
