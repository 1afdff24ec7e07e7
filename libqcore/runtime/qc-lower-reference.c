/* Nodes with no fused step, run by their operator's plain reference. */
#include "runtime/qc-lowering.h"

/* A pointwise node runs in the order that its data already has; any other in plain order. */
static QcOrder
choose_order(QcLowering *self, const QcNode *node)
{
  for (guint port = 0; qc_op_is_pointwise(node->op) && port < node->n_inputs; port++) {
    const QcValue *input = node->inputs[port];
    if (input && !input->constant && qc_shape_equal(&input->shape, &node->outputs[0]->shape)) {
      QcView view = qc_lowering_operand(self, input).view;
      return qc_order_of(&view);
    }
  }
  return qc_order_plain();
}

static QcView
in_memory_order(const QcView *view, QcOrder order)
{
  QcView permuted = qc_view_permute(view, order.axes);
  QcView dense = qc_view_dense(view->buffer, view->dtype, &permuted.shape, qc_order_plain());

  dense.offset = view->offset;
  return dense;
}

static QcView
prepare_input(QcLowering *self, const QcValue *value, gboolean quantized, QcOrder order)
{
  QcView view =
      quantized ? qc_lowering_operand(self, value).view : qc_lowering_real(self, value).view;

  if (qc_shape_count(&view.shape) == 1)
    order = qc_order_plain();
  else if (qc_op_is_pointwise(self->node->op))
    view = qc_view_with_rank(&view, self->node->outputs[0]->shape.rank);

  if (value->dtype == QC_DTYPE_INT8) {
    QcView shifted = view;
    view = qc_lowering_allocate(self, QC_DTYPE_INT8, &shifted.shape, order);
    qc_lowering_shift(self, &shifted, &view);
  }
  view = qc_lowering_make_dense(self, &view, order);
  return in_memory_order(&view, order);
}

static void
bind_output(QcLowering *self, QcValue *value, QcOperand operand, QcOrder order)
{
  if (value->dtype == QC_DTYPE_INT8) {
    QcView plain = operand.view;
    operand.view = qc_lowering_allocate(self, QC_DTYPE_UINT8, &value->shape, order);
    qc_lowering_shift(self, &plain, &operand.view);
  }
  qc_lowering_bind(self, value, operand);
}

void
qc_lower_reference(QcLowering *self)
{
  const QcNode *node = self->node;
  QcOrder order = choose_order(self, node);
  /* An operator that only moves elements takes them quantized as well. */
  const QcQuantParams *moved =
      node->op->kind == QC_OP_MOVE ? qc_lowering_operand(self, node->inputs[0]).quantization : NULL;
  g_autofree QcView *inputs = g_new0(QcView, node->n_inputs);
  g_autofree QcView *results = g_new0(QcView, node->n_outputs);

  for (guint port = 0; port < node->n_inputs; port++)
    if (node->inputs[port])
      inputs[port] = prepare_input(self, node->inputs[port], moved && port == 0, order);

  QcStep *step = qc_plan_add_step(self->plan, QC_STEP_REFERENCE, node->n_inputs, node->n_outputs);
  step->node = node;
  for (guint port = 0; port < node->n_inputs; port++)
    step->inputs[port] = inputs[port];
  for (guint port = 0; port < node->n_outputs; port++) {
    const QcValue *value = node->outputs[port];
    if (value) {
      results[port] =
          qc_lowering_allocate(self, moved ? QC_DTYPE_UINT8 : value->dtype, &value->shape, order);
      step->outputs[port] = in_memory_order(&results[port], order);
    }
  }

  qc_lowering_mark(self, node, moved != NULL);
  for (guint port = 0; port < node->n_outputs; port++)
    if (node->outputs[port])
      bind_output(self, node->outputs[port], (QcOperand){results[port], moved}, order);
}
