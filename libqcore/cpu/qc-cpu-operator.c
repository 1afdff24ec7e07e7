#include "cpu/qc-cpu-operator.h"

#include "runtime/qc-step.h"

#define PART_ELEMENTS 16384

static void
find_ports(const QcStep *step, gpointer const *bases, QcArray *ports)
{
  for (guint i = 0; i < step->n_inputs + step->n_outputs; i++) {
    const QcView *view = qc_step_view(step, i);
    ports[i] = view->dtype == QC_DTYPE_UNKNOWN
                   ? (QcArray){0}
                   : (QcArray){view->dtype, view->shape, qc_view_data(view, bases)};
  }
}

gboolean
qc_cpu_operator_run(const QcStep *step, gpointer const *bases, QcArray *ports, GError **error)
{
  find_ports(step, bases, ports);
  return step->node->op->run(step->node, ports, ports + step->n_inputs, error);
}

gint64
qc_cpu_operator_count_parts(const QcStep *step)
{
  if (!qc_op_is_pointwise(step->node->op) || step->n_outputs != 1)
    return 1;

  gint64 count = qc_shape_count(&step->outputs[0].shape);
  for (const QcView *input = step->inputs; input < step->inputs + step->n_inputs; input++)
    if (qc_shape_count(&input->shape) != 1 && qc_shape_count(&input->shape) != count)
      return 1;
  return MAX(count / PART_ELEMENTS, 1);
}

/* Every port but a scalar becomes one row. The last part also takes what is left over. */
gboolean
qc_cpu_operator_run_part(const QcStep *step, gpointer const *bases, QcArray *ports, gint64 part)
{
  gint64 first = part * PART_ELEMENTS, left = qc_shape_count(&step->outputs[0].shape) - first;

  find_ports(step, bases, ports);
  for (QcArray *port = ports; port <= ports + step->n_inputs; port++) {
    if (qc_shape_count(&port->shape) == 1)
      continue;
    for (int axis = 0; axis < port->shape.rank; axis++)
      port->shape.dims[axis] = 1;
    port->shape.dims[port->shape.rank - 1] = left < 2 * PART_ELEMENTS ? left : PART_ELEMENTS;
    port->data = (guint8 *)port->data + first * qc_dtype_size(port->dtype);
  }
  return step->node->op->run(step->node, ports, ports + step->n_inputs, NULL);
}
