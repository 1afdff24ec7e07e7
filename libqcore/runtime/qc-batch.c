#include "runtime/qc-batch.h"

#include "base/qc-error.h"
#include "runtime/qc-step.h"
#include "runtime/qc-view.h"

#include <string.h>

static QcBuffer *
buffer_at(const QcPlan *plan, guint index)
{
  return &g_array_index(plan->buffers, QcBuffer, index);
}

static gboolean
is_input(const QcPlan *plan, const QcView *view)
{
  return view->dtype != QC_DTYPE_UNKNOWN && buffer_at(plan, view->buffer)->kind == QC_BUFFER_INPUT;
}

static gboolean
reads_an_input(const QcPlan *plan, const QcStep *step)
{
  for (guint i = 0; i < step->n_inputs; i++)
    if (is_input(plan, &step->inputs[i]))
      return TRUE;
  return FALSE;
}

static gboolean
is_only_quantized(const QcPlan *plan, guint buffer)
{
  for (guint i = 0; i < plan->steps->len; i++) {
    const QcStep *step = &g_array_index(plan->steps, QcStep, i);
    for (guint port = 0; step->kind != QC_STEP_QUANTIZE && port < step->n_inputs; port++)
      if (is_input(plan, &step->inputs[port]) && step->inputs[port].buffer == buffer)
        return FALSE;
  }
  return TRUE;
}

/* Moves an input into the arena by a first step, so that its readers can take the whole batch. */
static void
gather(QcPlan *plan, guint buffer)
{
  QcBuffer input = *buffer_at(plan, buffer);
  QcStep copy = *qc_plan_add_step(plan, QC_STEP_COPY, 1, 1);

  copy.outputs[0] = copy.inputs[0] = (QcView){buffer, QC_DTYPE_UINT8, 0, {1, {input.size}}, {1}};
  copy.inputs[0].buffer = plan->buffers->len;
  buffer_at(plan, buffer)->kind = QC_BUFFER_ARENA;
  g_array_append_val(plan->buffers, input);

  QcStep *steps = (QcStep *)plan->steps->data;
  memmove(steps + 1, steps, (plan->steps->len - 1) * sizeof *steps);
  steps[0] = copy;
}

/* Returns the buffer of each port of the batch. */
static GArray *
add_inputs(QcPlan *plan, guint count)
{
  GArray *by_port = g_array_new(FALSE, TRUE, sizeof(guint));

  for (guint i = 0; i < plan->buffers->len; i++) {
    const QcBuffer *buffer = buffer_at(plan, i);
    if (buffer->kind != QC_BUFFER_INPUT)
      continue;
    g_array_set_size(by_port, MAX(by_port->len, buffer->port + 1));
    g_array_index(by_port, guint, buffer->port) = i;
  }
  for (guint n_inputs = by_port->len, port = n_inputs; port < count * n_inputs; port++) {
    QcBuffer buffer = *buffer_at(plan, g_array_index(by_port, guint, port % n_inputs));
    buffer.port = port;
    g_array_append_val(by_port, plan->buffers->len);
    g_array_append_val(plan->buffers, buffer);
  }
  return by_port;
}

/* Elements from one run's part of the view's buffer to the next's. */
static gint64
run_stride(const QcPlan *plan, const QcView *view)
{
  if (view->dtype == QC_DTYPE_UNKNOWN)
    return 0;

  const QcBuffer *buffer = buffer_at(plan, view->buffer);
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

/* The next run's entries must follow each view's own along the batch axis. */
static gboolean
widen_heads(const QcPlan *plan, QcStep *step, guint count)
{
  for (guint i = 0; i < step->n_inputs + step->n_outputs; i++) {
    const QcView *view = qc_step_view(step, i);
    if (view->shape.dims[0] > 1 && view->shape.dims[0] * view->strides[0] != run_stride(plan, view))
      return FALSE;
  }
  for (guint i = 0; i < step->n_inputs + step->n_outputs; i++) {
    QcView *view = qc_step_view(step, i);
    view->strides[0] = run_stride(plan, view) / view->shape.dims[0];
    view->shape.dims[0] *= count;
  }
  return TRUE;
}

static void
repeat(QcPlan *plan, guint index, guint count, const GArray *inputs)
{
  guint n_inputs = inputs->len / count;

  for (guint run = 1; run < count; run++) {
    QcStep copy = qc_step_copy(&g_array_index(plan->steps, QcStep, index));
    for (guint i = 0; i < copy.n_inputs + copy.n_outputs; i++) {
      QcView *view = qc_step_view(&copy, i);
      if (is_input(plan, view))
        view->buffer =
            g_array_index(inputs, guint, run * n_inputs + buffer_at(plan, view->buffer)->port);
      else
        view->offset += run * run_stride(plan, view);
    }
    g_array_insert_val(plan->steps, index + run, copy);
  }
}

static gboolean
widen(const QcPlan *plan, QcStep *step, guint count)
{
  if (qc_step_get_form(step) == QC_VIEWS_IMAGES)
    return widen_images(plan, step, count);
  if (qc_step_get_form(step) == QC_VIEWS_HEADS)
    return widen_heads(plan, step, count);
  return qc_step_get_form(step) == QC_VIEWS_ELEMENTWISE && widen_elements(plan, step, count);
}

gboolean
qc_plan_batch(QcPlan *plan, guint count, GError **error)
{
  /* Quantizing brings the samples together anyway, in a quarter of the bytes. */
  for (guint i = plan->buffers->len; i-- > 0;)
    if (buffer_at(plan, i)->kind == QC_BUFFER_INPUT && buffer_at(plan, i)->size > 0 &&
        !is_only_quantized(plan, i))
      gather(plan, i);

  g_autoptr(GArray) inputs = add_inputs(plan, count);
  for (guint i = plan->steps->len; i-- > 0;) {
    QcStep *step = &g_array_index(plan->steps, QcStep, i);
    if (reads_an_input(plan, step) || !widen(plan, step, count))
      repeat(plan, i, count, inputs);
  }
  for (guint i = 0; i < plan->buffers->len; i++) {
    QcBuffer *buffer = buffer_at(plan, i);
    if (buffer->kind == QC_BUFFER_CONSTANT || buffer->kind == QC_BUFFER_INPUT)
      continue;
    /* Kernels index with int. */
    if (buffer->size > G_MAXINT32 / count)
      return qc_fail(error, QC_ERROR_LIMIT,
                     "at a batch size of %u, a tensor is over the limit of 2 GiB", count);
    buffer->size *= count;
  }
  return TRUE;
}
