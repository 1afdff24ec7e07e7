/* A run of reshapes and transposes, such as MobileViT's cutting of an image into patches, as at
 * most one copy. A strided view cannot express the tensors on the way, but a list of strides for
 * each axis can. */
#include "runtime/qc-lowering.h"

typedef struct {
  gint64 size, stride;
} Factor;

/* Axis i is the factors from starts[i] up to starts[i + 1], outermost first. */
typedef struct {
  Factor factors[QC_MAX_RANK];
  int rank, starts[QC_MAX_RANK + 1];
} Factored;

static Factored
factor_view(const QcView *view)
{
  Factored self = {.rank = view->shape.rank};

  for (int axis = 0; axis < self.rank; axis++) {
    self.factors[axis] = (Factor){view->shape.dims[axis], view->strides[axis]};
    self.starts[axis + 1] = axis + 1;
  }
  return self;
}

/* The factors from `*next` on that are evenly spaced, as one. */
static Factor
take_run(const Factored *self, int *next)
{
  Factor run = {1, 0};

  for (; *next < self->starts[self->rank]; ++*next) {
    Factor inner = self->factors[*next];
    if (inner.size == 1)
      continue;
    if (run.size > 1 && run.stride != inner.size * inner.stride)
      break;
    run = (Factor){run.size * inner.size, inner.stride};
  }
  return run;
}

static gboolean
reshape(Factored *self, const QcShape *shape)
{
  Factored result = {.rank = shape->rank};
  Factor run = {1, 0};
  int next = 0, count = 0;

  for (int axis = 0; axis < shape->rank; axis++) {
    for (gint64 left = shape->dims[axis]; left > 1;) {
      if (run.size == 1)
        run = take_run(self, &next);
      gint64 size = MIN(left, run.size);
      if (size <= 1 || MAX(left, run.size) % size != 0 || count == QC_MAX_RANK)
        return FALSE;
      run.size /= size;
      left /= size;
      result.factors[count++] = (Factor){size, run.stride * run.size};
    }
    result.starts[axis + 1] = count;
  }
  *self = result;
  return TRUE;
}

static void
transpose(Factored *self, const QcNode *node)
{
  Factored result = {.rank = self->rank};
  int permutation[QC_MAX_RANK], count = 0;

  qc_node_get_permutation(node, permutation);
  for (int axis = 0; axis < self->rank; axis++) {
    for (int i = self->starts[permutation[axis]]; i < self->starts[permutation[axis] + 1]; i++)
      result.factors[count++] = self->factors[i];
    result.starts[axis + 1] = count;
  }
  *self = result;
}

static gboolean
pass(Factored *self, const QcNode *node)
{
  if (node->op->kind == QC_OP_TRANSPOSE) {
    transpose(self, node);
    return TRUE;
  }
  return node->op->kind == QC_OP_RESHAPE && node->n_outputs == 1 &&
         reshape(self, &node->outputs[0]->shape);
}

/* The node that alone reads the value, if the value is stored with these parameters, or NULL. */
static QcNode *
find_next(const QcLowering *self, QcValue *value, const QcQuantParams *params)
{
  QcEpilogue store = qc_epilogue_store(value);

  if (value->dtype != QC_DTYPE_FLOAT32 || !qc_graph_has_one_use(self->graph, value) ||
      qc_lowering_is_observed(self, value) ||
      (store.quantization && !qc_epilogue_keeps(&store, params)))
    return NULL;

  QcNode *reader = value->consumers->pdata[0];
  return self->done[reader->id] ? NULL : reader;
}

/* Channels that are adjacent in an image stay so. */
static QcOrder
choose_order(const Factored *self)
{
  gboolean is_image = self->rank == 4 && self->starts[2] > self->starts[1] &&
                      self->factors[self->starts[2] - 1].stride == 1;

  return is_image ? qc_order_channels_last(4) : qc_order_plain();
}

static QcView
gather(QcLowering *self, const Factored *factored, QcView source, const QcShape *shape)
{
  QcView result, target;

  source.shape.rank = factored->starts[factored->rank];
  for (int i = 0; i < source.shape.rank; i++) {
    source.shape.dims[i] = factored->factors[i].size;
    source.strides[i] = factored->factors[i].stride;
  }
  if (qc_view_reshape(&source, shape, &result))
    return result;
  result = qc_lowering_allocate(self, source.dtype, shape, choose_order(factored));
  qc_view_reshape(&result, &source.shape, &target);
  qc_lowering_convert(self, &(QcOperand){.view = source}, &target, NULL);
  return result;
}

gboolean
qc_lower_rearrangement(QcLowering *self)
{
  const QcNode *first = self->node, *last = first;
  QcOperand operand = qc_lowering_operand(self, first->inputs[0]);
  Factored factored = factor_view(&operand.view), at_last = factored;
  QcView plain;

  if (qc_view_reshape(&operand.view, &first->outputs[0]->shape, &plain))
    return FALSE;
  for (const QcNode *node = first; node && pass(&factored, node);
       node = find_next(self, node->outputs[0], operand.quantization)) {
    if (node->op->kind == QC_OP_RESHAPE) {
      last = node;
      at_last = factored;
    }
  }
  if (last == first)
    return FALSE;

  for (const QcNode *node = last; node != first; node = node->inputs[0]->producer)
    qc_lowering_mark(self, node, operand.view.dtype == QC_DTYPE_UINT8);
  qc_lowering_mark(self, first, operand.view.dtype == QC_DTYPE_UINT8);
  operand.view = gather(self, &at_last, operand.view, &last->outputs[0]->shape);
  qc_lowering_bind(self, last->outputs[0], operand);
  return TRUE;
}
