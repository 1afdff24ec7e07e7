#include "graph/ops/qc-array.h"

#include "base/qc-limits.h"

gpointer
qc_scratch_alloc(gint64 count, gsize size, GError **error)
{
  gboolean allowed = count >= 0 && count <= QC_MAX_TENSOR_BYTES / (gint64)size;
  gpointer memory = allowed ? g_try_malloc0_n(MAX(count, 1), size) : NULL;

  if (!memory)
    g_set_error(error, QC_ERROR, QC_ERROR_LIMIT, "no memory for %" G_GINT64_FORMAT " items", count);
  return memory;
}

QcSpan
qc_shape_span(const QcShape *shape, int first, int end)
{
  return (QcSpan){qc_shape_product(shape, 0, first), qc_shape_product(shape, first, end),
                  qc_shape_product(shape, end, shape->rank)};
}

void
qc_shape_strides(const QcShape *shape, int rank, gint64 *strides)
{
  gint64 stride = 1;

  for (int place = 1; place <= rank; place++) {
    gint64 size = place <= shape->rank ? shape->dims[shape->rank - place] : 1;
    strides[rank - place] = size == 1 ? 0 : stride;
    stride *= size;
  }
}

void
qc_walk_add(QcWalk *walk, QcWalkAxis axis)
{
  gboolean joins = walk->rank > 0;

  walk->done |= axis.size == 0;
  if (axis.size <= 1)
    return;
  for (int i = 0; joins && i < QC_WALK_ARRAYS; i++)
    joins = walk->axes[walk->rank - 1].strides[i] == axis.strides[i] * axis.size;
  if (joins)
    axis.size *= walk->axes[--walk->rank].size;
  walk->axes[walk->rank++] = axis;
}

void
qc_walk_start(QcWalk *walk)
{
  walk->columns = walk->rank > 0 ? walk->axes[--walk->rank] : (QcWalkAxis){.size = 1};
  walk->rows = walk->rank > 0 ? walk->axes[--walk->rank] : (QcWalkAxis){.size = 1};
}

void
qc_walk_next(QcWalk *walk)
{
  for (int axis = walk->rank - 1; axis >= 0; axis--) {
    const QcWalkAxis *along = &walk->axes[axis];
    gboolean wraps = ++walk->position[axis] == along->size;

    for (int i = 0; i < QC_WALK_ARRAYS; i++)
      walk->offsets[i] += along->strides[i] * (wraps ? 1 - along->size : 1);
    if (!wraps)
      return;
    walk->position[axis] = 0;
  }
  walk->done = TRUE;
}

/* Inlined with a constant size, so that each element is one move. Narrow strips keep the cache
 * lines of a transposed source alive from one row to the next. */
G_ALWAYS_INLINE static inline void
gather_plane_of(char *to, const char *from, const QcWalk *walk, gint64 size)
{
  const gint64 rows = walk->rows.size, row_stride = walk->rows.strides[0] * size;
  const gint64 columns = walk->columns.size, stride = walk->columns.strides[0] * size;
  const gint64 strip = ABS(row_stride) < ABS(stride) ? 32 : columns;

  for (gint64 first = 0; first < columns; first += strip)
    for (gint64 row = 0, end = MIN(first + strip, columns); row < rows; row++)
      for (gint64 column = first; column < end; column++)
        memcpy(to + (row * columns + column) * size, from + row * row_stride + column * stride,
               size);
}

static void
gather_plane(char *to, const char *from, const QcWalk *walk, gint64 size)
{
  gint64 row_size = walk->columns.size * size;

  if (walk->columns.strides[0] == 1 && row_size >= 16)
    for (gint64 row = 0; row < walk->rows.size; row++)
      memcpy(to + row * row_size, from + row * walk->rows.strides[0] * size, row_size);
  else if (size == 1)
    gather_plane_of(to, from, walk, 1);
  else if (size == 2)
    gather_plane_of(to, from, walk, 2);
  else if (size == 4)
    gather_plane_of(to, from, walk, 4);
  else
    gather_plane_of(to, from, walk, 8);
}

void
qc_walk_gather(QcWalk *walk, const QcArray *to, gconstpointer from)
{
  gint64 size = qc_dtype_size(to->dtype);
  char *next = to->data;

  for (qc_walk_start(walk); !walk->done; qc_walk_next(walk)) {
    gather_plane(next, (const char *)from + walk->offsets[0] * size, walk, size);
    next += walk->rows.size * walk->columns.size * size;
  }
}

void
qc_array_transpose(const QcArray *to, const QcArray *from, const int *perm)
{
  gint64 strides[QC_MAX_RANK] = {0};
  QcWalk walk = {0};

  qc_shape_strides(&from->shape, from->shape.rank, strides);
  for (int axis = 0; axis < from->shape.rank; axis++)
    qc_walk_add(&walk, (QcWalkAxis){from->shape.dims[perm[axis]], {strides[perm[axis]]}});
  qc_walk_gather(&walk, to, from->data);
}

G_ALWAYS_INLINE static inline void
fill_with(char *to, gconstpointer element, gsize size, gint64 count)
{
  guint64 bits = 0;

  memcpy(&bits, element, size);
  for (gint64 i = 0; i < count; i++)
    memcpy(to + i * size, &bits, size);
}

void
qc_fill(gpointer to, gconstpointer element, gsize size, gint64 count)
{
  if (size == 1)
    fill_with(to, element, 1, count);
  else if (size == 2)
    fill_with(to, element, 2, count);
  else if (size == 4)
    fill_with(to, element, 4, count);
  else
    fill_with(to, element, 8, count);
}
