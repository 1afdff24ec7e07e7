#include "runtime/qc-batch.h"

#include "base/qc-error.h"
#include "runtime/qc-step.h"
#include "runtime/qc-view.h"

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
    const QcView *view = qc_step_view(step, i);
    if (qc_shape_product(&view->shape, 0, 3) * view->strides[2] != run_stride(plan, view))
      return FALSE;
  }
  for (guint i = 0; i < step->n_inputs + step->n_outputs; i++)
    qc_step_view(step, i)->shape.dims[0] *= count;
  return TRUE;
}

static gboolean
widen_elements(const QcPlan *plan, QcStep *step, guint count)
{
  int rank = step->outputs[0].shape.rank + 1;

  if (rank > QC_MAX_RANK)
    return FALSE;
  for (guint i = 0; i < step->n_inputs + step->n_outputs; i++) {
    QcView *view = qc_step_view(step, i);
    *view = qc_view_with_rank(view, rank);
    view->shape.dims[0] = count;
    view->strides[0] = run_stride(plan, view);
  }
  qc_step_align_views(step,
                      step->kind == QC_STEP_TABLE && step->table.n_tables > 1 ? rank - 1 : -1);
  return TRUE;
}

static void
repeat(QcPlan *plan, guint index, guint count)
{
  for (guint run = 1; run < count; run++) {
    QcStep copy = qc_step_copy(&g_array_index(plan->steps, QcStep, index));
    for (guint i = 0; i < copy.n_inputs + copy.n_outputs; i++)
      qc_step_view(&copy, i)->offset += run * run_stride(plan, qc_step_view(&copy, i));
    g_array_insert_val(plan->steps, index + run, copy);
  }
}

gboolean
qc_plan_batch(QcPlan *plan, guint count, GError **error)
{
  for (guint i = plan->steps->len; i-- > 0;) {
    QcStep *step = &g_array_index(plan->steps, QcStep, i);
    gboolean widened = FALSE;
    if (qc_step_get_form(step) == QC_VIEWS_IMAGES)
      widened = widen_images(plan, step, count);
    else if (qc_step_get_form(step) == QC_VIEWS_ELEMENTWISE)
      widened = widen_elements(plan, step, count);
    if (!widened)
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
  return TRUE;
}
