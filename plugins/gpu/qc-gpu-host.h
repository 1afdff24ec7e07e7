#pragma once

#include "runtime/qc-backend.h"

/* A CPU executor for some of a plan's steps. Its inputs and its outputs are both the address of
 * each of the plan's buffers. `plan` must outlive it. A step over images must be alone: the CPU may
 * give it a padded copy of a buffer, and copying that back would undo what later steps wrote. */
QcExecutor *qc_gpu_host_executor_new(const QcPlan *plan, guint first_step, guint end_step,
                                     guint threads, GError **error);
