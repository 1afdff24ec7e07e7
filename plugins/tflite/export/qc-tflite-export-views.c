/* Views, which let the whole graph go channels-last with no transposition that is not needed. */
#include "qc-tflite-export.h"

#include "qgraph/qc-quantized-graph.h"

/* What NPUs transpose, and what LiteRT's own kernel does. */
#define USUAL_RANK 4
#define MOST_TRANSPOSED_AXES 6

const int tfl_plain_order[QC_MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7};
const int tfl_channels_last[QC_MAX_RANK] = {0, 2, 3, 1};

TflView
tfl_view_new(TflTensor *tensor, const QcShape *shape, const int *order)
{
  TflView view = {.tensor = tensor, .shape = *shape};

  memcpy(view.order, order, shape->rank * sizeof *order);
  return view;
}

QcShape
tfl_shape_in_order(const QcShape *shape, const int *order)
{
  QcShape ordered = {.rank = shape->rank};

  for (int place = 0; place < shape->rank; place++)
    ordered.dims[place] = shape->dims[order[place]];
  return ordered;
}

static int
find(const int *axes, int count, int axis)
{
  int place = 0;

  while (place < count && axes[place] != axis)
    place++;
  return place;
}

int
tfl_view_place(const TflView *view, int axis)
{
  return find(view->order, view->shape.rank, axis);
}

void
tfl_view_order_ending_in(const TflView *view, int axis, int *order)
{
  for (int place = 0; place < view->shape.rank; place++)
    if (view->order[place] != axis)
      *order++ = view->order[place];
  *order = axis;
}

TflView
tfl_view_transpose(const TflView *view, const int *perm)
{
  TflView result = {.tensor = view->tensor, .shape = tfl_shape_in_order(&view->shape, perm)};

  for (int place = 0; place < view->shape.rank; place++)
    result.order[place] = find(perm, view->shape.rank, view->order[place]);
  return result;
}

/* An axis of size 1 has no place in memory. Returns how many others there are. */
static int
list_long_axes(const QcShape *shape, const int *order, int *axes)
{
  int count = 0;

  for (int place = 0; place < shape->rank; place++)
    if (shape->dims[order[place]] > 1)
      axes[count++] = order[place];
  return count;
}

/* Transposes with the fewest axes: those that stay neighbours are joined. */
static TflTensor *
transpose_joined(TflExport *self, const TflView *view, const int *from, const int *to, int count)
{
  int run_at[QC_MAX_RANK] = {0}, perm[QC_MAX_RANK] = {0}, n_placed = 0;
  QcShape joined = {0};

  for (int i = 0; i < count; i++) {
    int place = find(to, count, from[i]);
    gboolean continues = i > 0 && place > 0 && to[place - 1] == from[i - 1];
    run_at[place] = continues ? -1 : joined.rank;
    if (!continues)
      joined.dims[joined.rank++] = 1;
    joined.dims[joined.rank - 1] *= view->shape.dims[from[i]];
  }
  for (int place = 0; place < count; place++)
    if (run_at[place] >= 0)
      perm[n_placed++] = run_at[place];
  if (joined.rank > MOST_TRANSPOSED_AXES && !view->tensor->constant)
    tfl_export_refuse(self, "it transposes over %d axes", MOST_TRANSPOSED_AXES);
  return tfl_export_transpose(self, tfl_export_reshape(self, view->tensor, &joined), perm);
}

/* A tensor of any shape with the elements in that order. */
static TflTensor *
move_elements(TflExport *self, const TflView *view, const int *order)
{
  int from[QC_MAX_RANK] = {0}, to[QC_MAX_RANK] = {0}, perm[QC_MAX_RANK] = {0};
  int count = list_long_axes(&view->shape, view->order, from);
  QcShape stored = tfl_shape_in_order(&view->shape, view->order);

  list_long_axes(&view->shape, order, to);
  if (memcmp(from, to, sizeof from) == 0)
    return view->tensor;
  if (stored.rank > USUAL_RANK)
    return transpose_joined(self, view, from, to, count);
  for (int place = 0; place < stored.rank; place++)
    perm[place] = tfl_view_place(view, order[place]);
  return tfl_export_transpose(self, tfl_export_reshape(self, view->tensor, &stored), perm);
}

