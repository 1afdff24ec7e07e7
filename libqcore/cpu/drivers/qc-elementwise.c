/* Element-by-element steps. The last two axes go to the kernel, in tiles. An item is one tile, or
 * several along the third axis from the end where they are small. */
#include "cpu/qc-cpu-task.h"

#include <string.h>

#define TILE_ELEMENTS 16384
/* Few enough columns for their tables, or the lines that a transpose reads, to stay in the cache.
 */
#define NARROW_TILE 64
/* From this column stride on, neighbouring elements share few cache lines. */
#define WIDE_STRIDE 16
/* In bytes. */
#define WIDEST_VECTOR 64
#define LONGEST_REPEATED_ROW 1024

enum {
  AXIS_PLANES,
  AXIS_ROWS,
  AXIS_COLUMNS,
  N_AXES
};

typedef struct {
  QcMapKind kind;
  QcMapKernel kernel;
  union {
    QcAddStep add;
    QcMulStep mul;
    QcTableStep table;
    QcConvertStep convert;
    QcSwishStep swish;
    gsize element_size;
  } parameters;
  const QcView *a, *b, *y;
  QcView swapped[2];  /* a and y, where two of their axes have changed places */
  QcMapKernel gather; /* if set, it first copies `a` to adjacent columns in scratch memory */
  gint64 repeats;     /* how many rows run as one, against as many copies of b's only row */
  gint64 sizes[N_AXES], tile[N_AXES];
} Elementwise;

/* In elements; 0 for an axis that the view lacks. */
static gint64
stride_of(const QcView *view, int axis)
{
  axis += view->shape.rank - N_AXES;
  return axis >= 0 ? view->strides[axis] : 0;
}

/* Running */

static QcCpuPlane
find_plane(const QcView *view, gpointer const *bases, gint64 outer, const gint64 start[N_AXES])
{
  gint64 size = qc_dtype_size(view->dtype), offset = 0;

  for (int axis = 0; axis < N_AXES; axis++)
    offset += start[axis] * stride_of(view, axis);
  for (int axis = view->shape.rank - N_AXES - 1; axis >= 0; axis--) {
    offset += outer % view->shape.dims[axis] * view->strides[axis];
    outer /= view->shape.dims[axis];
  }
  return (QcCpuPlane){(guint8 *)qc_view_data(view, bases) + offset * size,
                      stride_of(view, AXIS_ROWS) * size, stride_of(view, AXIS_COLUMNS) * size};
}

static void
gather(const Elementwise *self, QcCpuMap *map, guint8 *scratch)
{
  gsize size = qc_dtype_size(self->a->dtype);
  QcCpuMap copy = *map;

  copy.y = map->a = map->b = (QcCpuPlane){scratch, map->columns * size, size};
  self->gather.run(&copy, &size);
}

/* Runs most of the rows, and leaves the rest in `map`. */
static void
run_repeated(const Elementwise *self, QcCpuMap *map, guint8 *scratch)
{
  QcCpuMap wide = *map;
  gint64 row_size = map->y.row_stride, done = map->rows - map->rows % self->repeats;

  for (gint64 i = 0; i < self->repeats; i++)
    memcpy(scratch + i * row_size, map->b.data, row_size);
  wide.b.data = scratch;
  wide.rows /= self->repeats;
  wide.columns *= self->repeats;
  wide.a.row_stride = wide.y.row_stride = row_size * self->repeats;
  self->kernel.run(&wide, &self->parameters);

  map->rows -= done;
  map->a.data += done * row_size;
  map->y.data += done * row_size;
}

static void
run_kernel(const Elementwise *self, const QcCpuMap *map, gint64 column)
{
  if (self->kind == QC_MAP_TABLE_BY_COLUMN)
    self->kernel.run(map,
                     &(QcTableStep){self->parameters.table.tables + 256 * column, map->columns});
  else
    self->kernel.run(map, &self->parameters);
}

static void
run_through_scratch(const Elementwise *self, QcCpuMap map, gint64 column, guint8 *scratch)
{
  if (self->gather.run)
    gather(self, &map, scratch);
  else
    run_repeated(self, &map, scratch);
  run_kernel(self, &map, column);
}

