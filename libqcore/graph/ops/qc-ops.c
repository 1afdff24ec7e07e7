#include "graph/ops/qc-ops.h"

gboolean
qc_check_floats(const QcNode *node, GError **error)
{
  for (guint i = 0; i < node->n_inputs; i++)
    if (node->inputs[i] && node->inputs[i]->dtype != QC_DTYPE_FLOAT32)
      return qc_unsupported(error, "input '%s' is %s; only float32 is supported",
                            node->inputs[i]->name, qc_dtype_name(node->inputs[i]->dtype));
  return TRUE;
}

gboolean
qc_check_dtype(const QcNode *node, guint index, QcDType dtype, GError **error)
{
  const QcValue *value = qc_node_input(node, index);

  if (!value || value->dtype == dtype)
    return TRUE;
  return qc_invalid(error, "input '%s' is %s, but must be %s", value->name,
                    qc_dtype_name(value->dtype), qc_dtype_name(dtype));
}

gboolean
qc_check_indices(const QcNode *node, guint index, GError **error)
{
  const QcValue *value = qc_node_input(node, index);

  return (value && value->dtype == QC_DTYPE_INT32) ||
         qc_check_dtype(node, index, QC_DTYPE_INT64, error);
}

static gboolean
fail_shape(const QcValue *value, const char *expected, GError **error)
{
  g_autofree char *text = qc_shape_to_string(&value->shape);

  return qc_invalid(error, "input '%s' has shape %s, but must have %s", value->name, text,
                    expected);
}

gboolean
qc_check_rank(const QcNode *node, guint index, int min, int max, GError **error)
{
  const QcValue *value = qc_node_input(node, index);

  if (!value || value->shape.rank < 0 || (value->shape.rank >= min && value->shape.rank <= max))
    return TRUE;
  g_autofree char *expected =
      min == max ? g_strdup_printf("%d axes", min) : g_strdup_printf("%d to %d axes", min, max);
  return fail_shape(value, expected, error);
}

gboolean
qc_check_scalar(const QcNode *node, guint index, GError **error)
{
  const QcValue *value = qc_node_input(node, index);

  if (!value || qc_sizes_agree(qc_shape_count(&value->shape), 1))
    return TRUE;
  return fail_shape(value, "one element", error);
}

gboolean
qc_check_vector(const QcNode *node, guint index, gint64 length, GError **error)
{
  const QcValue *value = qc_node_input(node, index);

  if (!value || value->shape.rank < 0 ||
      (value->shape.rank == 1 && qc_sizes_agree(value->shape.dims[0], length)))
    return TRUE;
  g_autofree char *size = qc_shape_to_string(&(QcShape){1, {length}});
  g_autofree char *expected = g_strconcat("one axis of size ", size, NULL);
  return fail_shape(value, expected, error);
}

gboolean
qc_fail_shapes(const QcNode *node, guint first, guint second, GError **error)
{
  const QcValue *a = node->inputs[first], *b = node->inputs[second];
  g_autofree char *a_text = qc_shape_to_string(&a->shape);
  g_autofree char *b_text = qc_shape_to_string(&b->shape);

  return qc_invalid(error, "the shapes of '%s' (%s) and '%s' (%s) do not fit together", a->name,
                    a_text, b->name, b_text);
}

gboolean
qc_node_read_choice(const QcNode *node, const char *name, const char *const *names, int *choice,
                    GError **error)
{
  const char *text = qc_node_get_string(node, name, names[0]);

  for (*choice = 0; names[*choice]; ++*choice)
    if (!*text || strcmp(text, names[*choice]) == 0)
      return TRUE;
  return qc_invalid(error, "%s cannot be '%s'", name, text);
}

gboolean
qc_resolve_axis(gint64 given, int rank, int *axis, GError **error)
{
  *axis = 0;
  if (given < -rank || given >= rank)
    return qc_invalid(error, "axis %" G_GINT64_FORMAT " is out of range for %d axes", given, rank);
  *axis = given < 0 ? given + rank : given;
  return TRUE;
}

gboolean
qc_node_read_axis(const QcNode *node, gint64 fallback, int *axis, GError **error)
{
  return qc_resolve_axis(qc_node_get_int(node, "axis", fallback), node->inputs[0]->shape.rank, axis,
                         error);
}

int
qc_node_axis(const QcNode *node, gint64 fallback)
{
  int axis;

  qc_node_read_axis(node, fallback, &axis, NULL);
  return axis;
}

