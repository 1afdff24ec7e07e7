#include "analyze/qc-side.h"

#include <gio/gio.h>

static void
replace_ports(const QcGraph *graph, GPtrArray *ports, const GPtrArray *values)
{
  g_ptr_array_set_size(ports, 0);
  for (guint i = 0; i < values->len; i++)
    g_ptr_array_add(ports, graph->values->pdata[((QcValue *)values->pdata[i])->id]);
}

gboolean
qc_side_init(QcSide *self, const QcGraph *graph, const GPtrArray *inputs, const GPtrArray *results,
             const char *backend, guint threads, GError **error)
{
  g_autoptr(QcGraph) opened = qc_graph_copy(graph);

  replace_ports(opened, opened->inputs, inputs);
  replace_ports(opened, opened->outputs, results);
  self->engine = qc_engine_new(opened, backend, threads, NULL, error);
  return self->engine != NULL;
}

void
qc_side_clear(QcSide *self)
{
  g_clear_pointer(&self->results, g_ptr_array_unref);
  g_clear_pointer(&self->plan, qc_plan_unref);
  g_clear_pointer(&self->engine, qc_engine_free);
}

static gboolean
check_cancelled(int step, gpointer const *bases, gpointer cancellable, GError **error)
{
  return !g_cancellable_set_error_if_cancelled(cancellable, error);
}

gboolean
qc_side_run(QcSide *self, const GPtrArray *inputs, GError **error)
{
  g_autofree QcShape *shapes = g_new(QcShape, inputs->len);
  g_autofree gconstpointer *data = g_new(gconstpointer, inputs->len);

  for (guint i = 0; i < inputs->len; i++) {
    shapes[i] = *qc_tensor_shape(inputs->pdata[i]);
    data[i] = qc_tensor_array(inputs->pdata[i]).data;
  }
  g_autoptr(QcRunner) runner = qc_engine_borrow(self->engine, shapes, error);
  if (!runner)
    return FALSE;
  if (runner->plan != self->plan) {
    g_clear_pointer(&self->results, g_ptr_array_unref);
    g_clear_pointer(&self->plan, qc_plan_unref);
    if (!(self->results = qc_runner_alloc_outputs(runner, 1, error)))
      return FALSE;
    self->plan = qc_plan_ref(runner->plan);
  }
  return qc_runner_run(runner, data, self->results, 0, 1, check_cancelled,
                       g_cancellable_get_current(), error);
}

gboolean
qc_side_is_integer(const QcSide *self, const QcValue *value)
{
  const QcValue *planned = qc_graph_find_value(self->plan->graph, value->name);

  return planned && planned->producer && self->plan->node_is_integer[planned->producer->id];
}
