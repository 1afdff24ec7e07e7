#include "runtime/qc-plan.h"

static void
clear_buffer(gpointer data)
{
  g_clear_pointer(&((QcBuffer *)data)->constant, qc_tensor_unref);
}

void
qc_conv_step_clear(QcConvStep *conv)
{
  g_clear_pointer(&conv->weights, qc_tensor_unref);
  g_clear_pointer(&conv->bias, qc_tensor_unref);
  g_clear_pointer(&conv->weight_zero_points, g_free);
  g_clear_pointer(&conv->multipliers, g_free);
  g_clear_pointer(&conv->table, g_free);
}

static void
clear_step(gpointer data)
{
  QcStep *step = data;

  switch (step->kind) {
  case QC_STEP_CONV:
  case QC_STEP_DEPTHWISE:
    qc_conv_step_clear(&step->conv);
    break;
  case QC_STEP_AVERAGE_POOL:
    g_free(step->pool.multipliers);
    break;
  case QC_STEP_RESIZE:
    g_free(step->resize.rows);
    g_free(step->resize.columns);
    break;
  case QC_STEP_TABLE:
    g_free(step->table.tables);
    break;
  default:
    break;
  }
  g_free(step->inputs);
  g_free(step->outputs);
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
  g_array_set_clear_func(plan->buffers, clear_buffer);
  g_array_set_clear_func(plan->steps, clear_step);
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

const char *
qc_step_kind_name(QcStepKind kind)
{
  static const char *const names[] = {
      [QC_STEP_CONV] = "conv",         [QC_STEP_DEPTHWISE] = "depthwise",
      [QC_STEP_MAX_POOL] = "max-pool", [QC_STEP_AVERAGE_POOL] = "average-pool",
      [QC_STEP_RESIZE] = "resize",     [QC_STEP_ADD] = "add",
      [QC_STEP_MUL] = "mul",           [QC_STEP_TABLE] = "table",
      [QC_STEP_QUANTIZE] = "quantize", [QC_STEP_DEQUANTIZE] = "dequantize",
      [QC_STEP_COPY] = "copy",         [QC_STEP_REFERENCE] = "reference",
  };

  return names[kind];
}

gint64
qc_step_count_macs(const QcStep *step)
{
  if (step->kind != QC_STEP_CONV && step->kind != QC_STEP_DEPTHWISE)
    return 0;
  return qc_shape_product(&step->outputs[0].shape, 0, 3) *
         qc_shape_count(qc_tensor_shape(step->conv.weights));
}
