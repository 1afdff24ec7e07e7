/* From a graph to a plan: the walk over the nodes. */
#include "runtime/qc-lower.h"

#include "base/qc-limits.h"
#include "graph/qc-passes.h"
#include "runtime/qc-lowering.h"

static gboolean
check_sizes(const QcGraph *graph, GError **error)
{
  for (guint i = 0; i < graph->values->len; i++) {
    const QcValue *value = graph->values->pdata[i];
    gint64 count = qc_shape_count(&value->shape);
    if (count >= 0 && count <= QC_MAX_RUN_ELEMENTS)
      continue;

    g_autofree char *shape = qc_shape_to_string(&value->shape);
    if (count < 0)
      return qc_fail(error, QC_ERROR_UNSUPPORTED,
                     "the size of tensor '%s' (%s) depends on the data", value->name, shape);
    return qc_fail(error, QC_ERROR_LIMIT, "tensor '%s' (%s) is over the limit of %d elements",
                   value->name, shape, QC_MAX_RUN_ELEMENTS);
  }
  return TRUE;
}

static gboolean
is_empty(const QcValue *value)
{
  return value && qc_shape_count(&value->shape) == 0;
}

static gboolean
lower_fused(QcLowering *self)
{
  const QcNode *node = self->node;

  for (guint port = 0; port < node->n_outputs; port++)
    if (is_empty(node->outputs[port]))
      return FALSE;
  if (!node->outputs[0] || (node->op->kind != QC_OP_CONCAT && is_empty(qc_node_input(node, 0))))
    return FALSE;

  switch (node->op->kind) {
  case QC_OP_QUANTIZE:
    return qc_lower_quantize(self);
  case QC_OP_DEQUANTIZE:
    return qc_lower_dequantize(self);
  case QC_OP_POINTWISE:
  case QC_OP_CLAMP:
    return qc_lower_table(self);
  case QC_OP_ADD:
  case QC_OP_MUL:
    return qc_lower_table(self) || qc_lower_arithmetic(self);
  case QC_OP_CONV:
  case QC_OP_CONV_TRANSPOSE:
  case QC_OP_GEMM:
  case QC_OP_MATMUL:
    return qc_lower_convolution(self);
  case QC_OP_MAX_POOL:
  case QC_OP_AVERAGE_POOL:
    return qc_lower_pool(self);
  case QC_OP_RESIZE:
    return qc_lower_resize(self);
  case QC_OP_CONCAT:
    return qc_lower_concat(self);
  case QC_OP_RESHAPE:
  case QC_OP_TRANSPOSE:
  case QC_OP_SLICE:
  case QC_OP_SPLIT:
  case QC_OP_MOVE:
    return qc_lower_view(self);
  default:
    return FALSE;
  }
}

/* Layers read their quantized parameters themselves, so nothing need dequantize those. */
static gboolean
only_gives_weights(const QcLowering *self, const QcNode *node)
{
  return node->op->kind == QC_OP_DEQUANTIZE && qc_node_constant(node, 0) &&
         !qc_graph_is_output(self->graph, node->outputs[0]);
}

static void
lower_node(QcLowering *self, QcNode *node)
{
  self->node = node;
  if (lower_fused(self))
    return;

  for (guint port = 0; port < node->n_inputs; port++) {
    const QcValue *input = node->inputs[port];
    if (input && !input->constant && !self->slots[input->id].bound) {
      self->node = input->producer;
      qc_lower_reference(self);
    }
  }
  self->node = node;
  qc_lower_reference(self);
}

static QcView
add_port(QcLowering *self, QcBufferKind kind, guint port, const QcValue *value)
{
  QcView view = qc_lowering_allocate(self, value->dtype, &value->shape, qc_order_plain());
  QcBuffer *buffer = &g_array_index(self->plan->buffers, QcBuffer, view.buffer);

  buffer->kind = kind;
  buffer->port = port;
  return view;
}

static void
bind_input(QcLowering *self, guint port)
{
  const QcValue *value = self->graph->inputs->pdata[port];
  QcView given = add_port(self, QC_BUFFER_INPUT, port, value), view = given;

  if (value->dtype == QC_DTYPE_INT8) {
    view = qc_lowering_allocate(self, QC_DTYPE_UINT8, &value->shape, qc_order_plain());
    qc_lowering_shift(self, &given, &view);
  }
  qc_lowering_bind(self, value, (QcOperand){.view = view});
}

static void
write_output(QcLowering *self, guint port)
{
  const QcValue *value = self->graph->outputs->pdata[port];
  QcView output = add_port(self, QC_BUFFER_OUTPUT, port, value);

  self->node = value->producer;
  QcOperand result = qc_lowering_operand(self, value);
  if (value->dtype == QC_DTYPE_INT8)
    qc_lowering_shift(self, &result.view, &output);
  else
    qc_lowering_convert(self, &result, &output, NULL);
}

QcPlan *
qc_lower(const QcGraph *source, const QcShape *shapes, GHashTable *observed, GError **error)
{
  g_autoptr(QcGraph) graph = qc_graph_specialize(source, shapes, error);

  if (!graph || !check_sizes(graph, error) || !qc_lowering_fold_constants(graph, error))
    return NULL;

  g_autoptr(QcPlan) plan = qc_plan_new(graph);
  g_autofree QcSlot *slots = g_new0(QcSlot, graph->values->len);
  g_autofree guint8 *done = g_new0(guint8, graph->nodes->len);
  QcLowering lowering = {plan, graph, observed, slots, done, NULL};

  for (guint port = 0; port < graph->inputs->len; port++)
    bind_input(&lowering, port);
  for (guint i = 0; i < graph->nodes->len; i++)
    if (!done[i] && !only_gives_weights(&lowering, graph->nodes->pdata[i]))
      lower_node(&lowering, graph->nodes->pdata[i]);
  for (guint port = 0; port < graph->outputs->len; port++)
    write_output(&lowering, port);

  return qc_plan_lay_out_arena(plan, error) ? g_steal_pointer(&plan) : NULL;
}
