/* Concat as addressing: along the channels, producers write straight into their part of it. */
#include "runtime/qc-lowering.h"

/* Nested Concats share one buffer down to this depth. */
#define MAX_NESTING 64

static int
get_axis(const QcNode *concat)
{
  gint64 axis = qc_node_get_int(concat, "axis", 0);

  return axis < 0 ? axis + concat->outputs[0]->shape.rank : axis;
}

/* A Concat writes codes when it is quantized afterwards, and otherwise fuses with nothing. */
static QcSink
find_sink(QcLowering *self, const QcNode *concat)
{
  QcSink sink = qc_lowering_find_sink(self, concat->outputs[0], TRUE);

  return sink.quantize_node ? sink : (QcSink){.value = concat->outputs[0]};
}

static QcView
part_of(const QcView *whole, const QcNode *concat, guint port)
{
  int axis = get_axis(concat);
  gint64 start = 0;

  for (guint i = 0; i < port; i++)
    start += concat->inputs[i]->shape.dims[axis];
  return qc_view_narrow(whole, axis, start, concat->inputs[port]->shape.dims[axis], 1);
}

static gboolean find_home(QcLowering *self, const QcValue *value, int depth, QcView *home);

/* `affine` is the encoding that `value` has, or NULL. */
static gboolean
find_part(QcLowering *self, const QcValue *value, const QcAffine *affine, int depth, QcView *part)
{
  for (guint i = 0; i < value->consumers->len; i++) {
    const QcNode *concat = value->consumers->pdata[i];
    if (concat->op->kind != QC_OP_CONCAT || get_axis(concat) != 1)
      continue;
    QcSink sink = find_sink(self, concat);
    if (affine ? !qc_sink_keeps_codes(&sink, *affine) : sink.quantize_node != NULL)
      continue;

    QcSlot *slot = &self->slots[sink.value->id];
    if (!slot->has_home && !find_home(self, sink.value, depth + 1, &slot->home)) {
      QcDType dtype = sink.value->dtype == QC_DTYPE_INT8 ? QC_DTYPE_UINT8 : sink.value->dtype;
      slot->home = qc_lowering_allocate(self, dtype, &sink.value->shape, qc_order_channels_last(4));
    }
    slot->has_home = TRUE;

    guint port = 0;
    while (concat->inputs[port] != value)
      port++;
    *part = part_of(&slot->home, concat, port);
    return TRUE;
  }
  return FALSE;
}

static gboolean
find_home(QcLowering *self, const QcValue *value, int depth, QcView *home)
{
  if (depth > MAX_NESTING)
    return FALSE;
  for (guint i = 0; i < value->consumers->len; i++) {
    const QcNode *next = value->consumers->pdata[i];
    QcAffine affine;
    if (next->op->kind == QC_OP_DEQUANTIZE && qc_node_get_affine(next, &affine) &&
        find_part(self, next->outputs[0], &affine, depth, home))
      return TRUE;
  }
  return find_part(self, value, NULL, depth, home);
}

gboolean
qc_lowering_find_home(QcLowering *self, const QcValue *value, QcView *home)
{
  return find_home(self, value, 0, home);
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
  QcSink sink = find_sink(self, node);
  const QcSlot *slot = &self->slots[sink.value->id];
  QcView output =
      slot->has_home ? slot->home : qc_lowering_place(self, sink.value, choose_order(self, node));

  for (guint port = 0; port < node->n_inputs; port++) {
    QcOperand input = qc_lowering_operand(self, node->inputs[port]);
    QcView part = part_of(&output, node, port);
    qc_lowering_convert(self, &input, &part, &sink);
  }
  qc_lowering_mark(self, node, output.dtype == QC_DTYPE_UINT8);
  qc_lowering_take_sink(self, &sink, TRUE);
  qc_lowering_bind(self, sink.value, (QcOperand){.view = output});
  return TRUE;
}
