/* From a QDQ or float graph to a plan, in passes: fix the shapes, lift to a quantized graph,
 * dequantize the constants that no kernel takes as integers, fuse, and emit a step for each fused
 * node. A backend may then group the steps, before their memory is planned. */
#include "runtime/qc-lower.h"

#include "base/qc-limits.h"
#include "graph/qc-passes.h"
#include "qgraph/qc-layer.h"
#include "runtime/qc-hoist.h"
#include "runtime/qc-lowering.h"
#include "runtime/qc-narrow.h"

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

/* Where the graph handles the integers themselves, the same bytes only change their meaning. */
static gboolean
lower_reinterpretation(QcLowering *self)
{
  QcValue *output = self->node->outputs[0];

  if (!output->quantization)
    return FALSE;
  QcOperand operand = qc_lowering_operand(self, self->node->inputs[0]);
  operand.quantization = qc_epilogue_store(output).quantization;
  qc_lowering_bind(self, output, operand);
  return TRUE;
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
  case QC_OP_DEQUANTIZE:
    return lower_reinterpretation(self);
  case QC_OP_POINTWISE:
  case QC_OP_CLAMP:
    return qc_lower_table(self) || qc_lower_swish(self);
  case QC_OP_ADD:
  case QC_OP_MUL:
    return qc_lower_table(self) || qc_lower_swish(self) || qc_lower_arithmetic(self);
  case QC_OP_CONV:
  case QC_OP_CONV_TRANSPOSE:
    return qc_lower_convolution(self);
  case QC_OP_GEMM:
  case QC_OP_MATMUL:
    return qc_lower_product(self);
  case QC_OP_MAX_POOL:
  case QC_OP_AVERAGE_POOL:
    return qc_lower_pool(self);
  case QC_OP_RESIZE:
    return qc_lower_resize(self);
  case QC_OP_CONCAT:
    return qc_lower_concat(self);
  case QC_OP_RESHAPE:
    return qc_lower_rearrangement(self) || qc_lower_view(self);
  case QC_OP_TRANSPOSE:
  case QC_OP_SLICE:
  case QC_OP_SPLIT:
  case QC_OP_MOVE:
    return qc_lower_view(self);
  default:
    return FALSE;
  }
}

static gboolean
is_quantized_constant(const QcValue *value)
{
  return value && value->constant && value->quantization;
}

static gboolean
dequantize_constant(QcValue *value, GError **error)
{
  g_autoptr(QcTensor) real = qc_value_dequantize_constant(value, error);

  if (!real)
    return FALSE;
  qc_value_set_constant(value, real);
  qc_value_set_quantization(value, NULL);
  return TRUE;
}

/* Only layers take quantized constants. Any other node gets a float copy. */
static gboolean
dequantize_constants(QcGraph *graph, GError **error)
{
  for (guint i = 0; i < graph->nodes->len; i++) {
    QcNode *node = graph->nodes->pdata[i];
    guint n_ports = qc_op_has_weights(node->op) ? 1 : node->n_inputs;
    for (guint port = 0; port < n_ports; port++) {
      const QcValue *input = node->inputs[port];
      if (!is_quantized_constant(input))
        continue;
      QcValue *copy = qc_graph_add_constant(graph, input->name, input->constant);
      qc_value_set_quantization(copy, input->quantization);
      qc_node_set_input(node, port, copy);
      if (!dequantize_constant(copy, error))
        return FALSE;
    }
  }
  return TRUE;
}

static gboolean
lower_node(QcLowering *self, QcNode *node, GError **error)
{
  self->node = node;
  if (self->reserved[node->id])
    return qc_lower_norm(self) || qc_lower_attention(self) || qc_lower_token_scales(self) ||
           qc_fail(error, QC_ERROR_LIMIT, "node '%s': cannot allocate the memory to run the model",
                   node->name);
  if (lower_fused(self))
    return TRUE;
  for (guint port = 0; port < node->n_inputs; port++)
    if (is_quantized_constant(node->inputs[port]) &&
        !dequantize_constant(node->inputs[port], error))
      return FALSE;
  qc_lower_reference(self);
  return TRUE;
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
  QcValue *value = self->graph->inputs->pdata[port];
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

static QcPlan *
lower(const QcGraph *source, const QcShape *shapes, GHashTable *observed,
      gboolean transformer_steps, GError **error)
{
  g_autoptr(QcGraph) sized = qc_graph_specialize(source, shapes, error);

  if (!sized || !check_sizes(sized, error))
    return NULL;
  g_autoptr(QcGraph) graph = qc_graph_lift_for_kernels(sized, observed, error);
  if (!graph || !dequantize_constants(graph, error))
    return NULL;
  if (transformer_steps)
    qc_graph_hoist_quantization(graph, observed);
  if (transformer_steps && !observed && !qc_graph_narrow_to_picked_tokens(graph, error))
    return NULL;

  g_autoptr(QcFusion) fusion = qc_fusion_new(graph, observed);
  g_autoptr(QcPlan) plan = qc_plan_new(graph);
  g_autofree QcValueState *values = g_new0(QcValueState, graph->values->len);
  g_autofree guint8 *done = g_new0(guint8, graph->nodes->len);
  g_autofree guint8 *reserved = g_new0(guint8, graph->nodes->len);
  QcLowering lowering = {.plan = plan,
                         .graph = graph,
                         .fusion = fusion,
                         .observed = observed,
                         .values = values,
                         .done = done,
                         .reserved = reserved,
                         .transformer_steps = transformer_steps};

  for (guint i = 0; i < graph->nodes->len; i++) {
    qc_lowering_reserve_norm(&lowering, graph->nodes->pdata[i]);
    qc_lowering_reserve_attention(&lowering, graph->nodes->pdata[i]);
    qc_lowering_reserve_token_scales(&lowering, graph->nodes->pdata[i]);
  }
  for (guint port = 0; port < graph->inputs->len; port++)
    bind_input(&lowering, port);
  for (guint i = 0; i < graph->nodes->len; i++)
    if (!done[i] && !lower_node(&lowering, graph->nodes->pdata[i], error))
      return NULL;
  for (guint port = 0; port < graph->outputs->len; port++)
    write_output(&lowering, port);

  return qc_plan_lay_out_arena(plan, error) ? g_steal_pointer(&plan) : NULL;
}

QcPlan *
qc_lower(const QcGraph *source, const QcShape *shapes, GHashTable *observed, GError **error)
{
  return lower(source, shapes, observed, TRUE, error);
}

QcPlan *
qc_lower_without_transformer_steps(const QcGraph *source, const QcShape *shapes,
                                   GHashTable *observed, GError **error)
{
  return lower(source, shapes, observed, FALSE, error);
}
