#include "runtime/qc-lower-rows.h"

#include <math.h>

QcRows
qc_rows_start(QcValue *value, QcOrder order, gint64 channels)
{
  QcRows self = {.value = value,
                 .view = qc_view_dense(0, QC_DTYPE_FLOAT32, &value->shape, order),
                 .channels = channels,
                 .gains = g_new(float, channels),
                 .offsets = g_new0(float, channels),
                 .nodes = g_ptr_array_new()};

  for (gint64 i = 0; i < channels; i++)
    self.gains[i] = 1;
  return self;
}

void
qc_rows_clear(QcRows *self)
{
  g_clear_pointer(&self->gains, g_free);
  g_clear_pointer(&self->offsets, g_free);
  g_clear_pointer(&self->nodes, g_ptr_array_unref);
}

gboolean
qc_rows_has_channels_along(const QcRows *self, int axis)
{
  return self->view.shape.dims[axis] == self->channels && self->view.strides[axis] == 1;
}

/* Whether the constant is finite, and has one number or one for each channel. */
static gboolean
is_per_channel(const QcRows *self, const QcValue *constant)
{
  const float *numbers = qc_value_floats(constant);
  gint64 count = qc_shape_count(&constant->shape);
  int skipped = self->view.shape.rank - constant->shape.rank;

  if (!numbers || skipped < 0 || (count != 1 && count != self->channels))
    return FALSE;
  for (int axis = 0; axis < constant->shape.rank; axis++)
    if (constant->shape.dims[axis] != 1 && !qc_rows_has_channels_along(self, skipped + axis))
      return FALSE;
  for (gint64 i = 0; i < count; i++)
    if (!isfinite(numbers[i]))
      return FALSE;
  return TRUE;
}

static gboolean
pass_affine(QcRows *self, const QcNode *node)
{
  gboolean adds = node->op->kind == QC_OP_ADD;
  const QcValue *constant = node->inputs[node->inputs[0] == self->value ? 1 : 0];

  if (node->n_inputs != 2 || !qc_shape_equal(&node->outputs[0]->shape, &self->value->shape) ||
      !is_per_channel(self, constant))
    return FALSE;

  const float *numbers = qc_value_floats(constant);
  gint64 stride = qc_shape_count(&constant->shape) > 1;
  for (gint64 i = 0; i < self->channels; i++) {
    float number = numbers[i * stride];
    self->gains[i] *= adds ? 1 : number;
    self->offsets[i] = adds ? self->offsets[i] + number : self->offsets[i] * number;
  }
  return TRUE;
}

static gboolean
pass(QcRows *self, const QcNode *node)
{
  int permutation[QC_MAX_RANK];

  switch (node->op->kind) {
  case QC_OP_ADD:
  case QC_OP_MUL:
    return pass_affine(self, node);
  case QC_OP_RESHAPE:
    return node->n_outputs == 1 && node->inputs[0] == self->value &&
           qc_view_reshape(&self->view, &node->outputs[0]->shape, &self->view);
  case QC_OP_TRANSPOSE:
    qc_node_get_permutation(node, permutation);
    self->view = qc_view_permute(&self->view, permutation);
    return TRUE;
  default:
    return FALSE;
  }
}

void
qc_rows_follow(QcRows *self, const QcLowering *lowering)
{
  for (QcNode *node;
       (node = qc_lowering_find_sole_reader(lowering, self->value)) && pass(self, node);) {
    g_ptr_array_add(self->nodes, node);
    self->value = node->outputs[0];
  }
}

void
qc_rows_mark(const QcRows *self, QcLowering *lowering, gboolean integer)
{
  for (guint i = 0; i < self->nodes->len; i++)
    qc_lowering_mark(lowering, self->nodes->pdata[i], integer);
}

QcView
qc_lowering_allocate_rows(QcLowering *self, QcDType dtype, gint64 n_rows, gint64 channels)
{
  return qc_lowering_allocate(self, dtype, &(QcShape){4, {1, 1, n_rows, channels}},
                              qc_order_plain());
}

QcView
qc_lowering_make_rows(QcLowering *self, const QcView *view, QcOrder order, gint64 channels)
{
  QcShape shape = {3, {1, qc_shape_count(&view->shape) / channels, channels}};
  QcView rows = qc_view_permute(view, order.axes);

  if (!qc_view_reshape(&rows, &shape, &rows)) {
    rows = qc_lowering_make_dense(self, &rows, qc_order_plain());
    qc_view_reshape(&rows, &shape, &rows);
  }
  rows = qc_view_permute(&rows, (int[]){0, 2, 1});
  return qc_lowering_make_image(self, &rows);
}
