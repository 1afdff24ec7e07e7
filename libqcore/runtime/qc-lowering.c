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
qc_lowering_add_constant(QcLowering *self, QcTensor *tensor)
{
  QcBuffer buffer = {.kind = QC_BUFFER_CONSTANT, .constant = qc_tensor_ref(tensor)};

  return add_buffer(self, buffer, qc_tensor_get_dtype(tensor), qc_tensor_shape(tensor),
                    qc_order_plain());
}

QcOperand
qc_lowering_place(QcLowering *self, const QcValue *value, const QcQuantParams *params,
                  QcOrder order)
{
  QcDType dtype = params || value->dtype == QC_DTYPE_INT8 ? QC_DTYPE_UINT8 : value->dtype;
  QcEpilogue store = qc_epilogue_store((QcValue *)value);
  gboolean is_final = !store.quantization || qc_epilogue_keeps(&store, params);
  gboolean is_image = value->shape.rank == 4 && order.axes[3] == 1;
  QcOperand operand = {.quantization = params};

  if (!is_final || !is_image || !qc_lowering_find_concat_slice(self, value, params, &operand.view))
    operand.view = qc_lowering_allocate(self, dtype, &value->shape, order);
  return operand;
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

static gboolean
feeds_convolution(const QcValue *value)
{
  for (guint i = 0; i < value->consumers->len; i++) {
    QcOpKind kind = ((QcNode *)value->consumers->pdata[i])->op->kind;
    if (kind == QC_OP_CONV || kind == QC_OP_CONV_TRANSPOSE)
      return TRUE;
  }
  return FALSE;
}

static QcOperand
quantize(QcLowering *self, const QcOperand *from, const QcEpilogue *store)
{
  QcOrder order = feeds_convolution(store->value) ? qc_order_channels_last(from->view.shape.rank)
                                                  : qc_order_of(&from->view);
  QcOperand result = qc_lowering_place(self, store->value, store->quantization, order);

  qc_lowering_convert(self, from, &result.view, store);
  return result;
}

void
qc_lowering_bind(QcLowering *self, QcValue *value, QcOperand operand)
{
  QcEpilogue store = qc_epilogue_store(value);
  gpointer axis;

  if (store.quantization && !qc_epilogue_keeps(&store, operand.quantization))
    operand = quantize(self, &operand, &store);
  self->values[value->id].bound = TRUE;
  self->values[value->id].operand = operand;

  if (self->observed && g_hash_table_lookup_extended(self->observed, value->name, NULL, &axis) &&
      qc_shape_count(&value->shape) > 0) {
    QcView real = qc_lowering_real(self, value).view;
    QcView rows = as_rows(self, &real, GPOINTER_TO_INT(axis));
    QcProbe probe = {.value = value, .step = (int)self->plan->steps->len - 1, .view = rows};
    g_array_append_val(self->plan->probes, probe);
  }
}

QcOperand
qc_lowering_operand(QcLowering *self, const QcValue *value)
{
  QcValueState *state = &self->values[value->id];

  if (!state->bound) {
    QcView view = qc_lowering_add_constant(self, value->constant);

    state->bound = TRUE;
    state->operand.view = view;
    if (value->dtype == QC_DTYPE_INT8) {
      state->operand.view =
          qc_lowering_allocate(self, QC_DTYPE_UINT8, &value->shape, qc_order_plain());
      qc_lowering_shift(self, &view, &state->operand.view);
    }
  }
  return state->operand;
}

QcOperand
qc_lowering_real(QcLowering *self, const QcValue *value)
{
  QcOperand operand = qc_lowering_operand(self, value);
  QcValueState *state = &self->values[value->id];

  if (!operand.quantization)
    return operand;
  if (!state->has_real) {
    state->has_real = TRUE;
    state->real =
        qc_lowering_allocate(self, QC_DTYPE_FLOAT32, &value->shape, qc_order_of(&operand.view));
    qc_lowering_convert(self, &operand, &state->real, NULL);
  }
  return (QcOperand){.view = state->real};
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
  for (int i = 0; i < 256; i++)
    table[i] = i ^ 0x80;
}

void
qc_lowering_convert(QcLowering *self, const QcOperand *from, const QcView *to,
                    const QcEpilogue *epilogue)
{
  const QcQuantParams *source = from->quantization;
  const QcQuantParams *target = epilogue ? epilogue->quantization : NULL;
  int zero_point = qc_unsigned_zero_point(source);

  if (qc_shape_count(&to->shape) == 0)
    return;
  if (source && !target) {
    emit_aligned(self, QC_STEP_DEQUANTIZE, &from->view, to)->convert =
        (QcConvertStep){source->scales[0], {zero_point, 0, 255}};
  } else if (!source && target) {
    emit_aligned(self, QC_STEP_QUANTIZE, &from->view, to)->convert =
        (QcConvertStep){target->scales[0], epilogue->saturation};
  } else if (target && !qc_epilogue_keeps(epilogue, source)) {
    guint8 *table = emit_table(self, &from->view, to);
    for (int i = 0; i < 256; i++)
      table[i] = qc_epilogue_quantize(epilogue, (float)(i - zero_point) * source->scales[0]);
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

gboolean
qc_lowering_is_observed(const QcLowering *self, const QcValue *value)
{
  return self->observed && g_hash_table_contains(self->observed, value->name);
}

QcNode *
qc_lowering_find_sole_reader(const QcLowering *self, const QcValue *value)
{
  if (value->quantization || !qc_graph_has_one_use(self->graph, value) ||
      qc_lowering_is_observed(self, value))
    return NULL;

  QcNode *reader = value->consumers->pdata[0];
  return self->done[reader->id] || self->reserved[reader->id] ? NULL : reader;
}

void
qc_lowering_reserve(QcLowering *self, const QcPattern *pattern)
{
  self->reserved[pattern->nodes[0]->id] = TRUE;
  for (guint i = 1; i < pattern->n_nodes; i++)
    if (qc_lowering_is_observed(self, pattern->nodes[i]->outputs[0]))
      return;
  for (guint i = 1; i < pattern->n_nodes; i++)
    qc_lowering_mark(self, pattern->nodes[i], FALSE);
}
