/* Tables, additions and multiplications. */
#include "runtime/qc-lowering.h"

gboolean
qc_lowering_match_table(QcLowering *self, QcNode *first, QcAffine affine, QcTableMatch *match)
{
  float points[256];

  if (!qc_chain_find(self->graph, first, &match->chain))
    return FALSE;
  match->sink = qc_lowering_find_sink(self, match->chain.result, TRUE);
  if (!match->sink.quantize_node)
    return FALSE;

  for (int code = 0; code < 256; code++)
    points[code] = (float)(code - affine.zero_point) * affine.scale;
  g_autofree float *results = qc_chain_evaluate(&match->chain, points, 256);
  if (!results)
    return FALSE;

  match->tables = g_malloc_n(match->chain.n_channels, 256);
  for (gint64 i = 0; i < match->chain.n_channels * 256; i++)
    match->tables[i] = qc_sink_quantize(&match->sink, results[i]);
  return TRUE;
}

void
qc_lowering_take_table(QcLowering *self, const QcTableMatch *match)
{
  for (guint i = 0; i < match->chain.n_nodes; i++)
    qc_lowering_mark(self, match->chain.nodes[i], TRUE);
  qc_lowering_take_sink(self, &match->sink, TRUE);
}

gboolean
qc_lower_table(QcLowering *self)
{
  QcTableMatch match;

  if (!qc_chain_find(self->graph, self->node, &match.chain))
    return FALSE;
  QcOperand input = qc_lowering_operand(self, match.chain.source);
  if (!input.encoded || !qc_lowering_match_table(self, self->node, input.affine, &match))
    return FALSE;

  int axis = match.chain.channel_axis;
  QcOrder order = qc_order_with_innermost(qc_order_of(&input.view), input.view.shape.rank, axis);
  QcView output = qc_lowering_place(self, match.sink.value, order);
  QcStep *step = qc_lowering_emit(self, QC_STEP_TABLE, &input.view, NULL, &output);
  qc_step_align_views(step, axis);
  step->table = (QcTableStep){match.tables, match.chain.n_channels};

  qc_lowering_take_table(self, &match);
  qc_lowering_bind(self, match.sink.value, (QcOperand){.view = output});
  return TRUE;
}

gboolean
qc_lowering_match_add(QcLowering *self, QcNode *add, const QcAffine *a, const QcAffine *b,
                      QcAddMatch *match)
{
  const QcSink *sink = &match->sink;

  match->sink = qc_lowering_find_sink(self, add->outputs[0], a != NULL);
  match->step =
      (QcAddStep){.clamp = sink->clamp, .min = sink->saturation.min, .max = sink->saturation.max};
  if (!a)
    return TRUE;
  if (!sink->quantize_node)
    return FALSE;

  QcAddStep *step = &match->step;
  step->a_scale = a->scale / sink->affine.scale;
  step->b_scale = b->scale / sink->affine.scale;
  step->offset = (float)sink->affine.zero_point -
                 (step->a_scale * (float)a->zero_point + step->b_scale * (float)b->zero_point);
  return TRUE;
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
  QcSink sink = qc_lowering_find_sink(self, node->outputs[0], a.encoded && b.encoded);
  gboolean integer = sink.quantize_node != NULL;
  if (!integer) {
    a.view = qc_lowering_real(self, node->inputs[0]);
    b.view = qc_lowering_real(self, node->inputs[1]);
  }

  const QcView *leader = qc_shape_equal(&a.view.shape, shape) ? &a.view : &b.view;
  QcOrder order = qc_shape_equal(&leader->shape, shape) ? qc_order_of(leader) : qc_order_plain();
  QcView output = qc_lowering_place(self, sink.value, order);
  a.view = qc_view_broadcast(&a.view, shape);
  b.view = qc_view_broadcast(&b.view, shape);

  gboolean adds = node->op->kind == QC_OP_ADD;
  QcStep *step =
      qc_lowering_emit(self, adds ? QC_STEP_ADD : QC_STEP_MUL, &a.view, &b.view, &output);
  qc_step_align_views(step, -1);
  if (adds) {
    QcAddMatch match;
    qc_lowering_match_add(self, node, integer ? &a.affine : NULL, &b.affine, &match);
    step->add = match.step;
  } else {
    float multiplier = integer ? a.affine.scale * b.affine.scale / sink.affine.scale : 1;
    step->mul = (QcMulStep){a.affine.zero_point, b.affine.zero_point, multiplier, sink.saturation,
                            sink.clamp};
  }

  qc_lowering_mark(self, node, integer);
  qc_lowering_take_sink(self, &sink, integer);
  qc_lowering_bind(self, sink.value, (QcOperand){.view = output});
  return TRUE;
}
