#pragma once

#include "runtime/qc-backend.h"

/* A CPU executor for some of a plan's steps. Its inputs and its outputs are both the address of
 * each of the plan's buffers. `plan` must outlive it. No step may be an int8 one over images: the
 * CPU gives those a padded copy of their input, which would lose what earlier steps wrote there. */
QcExecutor *qc_gpu_host_executor_new(const QcPlan *plan, guint first_step, guint end_step,
                                     guint threads, GError **error);
