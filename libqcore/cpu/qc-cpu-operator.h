/* Steps that an operator's own reference runs. `ports` has room for the inputs and outputs. */
#pragma once

#include "runtime/qc-plan.h"

gboolean qc_cpu_operator_run(const QcStep *step, gpointer const *bases, QcArray *ports,
                             GError **error);

/* Into how many parts threads may cut the step: 1, unless it is large and pointwise. */
gint64 qc_cpu_operator_count_parts(const QcStep *step);
gboolean qc_cpu_operator_run_part(const QcStep *step, gpointer const *bases, QcArray *ports,
                                  gint64 part);
