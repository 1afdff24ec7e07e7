#pragma once

#include "cpu/qc-cpu-kernels.h"
#include "runtime/qc-backend.h"

/* `kernels` is only read during the call. */
QcExecutor *qc_cpu_executor_new(QcPlan *plan, const QcCpuKernels *kernels, guint threads,
                                GError **error);
/* One for another plan of the sibling's graph, with its kernels and threads. The two share packed
 * weights and working memory. Only one thread at a time may add to such a family. */
QcExecutor *qc_cpu_executor_new_beside(QcPlan *plan, QcExecutor *sibling, GError **error);
