/* Lowering makes its own copy of some weights, such as those that it transposes. The plans for a
 * graph's many shapes need only one. */
#pragma once

#include "runtime/qc-plan.h"

/* Has `plan` use the sibling's weights wherever its own are equal. Returns roughly how many bytes
 * it still holds alone. */
gsize qc_plan_share_weights(QcPlan *plan, const QcPlan *sibling);
