/* Quantization with a scale for each token, as equalize/qc-token-scales.c writes it. */
#include "graph/ops/qc-ops.h"
#include "runtime/qc-lower-rows.h"

/* Steps back from one of the bounds of the scale to the reduction of `x` that it comes from. */
static gboolean
take_bound(QcPattern *pattern, const QcValue *bound, const char *op, const QcValue *x,
           float *factor)
{
  const QcNode *product = qc_pattern_take(pattern, bound, "Mul");
  const QcValue *extreme = qc_node_get_scaled_input(product, factor);
  const QcNode *reduction = extreme ? qc_pattern_take(pattern, extreme, op) : NULL;
  QcInts axes;

  return reduction && reduction->inputs[0] == x && qc_node_get_int(reduction, "keepdims", 1) &&
         qc_node_read_reduced_axes(reduction, &axes, NULL) && axes.known && axes.count == 1 &&
         axes.items[0] == x->shape.rank - 1;
}

/* The pattern is that of the scale, which the step writes as well. */
static gboolean
find_token_scales(const QcLowering *self, const QcNode *division, QcPattern *pattern,
                  QcQuantizeRowsStep *step)
{
  if (!self->transformer_steps || !qc_node_is(division, "Div"))
    return FALSE;

  const QcValue *x = division->inputs[0], *scale = division->inputs[1];
  QcEpilogue store = qc_epilogue_store(division->outputs[0]);
  *pattern = (QcPattern){0};
  const QcNode *largest = qc_pattern_take(pattern, scale, "Max");
  if (!store.quantization || store.quantization->scales[0] != 1 || !largest ||
      largest->n_inputs != 3 || scale->consumers->pdata[0] != division ||
      scale->shape.rank != x->shape.rank || scale->quantization || qc_shape_count(&x->shape) == 0)
    return FALSE;

  step->saturation = store.saturation;
  return take_bound(pattern, largest->inputs[0], "ReduceMax", x, &step->above) && step->above > 0 &&
         take_bound(pattern, largest->inputs[1], "ReduceMin", x, &step->below) && step->below < 0 &&
         qc_value_get_scalar(largest->inputs[2], &step->least_scale) &&
         step->least_scale > 0x1p-100f && qc_pattern_is_closed(pattern, self->graph);
}

void
qc_lowering_reserve_token_scales(QcLowering *self, const QcNode *node)
{
  QcPattern pattern;
  QcQuantizeRowsStep step;

  if (!find_token_scales(self, node, &pattern, &step))
    return;
  qc_lowering_reserve(self, &pattern);
  qc_lowering_mark(self, pattern.nodes[0], FALSE);
  self->reserved[node->id] = TRUE;
}

gboolean
qc_lower_token_scales(QcLowering *self)
{
  const QcNode *node = self->node;
  QcPattern pattern;
  QcQuantizeRowsStep rows;

  if (!find_token_scales(self, node, &pattern, &rows))
    return FALSE;

  QcView input = qc_lowering_real(self, node->inputs[0]).view;
  gint64 channels = input.shape.dims[input.shape.rank - 1];
  input = qc_lowering_make_rows(self, &input, qc_order_plain(), channels);
  QcView bytes = qc_lowering_allocate_rows(self, QC_DTYPE_UINT8, input.shape.dims[2], channels);
  QcView scales = qc_lowering_allocate_rows(self, QC_DTYPE_FLOAT32, input.shape.dims[2], 1);

  QcStep *step = qc_plan_add_step(self->plan, QC_STEP_QUANTIZE_ROWS, 1, 2);
  step->node = node;
  step->inputs[0] = input;
  step->outputs[0] = bytes;
  step->outputs[1] = scales;
  step->quantize_rows = rows;

  qc_view_reshape(&bytes, &node->outputs[0]->shape, &bytes);
  qc_view_reshape(&scales, &node->inputs[1]->shape, &scales);
  qc_lowering_mark(self, node, FALSE);
  qc_lowering_bind(self, node->outputs[0], (QcOperand){bytes, node->outputs[0]->quantization});
  qc_lowering_bind(self, node->inputs[1], (QcOperand){.view = scales});
  return TRUE;
}
