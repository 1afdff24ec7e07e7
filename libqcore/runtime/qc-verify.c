#include "runtime/qc-verify.h"

#include "base/qc-error.h"
#include "runtime/qc-step.h"

/* The steps during which a buffer's bytes matter. `first` is -1 until a step writes it. */
typedef struct {
  int first, last;
} LiveRange;

static const QcBuffer *
buffer_at(const QcPlan *plan, guint index)
{
  return &g_array_index(plan->buffers, QcBuffer, index);
}

static gboolean
lies_in_buffer(const QcPlan *plan, const QcView *view)
{
  gint64 lowest = view->offset, highest = view->offset;

  for (int axis = 0; axis < view->shape.rank; axis++) {
    gint64 reach = (view->shape.dims[axis] - 1) * view->strides[axis];
    lowest += MIN(reach, 0);
    highest += MAX(reach, 0);
  }
  return view->buffer < plan->buffers->len && lowest >= 0 &&
         (highest + 1) * qc_dtype_size(view->dtype) <= buffer_at(plan, view->buffer)->size;
}

/* Each axis from `last_axis` outwards spans the one inside it. */
static gboolean
is_packed(const QcView *view, int last_axis, gint64 stride)
{
  for (int axis = last_axis; axis >= 0; axis--) {
    if (view->shape.dims[axis] > 1 && view->strides[axis] != stride)
      return FALSE;
    stride *= view->shape.dims[axis];
  }
  return TRUE;
}

static gboolean
has_form(const QcStep *step, const QcView *view)
{
  switch (qc_step_get_form(step)) {
  case QC_VIEWS_IMAGES:
    return view->shape.rank == 4 && view->strides[3] == 1 &&
           view->strides[2] >= view->shape.dims[3] && is_packed(view, 2, view->strides[2]);
  case QC_VIEWS_ELEMENTWISE:
    return view->shape.rank > 0 && qc_shape_equal(&view->shape, &step->outputs[0].shape);
  case QC_VIEWS_HEADS:
    if (step->n_inputs > 3 && view == &step->inputs[3])
      return view->shape.rank == 4 && (view->strides[2] == 0 || view->strides[2] == 1);
    return view->shape.rank == 4 && view->strides[3] == 1;
  default:
    return is_packed(view, view->shape.rank - 1, 1);
  }
}

/* These return what is wrong, or NULL. */

static const char *
check_view(const QcPlan *plan, const QcStep *step, guint index, const LiveRange *ranges)
{
  const QcView *view = qc_step_view(step, index);

  if (!lies_in_buffer(plan, view))
    return "leaves its buffer";
  if (!has_form(step, view))
    return "does not have the form that its kind needs";

  QcBufferKind kind = buffer_at(plan, view->buffer)->kind;
  gboolean is_given = kind == QC_BUFFER_INPUT || kind == QC_BUFFER_CONSTANT;
  if (index >= step->n_inputs)
    return is_given ? "writes to an input or a constant" : NULL;
  if (!is_given && ranges[view->buffer].first < 0)
    return "reads what no step has written";
  if (view->buffer == step->outputs[0].buffer && view->offset == step->outputs[0].offset &&
      step->outputs[0].dtype != QC_DTYPE_UNKNOWN)
    return "shares elements with the output";
  return NULL;
}

static const char *
check_step(const QcPlan *plan, guint index, LiveRange *ranges)
{
  const QcStep *step = &g_array_index(plan->steps, QcStep, index);
  QcStepGroup group = qc_plan_find_group(plan, index);

  for (guint i = 0; i < step->n_inputs + step->n_outputs; i++) {
    const QcView *view = qc_step_view(step, i);
    if (view->dtype == QC_DTYPE_UNKNOWN || qc_shape_count(&view->shape) == 0) {
      if (qc_step_get_form(step) != QC_VIEWS_DENSE)
        return "is missing or empty";
      continue;
    }

    const char *problem = check_view(plan, step, i, ranges);
    if (problem)
      return problem;
    if (ranges[view->buffer].first < 0)
      ranges[view->buffer].first = (int)group.first_step;
    ranges[view->buffer].last = (int)group.last_step;
  }
  return NULL;
}

static const char *
check_arena_buffer(const QcPlan *plan, guint index, const LiveRange *ranges)
{
  const QcBuffer *buffer = buffer_at(plan, index);
  gsize start = buffer->arena_offset, end = start + buffer->size;

  if (start % QC_ARENA_ALIGNMENT != 0 || end > plan->arena_size)
    return "is misaligned or outside the arena";
  for (guint i = 0; i < index; i++) {
    const QcBuffer *other = buffer_at(plan, i);
    if (other->kind == QC_BUFFER_ARENA && ranges[i].first <= ranges[index].last &&
        ranges[index].first <= ranges[i].last && other->arena_offset < end &&
        start < other->arena_offset + other->size)
      return "shares bytes with another that is live";
  }
  return NULL;
}

gboolean
qc_plan_verify(const QcPlan *plan, GError **error)
{
  g_autofree LiveRange *ranges = g_new0(LiveRange, plan->buffers->len);

  for (guint i = 0; i < plan->buffers->len; i++)
    ranges[i] = (LiveRange){-1, -1};
  for (guint i = 0; i < plan->steps->len; i++) {
    const char *problem = check_step(plan, i, ranges);
    if (problem)
      return qc_fail(error, QC_ERROR_FAILED, "faulty plan: a view of step %u (%s) %s", i,
                     qc_step_kind_name(g_array_index(plan->steps, QcStep, i).kind), problem);
  }
  for (guint i = 0; i < plan->probes->len; i++) {
    const QcProbe *probe = &g_array_index(plan->probes, QcProbe, i);
    if (!lies_in_buffer(plan, &probe->view) || (i > 0 && probe->step < probe[-1].step))
      return qc_fail(error, QC_ERROR_FAILED, "faulty plan: probe %u is out of place", i);
    ranges[probe->view.buffer].last = MAX(ranges[probe->view.buffer].last, probe->step);
  }
  for (guint i = 0; i < plan->buffers->len; i++) {
    if (buffer_at(plan, i)->kind != QC_BUFFER_ARENA || ranges[i].first < 0)
      continue;
    const char *problem = check_arena_buffer(plan, i, ranges);
    if (problem)
      return qc_fail(error, QC_ERROR_FAILED, "faulty plan: buffer %u %s", i, problem);
  }
  return TRUE;
}
