/* Operators that write at listed indices, into a copy of their first input. */
#include "graph/ops/qc-gather.h"

#include <math.h>

typedef enum {
  REPLACE,
  ADD,
  MULTIPLY,
  LARGEST,
  SMALLEST,
  MEAN,
} Reduction;

static const char *const reduction_names[] = {"none", "add", "mul", "max", "min", "mean", NULL};

typedef struct {
  const QcArray *target, *updates;
  int reduction;
  gint32 *counts; /* for a mean: the updates of each element */
} Scatter;

static double
combine(Reduction reduction, double old, double update)
{
  if (reduction == MULTIPLY)
    return old * update;
  if (reduction == LARGEST)
    return isnan(old) || old > update ? old : update;
  if (reduction == SMALLEST)
    return isnan(old) || old < update ? old : update;
  return old + update;
}

/* Applies `count` updates in a row. */
static inline void
apply(const Scatter *self, gint64 to, gint64 from, gint64 count)
{
  if (self->reduction == REPLACE) {
    qc_copy_elements(self->target, to, self->updates, from, count);
    return;
  }
  for (gint64 i = 0; i < count; i++) {
    qc_array_set(self->target, to + i,
                 combine(self->reduction, qc_array_get(self->target, to + i),
                         qc_array_get(self->updates, from + i)));
    if (self->counts)
      self->counts[to + i]++;
  }
}

static gboolean
scatter_blocks(const Scatter *self, const QcArray *indices, GError **error)
{
  const QcShape *shape = &self->target->shape;
  int last = indices->shape.rank - 1;
  gint64 length = qc_shape_product(shape, indices->shape.dims[last], shape->rank), place;

  for (gint64 tuple = 0; length > 0 && tuple < qc_shape_product(&indices->shape, 0, last);
       tuple++) {
    if (!qc_find_block(shape, indices, 0, tuple, &place, error))
      return FALSE;
    apply(self, place * length, tuple * length, length);
  }
  return TRUE;
}

static gboolean
scatter_elements(const Scatter *self, const QcArray *indices, int along, GError **error)
{
  QcElementRows rows = qc_element_rows(&self->target->shape, &indices->shape, along);
  gint64 index;

  for (gint64 row = 0; row < rows.count; row++) {
    gint64 start = qc_element_row_start(&rows, row);
    for (gint64 i = 0; i < rows.width; i++) {
      if (!qc_read_index(indices, row * rows.width + i, rows.size, &index, error))
        return FALSE;
      apply(self, start + i * rows.column_stride + index * rows.index_stride, row * rows.width + i,
            1);
    }
  }
  return TRUE;
}

static gboolean
run_scatter(const QcNode *node, const QcArray *inputs, const QcArray *outputs, GError **error)
{
  Scatter self = {.target = outputs, .updates = &inputs[2]};
  gint64 count = qc_shape_count(&inputs->shape);
  g_autofree gint32 *counts = NULL;

  qc_node_read_choice(node, "reduction", reduction_names, &self.reduction, NULL);
  if (self.reduction == MEAN) {
    self.counts = counts = qc_scratch_new(gint32, count, error);
    if (!counts)
      return FALSE;
  }
  qc_convert(outputs->data, inputs->dtype, inputs->data, inputs->dtype, count);

  gboolean done = qc_node_is(node, "ScatterND")
                      ? scatter_blocks(&self, &inputs[1], error)
                      : scatter_elements(&self, &inputs[1], qc_node_axis(node, 0), error);
  for (gint64 i = 0; counts && i < count; i++) {
    double mean = qc_array_get(outputs, i) / (counts[i] + 1);
    qc_array_set(outputs, i, qc_dtype_is_float(outputs->dtype) ? mean : floor(mean));
  }
  return done;
}

static gboolean
infer_scatter(QcNode *node, GError **error)
{
  const QcValue *indices = node->inputs[1];
  const QcShape *updates = &node->inputs[2]->shape;
  QcInts sizes = {.count = indices->shape.rank};
  int reduction;

  node->outputs[0]->shape = node->inputs[0]->shape;
  if (!qc_node_read_choice(node, "reduction", reduction_names, &reduction, error) ||
      !qc_check_dtype(node, 2, node->inputs[0]->dtype, error))
    return FALSE;
  if (!qc_node_knows_ranks(node))
    return TRUE;
  memcpy(sizes.items, indices->shape.dims, sizeof indices->shape.dims);
  if (!(qc_node_is(node, "ScatterND") ? qc_measure_blocks(node, 0, &sizes, error)
                                      : qc_check_element_indices(node, error)))
    return FALSE;
  if (!qc_sizes_agree(sizes.count, updates->rank))
    return qc_fail_shapes(node, 1, 2, error);
  for (int axis = 0; axis < sizes.count; axis++)
    if (!qc_sizes_agree(sizes.items[axis], updates->dims[axis]))
      return qc_fail_shapes(node, 1, 2, error);
  return TRUE;
}

static gboolean
rename_scatter(QcGraph *graph, QcNode *node, int opset, GError **error)
{
  node->op = qc_op_find("ScatterElements");
  return TRUE;
}

const QcOp qc_scatter_ops[] = {
    {"Scatter", QC_INPUTS(3, 3), .upgrade = rename_scatter},
    {"ScatterElements", QC_OP_GENERIC, infer_scatter, run_scatter, QC_INPUTS(3, 3),
     .any_rank = TRUE},
    {"ScatterND", QC_OP_GENERIC, infer_scatter, run_scatter, QC_INPUTS(3, 3), .any_rank = TRUE},
    {0},
};
