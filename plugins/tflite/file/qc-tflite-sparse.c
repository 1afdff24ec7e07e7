/* The elements are stored as a tree with a level for each axis, and then one for each axis of a
 * block. A level has all of its positions, or lists those that each parent has. */
#include "qc-tflite-sparse.h"

#define MAX_LEVELS (2 * QC_MAX_RANK)

/* clang-format off */
enum { SPARSITY_ORDER, SPARSITY_BLOCKED_AXES, SPARSITY_LEVELS };
enum { LEVEL_IS_LISTED, LEVEL_SIZE, LEVEL_SEGMENTS_TAG, LEVEL_SEGMENTS, LEVEL_POSITIONS_TAG,
       LEVEL_POSITIONS };
enum { TAG_INT32 = 1, TAG_UINT16, TAG_UINT8 };
/* clang-format on */

typedef struct {
  gsize start, count, width;
} List;

typedef struct {
  guint axis;
  gboolean is_listed;
  guint64 size;
  List segments, positions;
} Level;

typedef struct {
  QcFlat *flat;
  const QcArray *dense;
  Level levels[MAX_LEVELS];
  gsize n_levels;
  guint64 positions[MAX_LEVELS];
  const guint8 *next; /* of the values */
  gsize bytes_left;
  gint64 steps_left;
} Walk;

static List
read_list(QcFlat *flat, gsize level, guint tag_slot)
{
  guint64 tag = qc_flat_number(flat, level, tag_slot, 1);
  List list = {.width = tag == TAG_UINT8 ? 1 : tag == TAG_UINT16 ? 2 : 4};

  list.start =
      qc_flat_list(flat, qc_flat_child(flat, level, tag_slot + 1), 0, list.width, &list.count);
  return list;
}

static guint64
read_item(QcFlat *flat, const List *list, guint64 index)
{
  flat->damaged |= index >= list->count;
  return flat->damaged ? 0 : qc_flat_read(flat, list->start + index * list->width, list->width);
}

static gboolean
read_levels(Walk *self, gsize sparsity)
{
  QcFlat *flat = self->flat;
  List order = {.width = 4}, blocked = {.width = 4};
  gsize tables = qc_flat_list(flat, sparsity, SPARSITY_LEVELS, 4, &self->n_levels);
  guint rank = self->dense->shape.rank;

  order.start = qc_flat_list(flat, sparsity, SPARSITY_ORDER, 4, &order.count);
  blocked.start = qc_flat_list(flat, sparsity, SPARSITY_BLOCKED_AXES, 4, &blocked.count);
  if (self->n_levels < rank || self->n_levels > MAX_LEVELS)
    return FALSE;
  for (gsize i = 0; i < self->n_levels; i++) {
    gsize table = qc_flat_item(flat, tables, i);
    guint64 axis = read_item(flat, &order, i);
    self->levels[i] = (Level){
        .axis = axis < rank ? axis : read_item(flat, &blocked, axis - rank),
        .is_listed = qc_flat_number(flat, table, LEVEL_IS_LISTED, 1) != 0,
        .size = qc_flat_number(flat, table, LEVEL_SIZE, 4),
        .segments = read_list(flat, table, LEVEL_SEGMENTS_TAG),
        .positions = read_list(flat, table, LEVEL_POSITIONS_TAG),
    };
    if (self->levels[i].axis >= rank)
      return FALSE;
  }
  return !flat->damaged;
}

static gboolean
store_next(Walk *self)
{
  const QcShape *shape = &self->dense->shape;
  gsize item = qc_dtype_size(self->dense->dtype);
  guint64 places[QC_MAX_RANK] = {0}, offset = 0;

  for (gsize i = 0; i < self->n_levels; i++) {
    const Level *level = &self->levels[i];
    places[level->axis] = places[level->axis] * level->size + self->positions[i];
  }
  for (int axis = 0; axis < shape->rank; axis++) {
    if (places[axis] >= (guint64)shape->dims[axis])
      return FALSE;
    offset = offset * shape->dims[axis] + places[axis];
  }
  if (self->bytes_left < item)
    return FALSE;
  memcpy((guint8 *)self->dense->data + offset * item, self->next, item);
  self->next += item;
  self->bytes_left -= item;
  return TRUE;
}

static gboolean
visit(Walk *self, gsize depth, guint64 parent)
{
  if (depth == self->n_levels)
    return store_next(self);

  const Level *level = &self->levels[depth];
  guint64 first =
      level->is_listed ? read_item(self->flat, &level->segments, parent) : parent * level->size;
  guint64 end =
      level->is_listed ? read_item(self->flat, &level->segments, parent + 1) : first + level->size;
  for (guint64 child = first; child < end; child++) {
    self->positions[depth] =
        level->is_listed ? read_item(self->flat, &level->positions, child) : child - first;
    if (self->steps_left-- <= 0 || !visit(self, depth + 1, child))
      return FALSE;
  }
  return !self->flat->damaged;
}

gboolean
tfl_sparse_expand(QcFlat *flat, gsize sparsity, GBytes *values, const QcArray *dense)
{
  Walk self = {
      .flat = flat, .dense = dense, .steps_left = MAX_LEVELS * qc_shape_count(&dense->shape)};

  self.next = g_bytes_get_data(values, &self.bytes_left);
  return qc_shape_count(&dense->shape) > 0 && read_levels(&self, sparsity) && visit(&self, 0, 0) &&
         self.bytes_left == 0;
}
