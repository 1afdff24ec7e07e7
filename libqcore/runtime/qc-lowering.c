#include "runtime/qc-lowering.h"

static QcView
add_buffer(QcLowering *self, QcBuffer buffer, QcDType dtype, const QcShape *shape, QcOrder order)
{
  buffer.size = qc_shape_count(shape) * qc_dtype_size(dtype);
  g_array_append_val(self->plan->buffers, buffer);
  return qc_view_dense(self->plan->buffers->len - 1, dtype, shape, order);
}

QcView
qc_lowering_allocate(QcLowering *self, QcDType dtype, const QcShape *shape, QcOrder order)
{
  return add_buffer(self, (QcBuffer){.kind = QC_BUFFER_ARENA}, dtype, shape, order);
}

QcView
qc_lowering_place(QcLowering *self, const QcValue *value, QcOrder order)
{
  QcDType dtype = value->dtype == QC_DTYPE_INT8 ? QC_DTYPE_UINT8 : value->dtype;
  QcView home;

  if (value->shape.rank == 4 && order.axes[3] == 1 && qc_lowering_find_home(self, value, &home))
    return home;
  return qc_lowering_allocate(self, dtype, &value->shape, order);
}

/* `view` as a matrix with a column for each place along `axis`, or with one column. */
static QcView
as_rows(QcLowering *self, const QcView *view, int axis)
{
  int rank = view->shape.rank;
  gint64 columns = axis < 0 ? 1 : view->shape.dims[axis];
  QcShape shape = {2, {qc_shape_count(&view->shape) / columns, columns}};
  QcOrder order = qc_order_with_innermost(qc_order_of(view), rank, axis);
  QcView rows = qc_view_permute(view, order.axes);

  if (qc_view_reshape(&rows, &shape, &rows) && (columns == 1 || rows.strides[1] == 1))
    return rows;
  QcView dense = qc_lowering_make_dense(self, view, order);
  rows = qc_view_dense(dense.buffer, dense.dtype, &shape, qc_order_plain());
  rows.offset = dense.offset;
  return rows;
}

void
qc_lowering_bind(QcLowering *self, const QcValue *value, QcOperand operand)
{
  self->slots[value->id].bound = TRUE;
  self->slots[value->id].operand = operand;

  gpointer axis;
  if (self->observed && g_hash_table_lookup_extended(self->observed, value->name, NULL, &axis) &&
      qc_shape_count(&value->shape) > 0) {
    QcView real = qc_lowering_real(self, value);
    QcView rows = as_rows(self, &real, GPOINTER_TO_INT(axis));
    QcProbe probe = {value, (int)self->plan->steps->len - 1, rows};
    g_array_append_val(self->plan->probes, probe);
  }
}

QcOperand
qc_lowering_operand(QcLowering *self, const QcValue *value)
{
  QcSlot *slot = &self->slots[value->id];

  if (!slot->bound) {
    QcBuffer buffer = {.kind = QC_BUFFER_CONSTANT, .constant = qc_tensor_ref(value->constant)};
    QcView view = add_buffer(self, buffer, value->dtype, &value->shape, qc_order_plain());

    slot->bound = TRUE;
    slot->operand.view = view;
    if (value->dtype == QC_DTYPE_INT8) {
      slot->operand.view =
          qc_lowering_allocate(self, QC_DTYPE_UINT8, &value->shape, qc_order_plain());
      qc_lowering_shift(self, &view, &slot->operand.view);
    }
  }
  return slot->operand;
}

QcView
qc_lowering_real(QcLowering *self, const QcValue *value)
{
  QcOperand operand = qc_lowering_operand(self, value);
  QcSlot *slot = &self->slots[value->id];

  if (!operand.encoded)
    return operand.view;
  if (!slot->has_real) {
    slot->has_real = TRUE;
    slot->real =
        qc_lowering_allocate(self, QC_DTYPE_FLOAT32, &value->shape, qc_order_of(&operand.view));
    qc_lowering_convert(self, &operand, &slot->real, NULL);
  }
  return slot->real;
}

QcStep *
qc_lowering_emit(QcLowering *self, QcStepKind kind, const QcView *input, const QcView *second_input,
                 const QcView *output)
{
  QcStep *step = qc_plan_add_step(self->plan, kind, second_input ? 2 : 1, 1);

  step->node = self->node;
  step->inputs[0] = *input;
  if (second_input)
    step->inputs[1] = *second_input;
  step->outputs[0] = *output;
  return step;
}

static QcStep *
emit_aligned(QcLowering *self, QcStepKind kind, const QcView *from, const QcView *to)
{
  QcStep *step = qc_lowering_emit(self, kind, from, NULL, to);

  qc_step_align_views(step, -1);
  return step;
}

static guint8 *
emit_table(QcLowering *self, const QcView *from, const QcView *to)
{
  QcStep *step = emit_aligned(self, QC_STEP_TABLE, from, to);

  step->inputs[0].dtype = step->outputs[0].dtype = QC_DTYPE_UINT8;
  step->table = (QcTableStep){g_malloc(256), 1};
  return step->table.tables;
}

void
qc_lowering_shift(QcLowering *self, const QcView *from, const QcView *to)
{
  if (qc_shape_count(&to->shape) == 0)
    return;

  guint8 *table = emit_table(self, from, to);
  for (int code = 0; code < 256; code++)
    table[code] = code ^ 0x80;
}

void
qc_lowering_convert(QcLowering *self, const QcOperand *from, const QcView *to, const QcSink *sink)
{
  gboolean to_codes = sink && sink->quantize_node;
  QcAffine affine = from->affine;

  if (qc_shape_count(&to->shape) == 0)
    return;
  if (from->encoded && !to_codes) {
    emit_aligned(self, QC_STEP_DEQUANTIZE, &from->view, to)->convert =
        (QcConvertStep){affine.scale, {affine.zero_point, 0, 255}};
  } else if (!from->encoded && to_codes) {
    emit_aligned(self, QC_STEP_QUANTIZE, &from->view, to)->convert =
        (QcConvertStep){sink->affine.scale, sink->saturation};
  } else if (to_codes && !qc_sink_keeps_codes(sink, affine)) {
    guint8 *table = emit_table(self, &from->view, to);
    for (int code = 0; code < 256; code++)
      table[code] = qc_sink_quantize(sink, (float)(code - affine.zero_point) * affine.scale);
  } else if (!qc_view_equal(&from->view, to)) {
    emit_aligned(self, QC_STEP_COPY, &from->view, to);
  }
}

QcView
qc_lowering_make_dense(QcLowering *self, const QcView *view, QcOrder order)
{
  if (qc_view_is_dense(view, order))
    return *view;

  QcView dense = qc_lowering_allocate(self, view->dtype, &view->shape, order);
  emit_aligned(self, QC_STEP_COPY, view, &dense);
  return dense;
}

QcView
qc_lowering_make_image(QcLowering *self, const QcView *view)
{
  QcView image;

  if (!qc_view_as_image(view, &image)) {
    QcView dense = qc_lowering_make_dense(self, view, qc_order_channels_last(view->shape.rank));
    qc_view_as_image(&dense, &image);
  }
  return image;
}

void
qc_lowering_mark(QcLowering *self, const QcNode *node, gboolean integer)
{
  if (node) {
    self->done[node->id] = TRUE;
    self->plan->node_is_integer[node->id] = integer;
  }
}
