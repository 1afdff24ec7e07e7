#pragma once

#include "runtime/qc-plan.h"

/* Checks the invariants of qc-plan.h, for a plan whose arena is laid out. A failure is a fault in
 * qcore or a backend, not in the model. */
gboolean qc_plan_verify(const QcPlan *plan, GError **error);
