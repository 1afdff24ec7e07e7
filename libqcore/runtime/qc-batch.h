#pragma once

#include "runtime/qc-plan.h"

/* Makes a fresh plan without probes do `count` runs at once: each input and output then holds that
 * many, one after the other. It works on the plan, not the graph, so it needs no dynamic batch size
 * and cannot change a result. The arena is to be laid out afterwards. */
gboolean qc_plan_batch(QcPlan *plan, guint count, GError **error);
