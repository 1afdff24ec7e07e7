#include "graph/ops/qc-pointwise.h"

/* Elements per call of a loop: all the buffers together stay in the first-level cache. */
#define BLOCK 512

typedef union {
  float floats[BLOCK];
  double doubles[BLOCK];
  gint64 integers[BLOCK];
} Buffer;

/* Whole rows of a plane, or part of one row. */
typedef struct {
  gint64 offset, rows, columns;
} Block;

typedef struct {
  const QcArray *array;
  gint64 row_stride, stride;
  Block held; /* in the buffer; a broadcast input keeps asking for the same one */
  Buffer buffer;
} Operand;

gboolean
qc_pointwise_infer_shape(QcNode *node, GError **error)
{
  QcShape shape = node->inputs[0]->shape;

  for (guint i = 1; i < node->n_inputs; i++)
    if (!qc_shape_broadcast(&shape, &node->inputs[i]->shape))
      return qc_fail_shapes(node, i - 1, i, error);
  node->outputs[0]->shape = shape;
  return TRUE;
}

gboolean
qc_pointwise_infer(QcNode *node, GError **error)
{
  const QcLoops *loops = node->op->details;
  const QcValue *first = node->inputs[0];

  if (!(qc_dtype_is_float(first->dtype) ? loops->floats : loops->integers))
    return qc_invalid(error, "input '%s' cannot be %s", first->name, qc_dtype_name(first->dtype));
  for (guint i = 1; i < node->n_inputs; i++)
    if (!qc_check_dtype(node, i, first->dtype, error))
      return FALSE;
  return qc_pointwise_infer_shape(node, error);
}

static QcLoop
choose_loop(const QcLoops *loops, const QcArray *inputs, guint n_inputs, QcDType *dtype)
{
  gboolean real = FALSE, wide = FALSE;

  for (guint i = 0; i < n_inputs; i++) {
    real |= qc_dtype_is_float(inputs[i].dtype);
    wide |= qc_dtype_size(inputs[i].dtype) == 8;
  }
  if (!real && loops->integers) {
    *dtype = QC_DTYPE_INT64;
    return loops->integers;
  }
  *dtype = wide && loops->doubles ? QC_DTYPE_FLOAT64 : QC_DTYPE_FLOAT32;
  return *dtype == QC_DTYPE_FLOAT64 ? loops->doubles : loops->floats;
}

/* The block's elements, dense and of type `dtype`. */
static gconstpointer
fetch(Operand *operand, Block block, QcDType dtype)
{
  const Block *held = &operand->held;
  gsize size = qc_dtype_size(dtype);

  if (operand->array->dtype == dtype && operand->stride == 1 &&
      (block.rows == 1 || operand->row_stride == block.columns))
    return qc_array_at(operand->array, block.offset);
  if (held->offset == block.offset && held->rows >= block.rows && held->columns >= block.columns)
    return &operand->buffer;

  for (gint64 row = 0; row < block.rows; row++) {
    char *to = (char *)&operand->buffer + row * block.columns * size;
    qc_convert(to, dtype, qc_array_at(operand->array, block.offset + row * operand->row_stride),
               operand->array->dtype, operand->stride == 1 ? block.columns : 1);
    if (operand->stride == 0)
      qc_fill(to, to, size, block.columns);
  }
  operand->held = block;
  return &operand->buffer;
}

static void
start_walk(QcWalk *walk, Operand *operands, const QcArray *inputs, guint n_inputs,
           const QcShape *shape)
{
  gint64 strides[QC_WALK_ARRAYS][QC_MAX_RANK] = {0};

  for (guint i = 0; i < n_inputs; i++)
    qc_shape_strides(&inputs[i].shape, shape->rank, strides[i]);
  for (int axis = 0; axis < shape->rank; axis++)
    qc_walk_add(walk, (QcWalkAxis){shape->dims[axis],
                                   {strides[0][axis], strides[1][axis], strides[2][axis]}});
  qc_walk_start(walk);
  for (guint i = 0; i < n_inputs; i++) {
    operands[i].array = &inputs[i];
    operands[i].row_stride = walk->rows.strides[i];
    operands[i].stride = walk->columns.strides[i];
    operands[i].held = (Block){0};
  }
}

void
qc_pointwise_apply(const QcLoops *loops, const QcNode *node, const QcArray *inputs, guint n_inputs,
                   const QcArray *output)
{
  Operand operands[QC_WALK_ARRAYS];
  gconstpointer in[QC_WALK_ARRAYS];
  Buffer results;
  QcWalk walk = {0};
  QcDType dtype;
  QcLoop loop = choose_loop(loops, inputs, n_inputs, &dtype);
  gint64 done = 0;

  start_walk(&walk, operands, inputs, n_inputs, &output->shape);
  for (gint64 height = MAX(BLOCK / walk.columns.size, 1); !walk.done; qc_walk_next(&walk)) {
    for (gint64 row = 0; row < walk.rows.size; row += height) {
      for (gint64 column = 0; column < walk.columns.size; column += BLOCK) {
        Block block = {0, MIN(height, walk.rows.size - row),
                       MIN(BLOCK, walk.columns.size - column)};
        gint64 count = block.rows * block.columns;
        gpointer out = qc_array_at(output, done);

        for (guint i = 0; i < n_inputs; i++) {
          block.offset =
              walk.offsets[i] + row * operands[i].row_stride + column * operands[i].stride;
          in[i] = fetch(&operands[i], block, dtype);
        }
        loop(node, in, output->dtype == dtype ? out : &results, count);
        if (output->dtype != dtype)
          qc_convert(out, output->dtype, &results, dtype, count);
        done += count;
      }
    }
  }
}

gboolean
qc_pointwise_run(const QcNode *node, const QcArray *inputs, const QcArray *outputs, GError **error)
{
  qc_pointwise_apply(node->op->details, node, inputs, node->n_inputs, outputs);
  return TRUE;
}
