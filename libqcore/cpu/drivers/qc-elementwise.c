/* Element-by-element steps. The last two axes go to the kernel, in tiles; an item is one tile. */
#include "cpu/qc-cpu-task.h"

#define TILE_ELEMENTS 8192

typedef struct {
  QcMapKernel kernel;
  gconstpointer parameters;
  gsize element_size;
  gint64 rows, columns;
  gint64 tile_rows, tile_columns;
} Elementwise;

/* The plane of one index over the outer axes, from a given element on. */
static QcCpuPlane
find_plane(const QcView *view, gpointer const *bases, gint64 outer, gint64 row, gint64 column)
{
  int rank = view->shape.rank;
  gint64 size = qc_dtype_size(view->dtype);
  QcCpuPlane plane = {qc_view_data(view, bases), rank > 1 ? view->strides[rank - 2] * size : 0,
                      view->strides[rank - 1] * size};

  plane.data += row * plane.row_stride + column * plane.column_stride;
  for (int axis = rank - 3; axis >= 0; axis--) {
    plane.data += outer % view->shape.dims[axis] * view->strides[axis] * size;
    outer /= view->shape.dims[axis];
  }
  return plane;
}

static void
run_tile(const QcCpuTask *task, QcCpuWorker *worker, gint64 item)
{
  const Elementwise *self = task->state;
  const QcStep *step = task->step;
  gint64 across = qc_divide_up(self->columns, self->tile_columns);
  gint64 down = qc_divide_up(self->rows, self->tile_rows);
  gint64 column = item % across * self->tile_columns;
  gint64 row = item / across % down * self->tile_rows;
  gint64 outer = item / across / down;
  QcCpuMap map = {
      .rows = MIN(self->tile_rows, self->rows - row),
      .columns = MIN(self->tile_columns, self->columns - column),
      .a = find_plane(&step->inputs[0], worker->bases, outer, row, column),
      .b = find_plane(&step->inputs[step->n_inputs - 1], worker->bases, outer, row, column),
      .y = find_plane(&step->outputs[0], worker->bases, outer, row, column),
  };

  self->kernel.run(&map, self->parameters);
}

/* QC_N_MAP_KINDS for a step of another kind. */
static QcMapKind
find_map_kind(const QcStep *step)
{
  switch (step->kind) {
  case QC_STEP_ADD:
    return step->outputs[0].dtype == QC_DTYPE_FLOAT32 ? QC_MAP_ADD_F32 : QC_MAP_ADD_U8;
  case QC_STEP_MUL:
    return step->outputs[0].dtype == QC_DTYPE_FLOAT32 ? QC_MAP_MUL_F32 : QC_MAP_MUL_U8;
  case QC_STEP_TABLE:
    return step->table.n_tables > 1 ? QC_MAP_TABLE_BY_COLUMN : QC_MAP_TABLE;
  case QC_STEP_QUANTIZE:
    return QC_MAP_QUANTIZE;
  case QC_STEP_DEQUANTIZE:
    return QC_MAP_DEQUANTIZE;
  case QC_STEP_COPY:
    return QC_MAP_COPY;
  default:
    return QC_N_MAP_KINDS;
  }
}

static QcMapKernel
choose_kernel(const QcStep *step, QcMapKind kind, const QcCpuKernels *kernels)
{
  const QcView *a = &step->inputs[0], *b = &step->inputs[step->n_inputs - 1], *y = step->outputs;
  int last = y->shape.rank - 1;
  gboolean broadcasts = step->n_inputs == 2 && a->strides[last] + b->strides[last] == 1 &&
                        a->strides[last] * b->strides[last] == 0;

  if (((a->strides[last] == 1 && b->strides[last] == 1) || broadcasts) && y->strides[last] == 1)
    return kernels->maps[kind];
  if (kind == QC_MAP_QUANTIZE && last > 0 && y->shape.dims[last] == 3 && y->strides[last] == 1 &&
      y->strides[last - 1] == 3 && a->strides[last - 1] == 1)
    return kernels->quantize_planes;
  return qc_cpu_strided_maps[kind];
}

gboolean
qc_cpu_prepare_elementwise(QcCpuTask *task, const QcCpuContext *context, GError **error)
{
  const QcStep *step = task->step;
  QcMapKind kind = find_map_kind(step);

  if (kind == QC_N_MAP_KINDS)
    return TRUE;

  const QcShape *shape = &step->outputs[0].shape;
  Elementwise *self = task->state = qc_cpu_heap_alloc(context->heap, 1, sizeof *self, error);
  if (!self)
    return FALSE;
  self->kernel = choose_kernel(step, kind, context->kernels);
  self->element_size = qc_dtype_size(step->outputs[0].dtype);
  /* Every member of the step's union has this address. */
  self->parameters = kind == QC_MAP_COPY ? (gconstpointer)&self->element_size : &step->add;
  self->rows = shape->rank > 1 ? shape->dims[shape->rank - 2] : 1;
  self->columns = shape->dims[shape->rank - 1];
  self->tile_columns =
      kind == QC_MAP_TABLE_BY_COLUMN ? self->columns : MIN(self->columns, TILE_ELEMENTS);
  /* A transpose uses each cache line of its input for many rows. */
  if (kind != QC_MAP_TABLE_BY_COLUMN && ABS(step->inputs[0].strides[shape->rank - 1]) >= 16)
    self->tile_columns = MIN(self->columns, 128);
  self->tile_rows = qc_divide_up(TILE_ELEMENTS, self->tile_columns);

  task->name = self->kernel.name;
  task->run = run_tile;
  task->n_items = qc_shape_count(shape) / (self->rows * self->columns) *
                  qc_divide_up(self->rows, self->tile_rows) *
                  qc_divide_up(self->columns, self->tile_columns);
  return TRUE;
}
