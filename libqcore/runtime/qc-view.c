#include "runtime/qc-view.h"

QcOrder
qc_order_plain(void)
{
  QcOrder order;

  for (int i = 0; i < QC_MAX_RANK; i++)
    order.axes[i] = i;
  return order;
}

QcOrder
qc_order_with_innermost(QcOrder order, int rank, int axis)
{
  for (int i = 0; i + 1 < rank; i++) {
    if (order.axes[i] == axis) {
      order.axes[i] = order.axes[i + 1];
      order.axes[i + 1] = axis;
    }
  }
  return order;
}

QcOrder
qc_order_channels_last(int rank)
{
  return qc_order_with_innermost(qc_order_plain(), rank, 1);
}

/* An axis of size 1 has no meaningful stride, and goes outermost. */
static gint64
rank_in_memory(const QcView *view, int axis)
{
  return view->shape.dims[axis] == 1 ? G_MAXINT64 : ABS(view->strides[axis]);
}

QcOrder
qc_order_of(const QcView *view)
{
  QcOrder order = qc_order_plain();

  for (int axis = 1; axis < view->shape.rank; axis++) {
    int place = axis;
    for (; place > 0 && rank_in_memory(view, order.axes[place - 1]) < rank_in_memory(view, axis);
         place--)
      order.axes[place] = order.axes[place - 1];
    order.axes[place] = axis;
  }
  return order;
}

QcView
qc_view_dense(guint buffer, QcDType dtype, const QcShape *shape, QcOrder order)
{
  QcView view = {.buffer = buffer, .dtype = dtype, .shape = *shape};
  gint64 stride = 1;

  for (int i = shape->rank - 1; i >= 0; i--) {
    view.strides[order.axes[i]] = stride;
    stride *= shape->dims[order.axes[i]];
  }
  return view;
}

QcView
qc_view_permute(const QcView *view, const int *axes)
{
  QcView result = *view;

  for (int i = 0; i < view->shape.rank; i++) {
    result.shape.dims[i] = view->shape.dims[axes[i]];
    result.strides[i] = view->strides[axes[i]];
  }
  return result;
}

QcView
qc_view_narrow(const QcView *view, int axis, gint64 start, gint64 count, gint64 step)
{
  QcView result = *view;

  result.offset += start * view->strides[axis];
  result.shape.dims[axis] = count;
  if (count > 1)
    result.strides[axis] *= step;
  return result;
}

QcView
qc_view_with_rank(const QcView *view, int rank)
{
  QcView result = *view;
  int added = rank - view->shape.rank;

  result.shape.rank = rank;
  for (int axis = 0; axis < rank; axis++) {
    result.shape.dims[axis] = axis < added ? 1 : view->shape.dims[axis - added];
    result.strides[axis] = axis < added ? 0 : view->strides[axis - added];
  }
  return result;
}

QcView
qc_view_broadcast(const QcView *view, const QcShape *shape)
{
  QcView result = qc_view_with_rank(view, shape->rank);

  for (int axis = 0; axis < shape->rank; axis++)
    if (result.shape.dims[axis] == 1)
      result.strides[axis] = 0;
  result.shape = *shape;
  return result;
}

gboolean
qc_view_reshape(const QcView *view, const QcShape *shape, QcView *result)
{
  QcView reshaped = {view->buffer, view->dtype, view->offset, *shape, {0}};
  int source = view->shape.rank;
  gint64 run = 1, stride = 1; /* evenly spaced elements that no new axis has taken yet */

  for (int axis = shape->rank - 1; axis >= 0; axis--) {
    while (run % shape->dims[axis] != 0) {
      if (--source < 0)
        return FALSE;
      if (view->shape.dims[source] == 1)
        continue;
      if (run == 1)
        stride = view->strides[source];
      else if (view->strides[source] != stride * run)
        return FALSE;
      run *= view->shape.dims[source];
    }
    reshaped.strides[axis] = stride;
    stride *= shape->dims[axis];
    run /= shape->dims[axis];
  }
  *result = reshaped;
  return TRUE;
}

gboolean
qc_view_as_image(const QcView *view, QcView *image)
{
  const gint64 *dims = view->shape.dims;
  int rank = view->shape.rank;
  gint64 height = rank == 4 ? dims[2] : 1, width = dims[rank - 1], channels = dims[1];
  QcView moved = qc_view_permute(view, qc_order_channels_last(rank).axes);
  QcShape rows = {2, {dims[0] * height * width, channels}};

  if (!qc_view_reshape(&moved, &rows, &moved) || (channels > 1 && moved.strides[1] != 1))
    return FALSE;
  gint64 pixel = rows.dims[0] > 1 ? moved.strides[0] : channels;
  if (pixel < channels)
    return FALSE;
  *image = (QcView){view->buffer,
                    view->dtype,
                    view->offset,
                    {4, {dims[0], height, width, channels}},
                    {height * width * pixel, width * pixel, pixel, 1}};
  return TRUE;
}

gboolean
qc_view_equal(const QcView *a, const QcView *b)
{
  if (a->buffer != b->buffer || a->offset != b->offset || !qc_shape_equal(&a->shape, &b->shape))
    return FALSE;
  for (int axis = 0; axis < a->shape.rank; axis++)
    if (a->shape.dims[axis] > 1 && a->strides[axis] != b->strides[axis])
      return FALSE;
  return TRUE;
}

gboolean
qc_view_is_dense(const QcView *view, QcOrder order)
{
  QcView dense = qc_view_dense(view->buffer, view->dtype, &view->shape, order);

  dense.offset = view->offset;
  return qc_shape_count(&view->shape) == 0 || qc_view_equal(view, &dense);
}

static QcView *
step_view(QcStep *step, guint index)
{
  return index < step->n_inputs ? &step->inputs[index] : &step->outputs[0];
}

static gboolean
can_merge(QcStep *step, int outer, int inner)
{
  for (guint i = 0; i <= step->n_inputs; i++) {
    const QcView *view = step_view(step, i);
    if (view->strides[outer] != view->strides[inner] * view->shape.dims[inner])
      return FALSE;
  }
  return TRUE;
}

void
qc_step_align_views(QcStep *step, int last_axis)
{
  int rank = step->outputs[0].shape.rank, kept = 0;
  QcOrder order = qc_order_with_innermost(qc_order_of(&step->outputs[0]), rank, last_axis);

  for (guint i = 0; i <= step->n_inputs; i++)
    *step_view(step, i) = qc_view_permute(step_view(step, i), order.axes);

  for (int axis = 0; axis < rank; axis++) {
    gint64 size = step->outputs[0].shape.dims[axis];
    if (size == 1)
      continue;
    gboolean merge = kept > 0 && order.axes[axis] != last_axis && can_merge(step, kept - 1, axis);
    kept += !merge;
    for (guint i = 0; i <= step->n_inputs; i++) {
      QcView *view = step_view(step, i);
      view->shape.dims[kept - 1] = merge ? view->shape.dims[kept - 1] * size : size;
      view->strides[kept - 1] = view->strides[axis];
    }
  }

  for (guint i = 0; i <= step->n_inputs; i++) {
    QcView *view = step_view(step, i);
    view->shape.rank = MAX(kept, 1);
    if (kept == 0)
      view->shape.dims[0] = view->strides[0] = 1;
  }
}
