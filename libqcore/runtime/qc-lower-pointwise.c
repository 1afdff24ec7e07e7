/* Tables, additions and multiplications. */
#include "graph/qc-builder.h"
#include "runtime/qc-chain-activation.h"
#include "runtime/qc-lowering.h"

#include <math.h>

gboolean
qc_lowering_find_chain(const QcLowering *self, QcNode *first, QcChain *chain)
{
  if (!qc_chain_find(self->graph, first, chain))
    return FALSE;
  for (guint i = 0; i < chain->n_nodes; i++)
    if (self->done[chain->nodes[i]->id] || self->reserved[chain->nodes[i]->id])
      return FALSE;
  return TRUE;
}

gboolean
qc_lowering_observes_inside(const QcLowering *self, const QcChain *chain)
{
  for (guint i = 0; i + 1 < chain->n_nodes; i++)
    if (qc_lowering_is_observed(self, chain->nodes[i]->outputs[0]))
      return TRUE;
  return FALSE;
}

/* The step of a transposed convolution repeats each group's channels for each phase. */
gboolean
qc_lowering_take_gate(QcLowering *self, const QcChain *chain, const QcLayer *layer,
                      QcConvStep *conv)
{
  QcEpilogue store = qc_epilogue_store(chain->result);
  QcActivation activation;
  const float *gains;

  if (!store.quantization || !qc_chain_fit_activation(chain, &activation, &gains))
    return FALSE;

  gint64 count = qc_tensor_shape(conv->bias)->dims[0];
  gint64 group_size = layer->n_outputs / layer->groups;
  g_autofree float *multipliers = g_new(float, count);
  g_autofree float *offsets = g_new(float, count);
  for (gint64 i = 0; i < count; i++) {
    gint64 channel = i / (count / layer->groups) * group_size + i % group_size;
    multipliers[i] = (gains ? gains[channel] : 1) / store.quantization->scales[0];
    offsets[i] = (float)store.saturation.zero_point;
  }
  if (!qc_conv_step_set_activation(conv, &activation, multipliers, offsets, 0, 255))
    return FALSE;
  for (guint i = 0; i < chain->n_nodes; i++)
    qc_lowering_mark(self, chain->nodes[i], TRUE);
  return TRUE;
}

guint8 *
qc_lowering_take_table(QcLowering *self, const QcChain *chain, const QcQuantParams *input)
{
  QcEpilogue store = qc_epilogue_store(chain->result);
  float points[256];

  if (!input || !store.quantization)
    return NULL;
  for (int i = 0; i < 256; i++)
    points[i] = (float)(i - qc_unsigned_zero_point(input)) * input->scales[0];
  g_autofree float *results = qc_chain_evaluate(chain, points, 256);
  if (!results)
    return NULL;

  guint8 *tables = g_malloc_n(chain->n_channels, 256);
  for (gint64 i = 0; i < chain->n_channels * 256; i++)
    tables[i] = qc_epilogue_quantize(&store, results[i]);
  for (guint i = 0; i < chain->n_nodes; i++)
    qc_lowering_mark(self, chain->nodes[i], TRUE);
  return tables;
}

static gboolean
changes_nothing(const guint8 *tables, gint64 n_tables)
{
  for (gint64 i = 0; i < 256 * n_tables; i++)
    if (tables[i] != i % 256)
      return FALSE;
  return TRUE;
}

gboolean
qc_lower_table(QcLowering *self)
{
  const QcChain *chain = qc_fusion_get_chain(self->fusion, self->node);

  if (!chain || chain->nodes[0] != self->node)
    return FALSE;
  QcOperand input = qc_lowering_operand(self, chain->source);
  guint8 *tables = qc_lowering_take_table(self, chain, input.quantization);
  if (!tables)
    return FALSE;
  if (changes_nothing(tables, chain->n_channels)) {
    g_free(tables);
    qc_lowering_bind(self, chain->result, (QcOperand){input.view, chain->result->quantization});
    return TRUE;
  }

  int axis = chain->channel_axis;
  QcOrder order = qc_order_with_innermost(qc_order_of(&input.view), input.view.shape.rank, axis);
  QcOperand output = qc_lowering_place(self, chain->result, chain->result->quantization, order);
  QcStep *step = qc_lowering_emit(self, QC_STEP_TABLE, &input.view, NULL, &output.view);
  qc_step_align_views(step, axis);
  step->table = (QcTableStep){tables, chain->n_channels};
  qc_lowering_bind(self, chain->result, output);
  return TRUE;
}

