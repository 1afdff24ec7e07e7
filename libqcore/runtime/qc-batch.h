#pragma once

#include "runtime/qc-plan.h"

/* Makes a fresh plan without probes do `count` runs at once. Each output then holds that many, one
 * after the other. Each run has inputs of its own, at port `run * n_inputs + port`, so that callers
 * need not join their samples. It works on the plan, not the graph, so it needs no dynamic batch
 * size and cannot change a result. The arena is to be laid out afterwards. */
gboolean qc_plan_batch(QcPlan *plan, guint count, GError **error);
