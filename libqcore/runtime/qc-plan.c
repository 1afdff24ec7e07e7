#include "runtime/qc-step.h"

static void
clear_buffer(gpointer data)
{
  g_clear_pointer(&((QcBuffer *)data)->constant, qc_tensor_unref);
}

QcPlan *
qc_plan_new(QcGraph *graph)
{
  QcPlan *plan = g_atomic_rc_box_new0(QcPlan);

  if (graph) {
    plan->graph = qc_graph_ref(graph);
    plan->node_is_integer = g_new0(guint8, graph->nodes->len);
  }
  plan->buffers = g_array_new(FALSE, TRUE, sizeof(QcBuffer));
  plan->steps = g_array_new(FALSE, TRUE, sizeof(QcStep));
  plan->probes = g_array_new(FALSE, TRUE, sizeof(QcProbe));
  plan->groups = g_array_new(FALSE, TRUE, sizeof(QcStepGroup));
  g_array_set_clear_func(plan->buffers, clear_buffer);
  g_array_set_clear_func(plan->steps, (GDestroyNotify)qc_step_clear);
  return plan;
}

QcPlan *
qc_plan_ref(QcPlan *plan)
{
  return g_atomic_rc_box_acquire(plan);
}

static void
clear_plan(gpointer data)
{
  QcPlan *plan = data;

  g_array_unref(plan->buffers);
  g_array_unref(plan->steps);
  g_array_unref(plan->probes);
  g_array_unref(plan->groups);
  g_free(plan->node_is_integer);
  g_clear_pointer(&plan->graph, qc_graph_unref);
}

void
qc_plan_unref(QcPlan *plan)
{
  g_atomic_rc_box_release_full(plan, clear_plan);
}

QcStep *
qc_plan_add_step(QcPlan *plan, QcStepKind kind, guint n_inputs, guint n_outputs)
{
  g_array_set_size(plan->steps, plan->steps->len + 1);

  QcStep *step = &g_array_index(plan->steps, QcStep, plan->steps->len - 1);
  step->kind = kind;
  step->n_inputs = n_inputs;
  step->n_outputs = n_outputs;
  step->inputs = g_new0(QcView, n_inputs);
  step->outputs = g_new0(QcView, n_outputs);
  return step;
}

void
qc_plan_group_steps(QcPlan *plan, guint first_step, guint last_step)
{
  g_return_if_fail(first_step <= last_step && last_step < plan->steps->len);
  g_return_if_fail(plan->groups->len <= first_step);

  for (guint step = plan->groups->len; step <= last_step; step++) {
    QcStepGroup group =
        step < first_step ? (QcStepGroup){step, step} : (QcStepGroup){first_step, last_step};
    g_array_append_val(plan->groups, group);
  }
}

QcStepGroup
qc_plan_find_group(const QcPlan *plan, guint step)
{
  return step < plan->groups->len ? g_array_index(plan->groups, QcStepGroup, step)
                                  : (QcStepGroup){step, step};
}