gboolean
qc_node_read_ints(const QcNode *node, guint index, QcInts *ints, GError **error)
{
  const QcValue *value = qc_node_input(node, index);

  *ints = (QcInts){.known = TRUE};
  if (!value)
    return TRUE;
  if (!qc_check_indices(node, index, error) || !qc_check_rank(node, index, 0, 1, error))
    return FALSE;
  gint64 count = qc_shape_count(&value->shape);
  if (count > (gint64)G_N_ELEMENTS(ints->items))
    return qc_unsupported(error, "input '%s' lists too many numbers for the limit of %d axes",
                          value->name, QC_MAX_RANK);

  const QcTensor *tensor = value->partial ? value->partial : qc_value_elements(value);
  ints->count = count;
  ints->known = count >= 0;
  for (gsize i = 0; i < G_N_ELEMENTS(ints->items); i++)
    ints->items[i] = QC_UNKNOWN;
  if (tensor)
    qc_convert(ints->items, QC_DTYPE_INT64, qc_tensor_array(tensor).data,
               qc_tensor_get_dtype(tensor), count);
  for (int i = 0; i < ints->count; i++)
    ints->known &= !qc_is_unknown(ints->items[i]);
  return TRUE;
}

gboolean
qc_node_read_axes(const QcNode *node, guint index, int rank, QcInts *axes, GError **error)
{
  gsize count;
  const gint64 *listed = qc_node_get_ints(node, "axes", &count);
  guint seen = 0;

  *axes = (QcInts){.known = TRUE};
  if (count > QC_MAX_RANK)
    return qc_invalid(error, "too many axes are listed");
  if (listed) {
    axes->count = count;
    memcpy(axes->items, listed, count * sizeof *listed);
  } else if (!qc_node_read_ints(node, index, axes, error)) {
    return FALSE;
  }
  for (int i = 0; axes->known && i < axes->count; i++) {
    int axis;
    if (!qc_resolve_axis(axes->items[i], rank, &axis, error))
      return FALSE;
    if (seen & 1u << axis)
      return qc_invalid(error, "axis %d is listed twice", axis);
    seen |= 1u << axis;
    axes->items[i] = axis;
  }
  return TRUE;
}

gboolean
qc_value_set_sizes(QcValue *value, const QcInts *sizes, GError **error)
{
  if (sizes->count > QC_MAX_RANK)
    return qc_unsupported(error, "'%s' has %d axes; the limit is %d", value->name, sizes->count,
                          QC_MAX_RANK);
  value->shape.rank = sizes->count;
  for (int axis = 0; axis < sizes->count; axis++) {
    if (sizes->items[axis] < 0 && !qc_is_unknown(sizes->items[axis]))
      return qc_invalid(error, "a size cannot be %" G_GINT64_FORMAT, sizes->items[axis]);
    qc_value_set_size(value, axis, sizes->items[axis]);
  }
  return TRUE;
}

void
qc_ints_default_to_range(QcInts *axes, int count)
{
  if (axes->count != 0)
    return;
  for (; axes->count < count; axes->count++)
    axes->items[axes->count] = axes->count;
}

gboolean
qc_ints_contain(const QcInts *ints, gint64 item)
{
  for (int i = 0; i < ints->count; i++)
    if (ints->items[i] == item)
      return TRUE;
  return FALSE;
}

gboolean
qc_sizes_agree(gint64 a, gint64 b)
{
  return a == b || a < 0 || b < 0;
}

gint64
qc_size_of_axes(const QcShape *shape, int first, int end)
{
  for (int axis = first; axis < end; axis++)
    if (shape->dims[axis] < 0)
      return QC_DYNAMIC;
  return qc_shape_product(shape, first, end);
}

QcShape
qc_shape_dynamic(int rank)
{
  QcShape shape = {.rank = rank};

  for (int axis = 0; axis < rank; axis++)
    shape.dims[axis] = QC_DYNAMIC;
  return shape;
}

void
qc_shape_insert_axis(QcShape *shape, int axis, gint64 size)
{
  memmove(shape->dims + axis + 1, shape->dims + axis, (shape->rank - axis) * sizeof(gint64));
  shape->dims[axis] = size;
  shape->rank++;
}

void
qc_shape_remove_axis(QcShape *shape, int axis)
{
  shape->rank--;
  memmove(shape->dims + axis, shape->dims + axis + 1, (shape->rank - axis) * sizeof(gint64));
}

static gint64
size_from_end(const QcShape *shape, int place)
{
  return place <= shape->rank ? shape->dims[shape->rank - place] : 1;
}

gboolean
qc_shape_broadcast(QcShape *shape, const QcShape *other)
{
  QcShape result = {.rank = MAX(shape->rank, other->rank)};

  if (shape->rank < 0 || other->rank < 0)
    result.rank = QC_DYNAMIC;
  for (int place = 1; place <= result.rank; place++) {
    gint64 a = size_from_end(shape, place), b = size_from_end(other, place);
    if (a != 1 && b != 1 && !qc_sizes_agree(a, b))
      return FALSE;
    result.dims[result.rank - place] = a == 1 || (a < 0 && b != 1) ? b : a;
  }
  *shape = result;
  return TRUE;
}

