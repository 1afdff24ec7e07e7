/* Nodes that only change how elements are addressed. */
#include "runtime/qc-lowering.h"

static QcView
reshape(QcLowering *self, const QcView *input, const QcShape *shape)
{
  QcView output, target;

  if (qc_view_reshape(input, shape, &output))
    return output;

  /* A channel shuffle's one copy can also leave the channels innermost for the next layer. */
  int last = input->shape.rank - 1;
  output = qc_view_dense(0, input->dtype, shape, qc_order_channels_last(shape->rank));
  gboolean stays_image = shape->rank == 4 && input->strides[last] != 1 &&
                         input->shape.dims[last] == shape->dims[3] &&
                         qc_view_reshape(&output, &input->shape, &target);

  output = qc_lowering_allocate(self, input->dtype, shape,
                                stays_image ? qc_order_channels_last(4) : qc_order_plain());
  qc_view_reshape(&output, &input->shape, &target);
  qc_lowering_convert(self, &(QcOperand){.view = *input}, &target, NULL);
  return output;
}

static gboolean
slice(const QcNode *node, QcView *view)
{
  gint64 starts[QC_MAX_RANK], steps[QC_MAX_RANK];

  if (!qc_node_get_slice(node, starts, steps))
    return FALSE;
  for (int axis = 0; axis < view->shape.rank; axis++)
    *view =
        qc_view_narrow(view, axis, starts[axis], node->outputs[0]->shape.dims[axis], steps[axis]);
  return TRUE;
}

static int
get_axis(const QcNode *node)
{
  gint64 axis = qc_node_get_int(node, "axis", 0);

  return axis < 0 ? axis + node->inputs[0]->shape.rank : axis;
}

/* A Gather of one constant index is a slice. */
static gboolean
pick(const QcNode *node, QcView *view)
{
  QcTensor *indices = g_str_equal(node->op->name, "Gather") ? qc_node_constant(node, 1) : NULL;

  if (!indices || qc_shape_count(qc_tensor_shape(indices)) != 1)
    return FALSE;

  QcArray array = qc_tensor_array(indices);
  int axis = get_axis(node);
  gint64 size = view->shape.dims[axis];
  gint64 index = array.dtype == QC_DTYPE_INT64 ? *(gint64 *)array.data : *(gint32 *)array.data;
  if (index < -size || index >= size)
    return FALSE;
  *view = qc_view_narrow(view, axis, index < 0 ? index + size : index, 1, 1);
  return qc_view_reshape(view, &node->outputs[0]->shape, view);
}

gboolean
qc_node_narrow_view(const QcNode *node, guint port, QcView *view)
{
  if (node->op->kind != QC_OP_SPLIT)
    return node->op->kind == QC_OP_SLICE ? slice(node, view) : pick(node, view);

  int axis = get_axis(node);
  gint64 start = 0;
  for (guint i = 0; i < node->n_outputs; i++) {
    if (!node->outputs[i])
      return FALSE;
    start += i < port ? node->outputs[i]->shape.dims[axis] : 0;
  }
  *view = qc_view_narrow(view, axis, start, node->outputs[port]->shape.dims[axis], 1);
  return TRUE;
}

static gboolean
bind_parts(QcLowering *self, QcOperand whole)
{
  for (guint port = 0; port < self->node->n_outputs; port++) {
    QcOperand part = whole;
    if (!qc_node_narrow_view(self->node, port, &part.view))
      return FALSE;
    qc_lowering_bind(self, self->node->outputs[port], part);
  }
  return TRUE;
}

gboolean
qc_lower_view(QcLowering *self)
{
  const QcNode *node = self->node;
  QcOperand operand = qc_lowering_operand(self, node->inputs[0]);
  int permutation[QC_MAX_RANK];

  qc_lowering_mark(self, node, operand.view.dtype == QC_DTYPE_UINT8);
  switch (node->op->kind) {
  case QC_OP_RESHAPE:
    if (node->n_outputs > 1 && node->outputs[1])
      return FALSE;
    operand.view = reshape(self, &operand.view, &node->outputs[0]->shape);
    break;
  case QC_OP_TRANSPOSE:
    qc_node_get_permutation(node, permutation);
    operand.view = qc_view_permute(&operand.view, permutation);
    break;
  default:
    return bind_parts(self, operand);
  }
  qc_lowering_bind(self, node->outputs[0], operand);
  return TRUE;
}
