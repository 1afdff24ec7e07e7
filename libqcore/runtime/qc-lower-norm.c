/* Layer and RMS normalization, with the gains, offsets and quantization behind them. */
#include "qgraph/qc-norm.h"
#include "runtime/qc-lower-rows.h"

static gboolean
find_norm(const QcLowering *self, const QcNode *node, QcNorm *norm)
{
  return self->transformer_steps && qc_norm_find(self->graph, node, norm) &&
         qc_shape_count(&norm->source->shape) > 0;
}

void
qc_lowering_reserve_norm(QcLowering *self, const QcNode *node)
{
  QcNorm norm;

  if (find_norm(self, node, &norm))
    qc_lowering_reserve(self, &norm.pattern);
}

static void
read_parameter(const QcValue *value, gint64 count, float *numbers)
{
  for (gint64 i = 0; value && i < count; i++)
    numbers[i] = qc_value_floats(value)[qc_shape_count(&value->shape) > 1 ? i : 0];
}

gboolean
qc_lower_norm(QcLowering *self)
{
  QcNorm norm;

  if (!find_norm(self, self->node, &norm))
    return FALSE;

  const QcShape *shape = &norm.source->shape;
  QcOperand input = qc_lowering_operand(self, norm.source);
  gint64 channels = qc_shape_product(shape, norm.first_axis, norm.first_axis + norm.n_axes);
  QcOrder order = norm.n_axes > 1 ? qc_order_plain()
                                  : qc_order_with_innermost(qc_order_of(&input.view), shape->rank,
                                                            norm.first_axis);
  g_auto(QcRows) rows = qc_rows_start(norm.result, order, channels);
  read_parameter(norm.gains, channels, rows.gains);
  read_parameter(norm.offsets, channels, rows.offsets);
  qc_rows_follow(&rows, self);

  QcEpilogue store = qc_epilogue_store(rows.value);
  for (gint64 i = 0; store.quantization && i < channels; i++) {
    rows.gains[i] /= store.quantization->scales[0];
    rows.offsets[i] /= store.quantization->scales[0];
  }

  QcView from = qc_lowering_make_rows(self, &input.view, order, channels);
  /* The residual Add reads the source too, and is fused only if it finds such rows. */
  if (from.buffer != input.view.buffer)
    self->values[norm.source->id].operand.view =
        qc_view_dense(from.buffer, from.dtype, shape, order);
  rows.view.dtype = store.quantization ? QC_DTYPE_UINT8 : QC_DTYPE_FLOAT32;
  QcView to = qc_lowering_allocate_rows(self, rows.view.dtype, from.shape.dims[2], channels);
  qc_lowering_emit(self, QC_STEP_NORM, &from, NULL, &to)->norm = (QcNormStep){
      .input.scale = input.quantization ? input.quantization->scales[0] : 1,
      .input.saturation.zero_point = qc_unsigned_zero_point(input.quantization),
      .centres = norm.centres,
      .share = 1 / (float)channels,
      .epsilon = norm.epsilon,
      .gains = g_steal_pointer(&rows.gains),
      .offsets = g_steal_pointer(&rows.offsets),
      .saturation = store.saturation,
  };
  rows.view.buffer = to.buffer;
  qc_lowering_mark(self, self->node, FALSE);
  qc_rows_mark(&rows, self, FALSE);
  qc_lowering_bind(self, rows.value, (QcOperand){rows.view, store.quantization});
  return TRUE;
}