gboolean
qc_shape_fits(const QcShape *shape, const QcShape *declared)
{
  for (int axis = 0; axis < declared->rank; axis++)
    if (declared->rank != shape->rank ||
        (declared->dims[axis] >= 0 && declared->dims[axis] != shape->dims[axis]))
      return FALSE;
  return declared->rank != 0 || shape->rank == 0;
}

gboolean
qc_shape_broadcasts_to(const QcShape *shape, const QcShape *target)
{
  for (int place = 1; place <= shape->rank; place++) {
    gint64 size = size_from_end(shape, place);
    if (size != 1 && !qc_sizes_agree(size, size_from_end(target, place)))
      return FALSE;
  }
  return shape->rank <= target->rank;
}

const QcArray *
qc_optional_input(const QcNode *node, const QcArray *inputs, guint index)
{
  return qc_node_input(node, index) ? &inputs[index] : NULL;
}

gboolean
qc_run_in_float32(gboolean (*run)(const QcNode *, const QcArray *, const QcArray *, GError **),
                  const QcNode *node, const QcArray *inputs, const QcArray *output, GError **error)
{
  g_autoptr(GPtrArray) tensors = qc_tensor_list_new(node->n_inputs + 1);
  g_autofree QcArray *arrays = g_new(QcArray, node->n_inputs + 1);
  const QcArray *result = &arrays[node->n_inputs];

  for (guint i = 0; i <= node->n_inputs; i++) {
    arrays[i] = i < node->n_inputs ? inputs[i] : *output;
    if (arrays[i].dtype == QC_DTYPE_FLOAT32)
      continue;
    tensors->pdata[i] = qc_array_convert(&arrays[i], QC_DTYPE_FLOAT32, error);
    if (!tensors->pdata[i])
      return FALSE;
    arrays[i] = qc_tensor_array(tensors->pdata[i]);
  }
  if (!run(node, arrays, result, error))
    return FALSE;
  if (result->data != output->data)
    qc_convert(output->data, output->dtype, result->data, result->dtype,
               qc_shape_count(&result->shape));
  return TRUE;
}

QcAxisLink
qc_link_broadcast(const QcNode *node, guint input, int axis)
{
  int place = axis + node->outputs[0]->shape.rank - node->inputs[input]->shape.rank;

  return place >= 0 ? (QcAxisLink){place, FALSE} : QC_NO_LINK;
}

QcAxisLink
qc_link_samples(const QcNode *node, guint input, int axis)
{
  return input == 0 ? (QcAxisLink){axis, axis > 0} : QC_NO_LINK;
}

void
qc_layout_channels_first(const QcNode *node)
{
  qc_value_label(node->inputs[0], "NC*");
  qc_value_label(node->outputs[0], "NC*");
}

QcAxisLink
qc_link_along(guint input, int axis, int along)
{
  return input == 0 ? (QcAxisLink){axis, axis == along} : QC_NO_LINK;
}

void
qc_permute_axis(QcNode *node, gint64 fallback, const int *place)
{
  qc_node_set_int(node, "axis", place[qc_node_axis(node, fallback)]);
}

void
qc_permute_axes(QcGraph *graph, QcNode *node, guint index, QcInts *axes, const int *place)
{
  gsize count;

  for (int i = 0; i < axes->count; i++)
    axes->items[i] = place[axes->items[i]];
  if (qc_node_get_ints(node, "axes", &count))
    qc_node_set_ints(node, "axes", axes->items, axes->count);
  else if (axes->count > 0)
    qc_node_feed_ints(graph, node, index, "axes", axes->items, axes->count);
}

void
qc_value_label(QcValue *value, const char *pattern)
{
  int rank = value ? value->shape.rank : 0, count = strcspn(pattern + (*pattern == '.'), "*");
  char letters[QC_MAX_RANK + 1] = {0};

  if (rank < count)
    return;
  memset(letters, '?', rank);
  if (*pattern == '.')
    memcpy(letters + rank - count, pattern + 1, count);
  else
    memcpy(letters, pattern, count);
  for (int place = 1; strchr(pattern, '*') && place <= MIN(rank - count, 3); place++)
    letters[rank - place] = "WHD"[place - 1];
  for (int axis = 0; axis < rank; axis++)
    qc_value_label_axis(value, axis, letters[axis]);
}

gboolean
qc_value_label_axis(QcValue *value, int axis, char letter)
{
  if (letter == '?' || value->layout[axis] != '?' || strchr(value->layout, letter))
    return FALSE;
  value->layout[axis] = letter;
  return TRUE;
}