TflTensor *
tfl_export_arrange(TflExport *self, const TflView *view, const int *order)
{
  QcShape shape = tfl_shape_in_order(&view->shape, order);

  return tfl_export_reshape(self, move_elements(self, view, order), &shape);
}

/* A reshape falls into groups of old and of new axes that hold as many elements. This numbers each
 * axis by its group; -1 is for a size of 1. */
static void
find_groups(const QcShape *old, const QcShape *new, int *old_groups, int *new_groups)
{
  gint64 old_count = 1, new_count = 1;

  for (int axis = 0; axis < QC_MAX_RANK; axis++)
    old_groups[axis] = new_groups[axis] = -1;
  for (int a = 0, b = 0, group = 0; a < old->rank || b < new->rank;) {
    gboolean takes_old = b == new->rank || (a < old->rank && old_count <= new_count);
    gint64 size = takes_old ? old->dims[a++] : new->dims[b++];
    if (size == 1)
      continue;
    *(takes_old ? &old_groups[a - 1] : &new_groups[b - 1]) = group;
    *(takes_old ? &old_count : &new_count) *= size;
    group += old_count == new_count;
  }
}

static int *
append_group(int *order, const int *groups, int rank, int group)
{
  for (int axis = 0; axis < rank; axis++)
    if (groups[axis] == group)
      *order++ = axis;
  return order;
}

/* Each group stays where its innermost axis is. Elements move only if a group is scattered. */
TflView
tfl_export_view_reshape(TflExport *self, const TflView *view, const QcShape *shape)
{
  int old_groups[QC_MAX_RANK], new_groups[QC_MAX_RANK], gathered[QC_MAX_RANK] = {0};
  int rank = view->shape.rank;
  TflView result = {.shape = *shape};

  if (qc_shape_equal(&view->shape, shape))
    return *view;
  find_groups(&view->shape, shape, old_groups, new_groups);
  int *old_end = append_group(gathered, old_groups, rank, -1);
  int *new_end = append_group(result.order, new_groups, shape->rank, -1);
  for (int place = 0; place < rank; place++) {
    int group = old_groups[view->order[place]];
    gboolean is_innermost = group >= 0;
    for (int later = place + 1; later < rank; later++)
      is_innermost &= old_groups[view->order[later]] != group;
    if (is_innermost) {
      old_end = append_group(old_end, old_groups, rank, group);
      new_end = append_group(new_end, new_groups, shape->rank, group);
    }
  }
  result.tensor = move_elements(self, view, gathered);
  return result;
}

TflView
tfl_export_get(TflExport *self, const QcValue *value)
{
  if (!value->constant)
    return self->views[value->id];
  /* In the file it would be a tensor without data, and so no constant. */
  if (qc_shape_count(&value->shape) == 0)
    tfl_export_refuse(self, "constant '%s' is empty", value->name);

  g_autoptr(QcTensor) real = qc_value_dequantize_constant(value, self->error ? NULL : &self->error);
  return tfl_view_new(tfl_export_constant(self, "constant", real ? real : value->constant),
                      &value->shape, tfl_plain_order);
}

QcQuantParams *
tfl_export_target(const TflExport *self, const TflView *input, const QcValue *value)
{
  return input->tensor->quantization ? self->params->pdata[value->id] : NULL;
}

void
tfl_export_bind(TflExport *self, const QcValue *value, TflView view)
{
  QcQuantParams *params = self->params->pdata[value->id];

  if (params)
    view.tensor = tfl_export_convert(self, view.tensor, params);
  if (view.tensor->id >= self->first_tensor) {
    g_free(view.tensor->name);
    view.tensor->name = g_strdup(value->name);
  }
  self->views[value->id] = view;
}