QcAddStep
qc_add_step_new(const QcQuantParams *a, const QcQuantParams *b, const QcEpilogue *epilogue)
{
  const QcSaturation *saturation = &epilogue->saturation;
  QcAddStep step = {.clamp = epilogue->clamp, .min = saturation->min, .max = saturation->max};

  if (a && b && epilogue->quantization) {
    step.a_scale = a->scales[0] / epilogue->quantization->scales[0];
    step.b_scale = b->scales[0] / epilogue->quantization->scales[0];
    step.offset = (float)saturation->zero_point - (step.a_scale * (float)qc_unsigned_zero_point(a) +
                                                   step.b_scale * (float)qc_unsigned_zero_point(b));
  }
  return step;
}

static QcMulStep
mul_step_new(const QcQuantParams *a, const QcQuantParams *b, const QcEpilogue *epilogue)
{
  gboolean integer = a && b && epilogue->quantization;

  return (QcMulStep){
      .a_zero_point = qc_unsigned_zero_point(a),
      .b_zero_point = qc_unsigned_zero_point(b),
      .multiplier = integer ? a->scales[0] * b->scales[0] / epilogue->quantization->scales[0] : 1,
      .saturation = epilogue->saturation,
      .clamp = epilogue->clamp,
  };
}

/* The Mul, if `x` is read by that and by its gate alone. */
static const QcNode *
find_gated_product(const QcLowering *self, const QcValue *x, const QcChain **gate)
{
  if (x->consumers->len != 2 || qc_graph_is_output(self->graph, x))
    return NULL;

  const QcNode *first = x->consumers->pdata[0], *second = x->consumers->pdata[1];
  const QcNode *mul = first->id > second->id ? first : second;
  *gate = qc_fusion_get_chain(self->fusion, mul == first ? second : first);
  if (!*gate || (*gate)->n_channels != 1 || mul->op->kind != QC_OP_MUL ||
      mul->inputs[mul->inputs[0] == x] != (*gate)->result ||
      !qc_graph_has_one_use(self->graph, (*gate)->result))
    return NULL;
  return qc_lowering_is_observed(self, x) || qc_lowering_is_observed(self, (*gate)->result) ? NULL
                                                                                            : mul;
}

guint8 *
qc_lowering_take_gated_table(QcLowering *self, const QcValue *x, QcValue **result)
{
  const QcChain *gate = NULL;
  const QcNode *mul = find_gated_product(self, x, &gate);
  QcEpilogue store = mul ? qc_epilogue_store(mul->outputs[0]) : (QcEpilogue){0};
  guint8 *table = store.quantization ? qc_lowering_take_table(self, gate, x->quantization) : NULL;

  if (!table)
    return NULL;

  QcMulStep step = mul_step_new(x->quantization, gate->result->quantization, &store);
  for (int level = 0; level < 256; level++) {
    int product = (level - step.a_zero_point) * (table[level] - step.b_zero_point);
    float rounded =
        nearbyintf((float)product * step.multiplier) + (float)step.saturation.zero_point;
    table[level] = (guint8)fminf(fmaxf(rounded, 0), 255);
  }
  qc_lowering_mark(self, mul, TRUE);
  *result = store.value;
  return table;
}

gboolean
qc_lower_arithmetic(QcLowering *self)
{
  QcNode *node = self->node;
  const QcShape *shape = &node->outputs[0]->shape;

  if (node->n_inputs != 2 || node->outputs[0]->dtype != QC_DTYPE_FLOAT32)
    return FALSE;

  QcOperand a = qc_lowering_operand(self, node->inputs[0]);
  QcOperand b = qc_lowering_operand(self, node->inputs[1]);
  QcEpilogue epilogue =
      qc_lowering_find_epilogue(self, node->outputs[0], a.quantization && b.quantization);
  gboolean integer = epilogue.quantization != NULL;
  if (!integer) {
    a = qc_lowering_real(self, node->inputs[0]);
    b = qc_lowering_real(self, node->inputs[1]);
  }

  const QcView *leader = qc_shape_equal(&a.view.shape, shape) ? &a.view : &b.view;
  QcOrder order = qc_shape_equal(&leader->shape, shape) ? qc_order_of(leader) : qc_order_plain();
  QcOperand output = qc_lowering_place(self, epilogue.value, epilogue.quantization, order);
  a.view = qc_view_broadcast(&a.view, shape);
  b.view = qc_view_broadcast(&b.view, shape);

  gboolean adds = node->op->kind == QC_OP_ADD;
  QcStep *step =
      qc_lowering_emit(self, adds ? QC_STEP_ADD : QC_STEP_MUL, &a.view, &b.view, &output.view);
  qc_step_align_views(step, -1);
  if (adds)
    step->add = qc_add_step_new(a.quantization, b.quantization, &epilogue);
  else
    step->mul = mul_step_new(a.quantization, b.quantization, &epilogue);

  qc_lowering_mark(self, node, integer);
  qc_lowering_mark(self, epilogue.clamp_node, integer);
  qc_lowering_bind(self, epilogue.value, output);
  return TRUE;
}
