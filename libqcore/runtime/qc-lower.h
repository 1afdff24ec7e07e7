#pragma once

#include "runtime/qc-plan.h"

/* The plan for a graph with inputs of these shapes. `observed`, which may be NULL, maps the names
 * of values to their channel axis (GINT_TO_POINTER; -1 for none). Each of them is kept out of
 * fusion and gets a probe. */
QcPlan *qc_lower(const QcGraph *graph, const QcShape *shapes, GHashTable *observed, GError **error);

/* Gives each arena buffer a place that no other uses while it is live. */
gboolean qc_plan_lay_out_arena(QcPlan *plan, GError **error);

/* For a backend that lacks them: norms, attention and float activations run as their nodes. */
QcPlan *qc_lower_without_transformer_steps(const QcGraph *source, const QcShape *shapes,
                                           GHashTable *observed, GError **error);
