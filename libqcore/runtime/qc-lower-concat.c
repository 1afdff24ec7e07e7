/* Concat as addressing: along the channels, producers write straight into their slice of it. */
#include "runtime/qc-lowering.h"

/* Nested Concats share one buffer down to this depth. */
#define MAX_NESTING 64

static int
get_axis(const QcNode *concat)
{
  gint64 axis = qc_node_get_int(concat, "axis", 0);

  return axis < 0 ? axis + concat->outputs[0]->shape.rank : axis;
}

/* A Concat can clamp only as it requantizes. */
static QcEpilogue
find_epilogue(QcLowering *self, const QcNode *concat)
{
  QcEpilogue epilogue = qc_lowering_find_epilogue(self, concat->outputs[0], TRUE);

  return epilogue.quantization ? epilogue : qc_epilogue_store(concat->outputs[0]);
}

static QcView
slice_of(const QcView *whole, const QcNode *concat, guint port)
{
  int axis = get_axis(concat);
  gint64 start = 0;

  for (guint i = 0; i < port; i++)
    start += concat->inputs[i]->shape.dims[axis];
  return qc_view_narrow(whole, axis, start, concat->inputs[port]->shape.dims[axis], 1);
}

static gboolean
find_slice(QcLowering *self, const QcValue *value, const QcQuantParams *params, int depth,
           QcView *slice)
{
  for (guint i = 0; depth <= MAX_NESTING && i < value->consumers->len; i++) {
    const QcNode *concat = value->consumers->pdata[i];
    if (concat->op->kind != QC_OP_CONCAT || get_axis(concat) != 1)
      continue;
    QcEpilogue epilogue = find_epilogue(self, concat);
    if (!qc_epilogue_keeps(&epilogue, params))
      continue;

    const QcValue *whole = epilogue.value;
    QcValueState *state = &self->values[whole->id];
    if (!state->has_concat_buffer &&
        !find_slice(self, whole, params, depth + 1, &state->concat_buffer)) {
      QcDType dtype = params || whole->dtype == QC_DTYPE_INT8 ? QC_DTYPE_UINT8 : whole->dtype;
      state->concat_buffer =
          qc_lowering_allocate(self, dtype, &whole->shape, qc_order_channels_last(4));
    }
    state->has_concat_buffer = TRUE;

    guint port = 0;
    while (concat->inputs[port] != value)
      port++;
    *slice = slice_of(&state->concat_buffer, concat, port);
    return TRUE;
  }
  return FALSE;
}

gboolean
qc_lowering_find_concat_slice(QcLowering *self, const QcValue *value, const QcQuantParams *params,
                              QcView *slice)
{
  return find_slice(self, value, params, 0, slice);
}

/* The memory order of the largest input, so that most elements are copied in runs. */
static QcOrder
choose_order(QcLowering *self, const QcNode *concat)
{
  const QcValue *largest = concat->inputs[0];

  for (guint i = 1; i < concat->n_inputs; i++)
    if (qc_shape_count(&concat->inputs[i]->shape) > qc_shape_count(&largest->shape))
      largest = concat->inputs[i];

  QcView view = qc_lowering_operand(self, largest).view, image;
  if (view.shape.rank == 4 && qc_view_as_image(&view, &image))
    return qc_order_channels_last(4);
  return qc_view_is_dense(&view, qc_order_plain()) ? qc_order_plain() : qc_order_of(&view);
}

gboolean
qc_lower_concat(QcLowering *self)
{
  const QcNode *node = self->node;
  QcEpilogue epilogue = find_epilogue(self, node);
  const QcValueState *state = &self->values[epilogue.value->id];
  QcOperand output = {state->concat_buffer, epilogue.quantization};

  if (!state->has_concat_buffer)
    output =
        qc_lowering_place(self, epilogue.value, epilogue.quantization, choose_order(self, node));
  for (guint port = 0; port < node->n_inputs; port++) {
    QcOperand input = qc_lowering_operand(self, node->inputs[port]);
    QcView slice = slice_of(&output.view, node, port);
    qc_lowering_convert(self, &input, &slice, &epilogue);
  }
  qc_lowering_mark(self, node, output.view.dtype == QC_DTYPE_UINT8);
  qc_lowering_mark(self, epilogue.clamp_node, TRUE);
  qc_lowering_bind(self, epilogue.value, output);
  return TRUE;
}