static void
run_item(const QcCpuTask *task, QcCpuWorker *worker, gint64 item)
{
  const Elementwise *self = task->state;
  gint64 start[N_AXES], count[N_AXES];

  for (int axis = N_AXES - 1; axis >= 0; axis--) {
    gint64 tiles = qc_divide_up(self->sizes[axis], self->tile[axis]);
    start[axis] = item % tiles * self->tile[axis];
    count[axis] = MIN(self->tile[axis], self->sizes[axis] - start[axis]);
    item /= tiles;
  }

  QcCpuMap map = {count[AXIS_ROWS], count[AXIS_COLUMNS],
                  find_plane(self->a, worker->bases, item, start),
                  find_plane(self->b, worker->bases, item, start),
                  find_plane(self->y, worker->bases, item, start)};
  gint64 input_size = qc_dtype_size(self->a->dtype), output_size = qc_dtype_size(self->y->dtype);
  for (gint64 plane = 0; plane < count[AXIS_PLANES]; plane++) {
    if (self->gather.run || self->repeats > 1)
      run_through_scratch(self, map, start[AXIS_COLUMNS], worker->scratch);
    else
      run_kernel(self, &map, start[AXIS_COLUMNS]);
    map.a.data += stride_of(self->a, AXIS_PLANES) * input_size;
    map.b.data += stride_of(self->b, AXIS_PLANES) * input_size;
    map.y.data += stride_of(self->y, AXIS_PLANES) * output_size;
  }
}

/* Preparing */

/* FALSE for a step of another kind. */
static gboolean
read_step(Elementwise *self, const QcStep *step)
{
  gboolean is_float = step->n_outputs > 0 && step->outputs[0].dtype == QC_DTYPE_FLOAT32;

  switch (step->kind) {
  case QC_STEP_ADD:
    *self = (Elementwise){is_float ? QC_MAP_ADD_F32 : QC_MAP_ADD_U8, .parameters.add = step->add};
    break;
  case QC_STEP_MUL:
    *self = (Elementwise){is_float ? QC_MAP_MUL_F32 : QC_MAP_MUL_U8, .parameters.mul = step->mul};
    break;
  case QC_STEP_TABLE:
    *self = (Elementwise){step->table.n_tables > 1 ? QC_MAP_TABLE_BY_COLUMN : QC_MAP_TABLE,
                          .parameters.table = step->table};
    break;
  case QC_STEP_QUANTIZE:
  case QC_STEP_DEQUANTIZE:
    *self = (Elementwise){is_float ? QC_MAP_DEQUANTIZE : QC_MAP_QUANTIZE,
                          .parameters.convert = step->convert};
    break;
  case QC_STEP_SWISH:
    *self = (Elementwise){QC_MAP_SWISH, .parameters.swish = step->swish};
    break;
  case QC_STEP_COPY:
    *self = (Elementwise){QC_MAP_COPY,
                          .parameters.element_size = qc_dtype_size(step->outputs[0].dtype)};
    break;
  default:
    return FALSE;
  }
  self->a = &step->inputs[0];
  self->b = &step->inputs[step->n_inputs - 1];
  self->y = &step->outputs[0];
  return TRUE;
}

static QcView
swap_axes(const QcView *view, int first, int second)
{
  QcView swapped = *view;

  swapped.shape.dims[first] = view->shape.dims[second];
  swapped.shape.dims[second] = view->shape.dims[first];
  swapped.strides[first] = view->strides[second];
  swapped.strides[second] = view->strides[first];
  return swapped;
}

/* A transpose reads along the rows' axis, so that has to be the one on which the input is dense. */
static void
bring_dense_axis_to_rows(Elementwise *self)
{
  const int rows = self->y->shape.rank - 2;

  if (self->a != self->b || stride_of(self->a, AXIS_COLUMNS) <= 2 ||
      stride_of(self->a, AXIS_ROWS) == 1)
    return;
  for (int axis = 0; axis < rows; axis++)
    if (self->a->strides[axis] == 1) {
      self->swapped[0] = swap_axes(self->a, axis, rows);
      self->swapped[1] = swap_axes(self->y, axis, rows);
      self->a = self->b = &self->swapped[0];
      self->y = &self->swapped[1];
      return;
    }
}

/* Kernels look for a broadcast row in `b` only. */
static void
put_broadcast_last(Elementwise *self)
{
  const Elementwise old = *self;

  if (stride_of(self->a, AXIS_ROWS) != 0 || stride_of(self->b, AXIS_ROWS) == 0)
    return;
  self->a = old.b;
  self->b = old.a;
  if (self->kind == QC_MAP_ADD_U8) {
    self->parameters.add.a_scale = old.parameters.add.b_scale;
    self->parameters.add.b_scale = old.parameters.add.a_scale;
  } else if (self->kind == QC_MAP_MUL_U8) {
    self->parameters.mul.a_zero_point = old.parameters.mul.b_zero_point;
    self->parameters.mul.b_zero_point = old.parameters.mul.a_zero_point;
  }
}

static gboolean
has_dense_rows(const Elementwise *self, const QcView *view)
{
  return stride_of(view, AXIS_COLUMNS) == 1 &&
         stride_of(view, AXIS_ROWS) == self->sizes[AXIS_COLUMNS];
}

