#include "runtime/qc-batch.h"

#include "base/qc-error.h"
#include "runtime/qc-lower.h"
#include "runtime/qc-view.h"

static QcView *
view_at(const QcStep *step, guint index)
{
  return index < step->n_inputs ? &step->inputs[index] : &step->outputs[index - step->n_inputs];
}

/* Elements from one run's part of the view's buffer to the next's. */
static gint64
run_stride(const QcPlan *plan, const QcView *view)
{
  if (view->dtype == QC_DTYPE_UNKNOWN)
    return 0;

  const QcBuffer *buffer = &g_array_index(plan->buffers, QcBuffer, view->buffer);
  return buffer->kind == QC_BUFFER_CONSTANT ? 0 : buffer->size / qc_dtype_size(view->dtype);
}

/* The next run's images must follow each view's own. */
static gboolean
widen_images(const QcPlan *plan, QcStep *step, guint count)
{
  for (guint i = 0; i < step->n_inputs + step->n_outputs; i++) {
    const QcView *view = view_at(step, i);
    if (qc_shape_product(&view->shape, 0, 3) * view->strides[2] != run_stride(plan, view))
      return FALSE;
  }
  for (guint i = 0; i < step->n_inputs + step->n_outputs; i++)
    view_at(step, i)->shape.dims[0] *= count;
  return TRUE;
}

static gboolean
widen_elements(const QcPlan *plan, QcStep *step, guint count)
{
  int rank = step->outputs[0].shape.rank + 1;

  if (rank > QC_MAX_RANK)
    return FALSE;
  for (guint i = 0; i < step->n_inputs + step->n_outputs; i++) {
    QcView *view = view_at(step, i);
    *view = qc_view_with_rank(view, rank);
    view->shape.dims[0] = count;
    view->strides[0] = run_stride(plan, view);
  }
  qc_step_align_views(step,
                      step->kind == QC_STEP_TABLE && step->table.n_tables > 1 ? rank - 1 : -1);
  return TRUE;
}

#define COPY_ARRAY(array, count) ((array) = g_memdup2(array, (count) * sizeof *(array)))

/* Gives a copy of a step its own arrays and references. */
static void
unshare(QcStep *step)
{
  const gint64 *dims = step->outputs[0].shape.dims;

  COPY_ARRAY(step->inputs, step->n_inputs);
  COPY_ARRAY(step->outputs, step->n_outputs);
  if (step->kind == QC_STEP_CONV || step->kind == QC_STEP_DEPTHWISE) {
    qc_tensor_ref(step->conv.weights);
    qc_tensor_ref(step->conv.bias);
    COPY_ARRAY(step->conv.weight_zero_points, dims[3]);
    COPY_ARRAY(step->conv.multipliers, dims[3]);
    COPY_ARRAY(step->conv.table, 256);
  } else if (step->kind == QC_STEP_AVERAGE_POOL) {
    COPY_ARRAY(step->pool.multipliers, dims[1] * dims[2]);
  } else if (step->kind == QC_STEP_RESIZE) {
    COPY_ARRAY(step->resize.rows, dims[1]);
    COPY_ARRAY(step->resize.columns, dims[2]);
  } else if (step->kind == QC_STEP_TABLE) {
    COPY_ARRAY(step->table.tables, 256 * (gsize)step->table.n_tables);
  }
}

static void
repeat(QcPlan *plan, guint index, guint count)
{
  for (guint run = 1; run < count; run++) {
    QcStep copy = g_array_index(plan->steps, QcStep, index);
    unshare(&copy);
    for (guint i = 0; i < copy.n_inputs + copy.n_outputs; i++)
      view_at(&copy, i)->offset += run * run_stride(plan, view_at(&copy, i));
    g_array_insert_val(plan->steps, index + run, copy);
  }
}

gboolean
qc_plan_batch(QcPlan *plan, guint count, GError **error)
{
  for (guint i = plan->steps->len; i-- > 0;) {
    QcStep *step = &g_array_index(plan->steps, QcStep, i);
    if (step->kind == QC_STEP_REFERENCE ||
        !(step->kind < QC_STEP_ADD ? widen_images : widen_elements)(plan, step, count))
      repeat(plan, i, count);
  }
  for (guint i = 0; i < plan->buffers->len; i++) {
    QcBuffer *buffer = &g_array_index(plan->buffers, QcBuffer, i);
    if (buffer->kind == QC_BUFFER_CONSTANT)
      continue;
    /* Kernels index with int. */
    if (buffer->size > G_MAXINT32 / count)
      return qc_fail(error, QC_ERROR_LIMIT,
                     "at a batch size of %u, a tensor is over the limit of 2 GiB", count);
    buffer->size *= count;
  }
  plan->arena_size = 0;
  return qc_plan_lay_out_arena(plan, error);
}