/* Enough rows to end on a whole vector. */
static gint64
count_repeats(const Elementwise *self)
{
  gint64 size = self->sizes[AXIS_COLUMNS] * qc_dtype_size(self->y->dtype), repeats = 1;

  if (!has_dense_rows(self, self->a) || !has_dense_rows(self, self->y) ||
      stride_of(self->b, AXIS_ROWS) != 0 || stride_of(self->b, AXIS_COLUMNS) != 1)
    return 1;
  while (size * repeats % WIDEST_VECTOR != 0 && 2 * size * repeats <= LONGEST_REPEATED_ROW)
    repeats *= 2;
  return repeats;
}

/* A vector kernel that copies `a` to adjacent columns, if there is one. */
static QcMapKernel
find_gather(const Elementwise *self, const QcCpuKernels *kernels)
{
  gsize size = qc_dtype_size(self->a->dtype);

  if (size == 1 && stride_of(self->a, AXIS_COLUMNS) == 2)
    return kernels->unzip;
  if (stride_of(self->a, AXIS_ROWS) == 1 && (size == 1 || size == sizeof(float)))
    return kernels->transpose[size == 1 ? QC_CPU_UINT8 : QC_CPU_FLOAT];
  return (QcMapKernel){0};
}

/* The result has no `run` where only the strided reference will do. */
static QcMapKernel
choose_kernel(Elementwise *self, const QcCpuKernels *kernels)
{
  gint64 a = stride_of(self->a, AXIS_COLUMNS), b = stride_of(self->b, AXIS_COLUMNS);
  gboolean interleaves = stride_of(self->a, AXIS_ROWS) == 1 && has_dense_rows(self, self->y);

  if (stride_of(self->y, AXIS_COLUMNS) != 1)
    return (QcMapKernel){0};
  if ((a == 1 && (b == 1 || b == 0)) || (a == 0 && b == 1))
    return kernels->maps[self->kind];
  if (self->a != self->b)
    return (QcMapKernel){0};
  if (interleaves && self->kind == QC_MAP_QUANTIZE && self->sizes[AXIS_COLUMNS] == 3)
    return kernels->quantize_planes;
  if (interleaves && self->kind == QC_MAP_COPY && self->sizes[AXIS_COLUMNS] == 2 &&
      self->parameters.element_size == 1)
    return kernels->zip;
  if (self->kind == QC_MAP_COPY)
    return find_gather(self, kernels);
  self->gather = find_gather(self, kernels);
  return self->gather.run ? kernels->maps[self->kind] : (QcMapKernel){0};
}

static void
choose_tile(Elementwise *self)
{
  gboolean narrow =
      self->kind == QC_MAP_TABLE_BY_COLUMN || ABS(stride_of(self->a, AXIS_COLUMNS)) >= WIDE_STRIDE;
  gint64 *tile = self->tile;

  tile[AXIS_COLUMNS] = MIN(self->sizes[AXIS_COLUMNS], narrow ? NARROW_TILE : TILE_ELEMENTS);
  tile[AXIS_ROWS] =
      MIN(self->sizes[AXIS_ROWS],
          qc_round_up(TILE_ELEMENTS / tile[AXIS_COLUMNS], narrow ? WIDEST_VECTOR : self->repeats));
  tile[AXIS_PLANES] = qc_divide_up(TILE_ELEMENTS, tile[AXIS_ROWS] * tile[AXIS_COLUMNS]);
}

gboolean
qc_cpu_prepare_elementwise(QcCpuTask *task, const QcCpuContext *context)
{
  Elementwise elementwise, *self;

  if (!read_step(&elementwise, task->step))
    return TRUE;
  self = qc_cpu_heap_alloc(context->heap, 1, sizeof *self);
  if (!self)
    return FALSE;
  *self = elementwise;
  bring_dense_axis_to_rows(self);
  for (int axis = 0, first = self->y->shape.rank - N_AXES; axis < N_AXES; axis++)
    self->sizes[axis] = first + axis >= 0 ? self->y->shape.dims[first + axis] : 1;
  put_broadcast_last(self);
  self->repeats = count_repeats(self);
  self->kernel = choose_kernel(self, context->kernels);
  if (!self->kernel.run)
    self->kernel = qc_cpu_strided_maps[self->kind];
  choose_tile(self);

  task->name = self->kernel.name;
  task->run = run_item;
  task->state = self;
  task->n_items = qc_shape_product(&self->y->shape, 0, MAX(self->y->shape.rank - N_AXES, 0));
  for (int axis = 0; axis < N_AXES; axis++)
    task->n_items *= qc_divide_up(self->sizes[axis], self->tile[axis]);
  task->scratch_size = self->gather.run ? self->tile[AXIS_ROWS] * self->tile[AXIS_COLUMNS] *
                                              qc_dtype_size(self->a->dtype)
                                        : LONGEST_REPEATED_ROW;
  return TRUE;
}
