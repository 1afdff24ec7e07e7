/* Convolutions, transposed convolutions and matrix products, with what fuses behind them. */
#include "runtime/qc-lower-weights.h"

/* A transposed convolution with more phases is left to the reference. */
#define MAX_PHASES 4096

typedef struct {
  QcConvStep conv;
  gboolean integer;
  QcValue *result; /* the last value that is fused so far */
  gboolean has_residual;
  QcView residual;
} Fusion;

/* The real value that a fused result goes on as, if nothing else needs its codes. */
static QcValue *
follow(QcLowering *self, const Fusion *fusion, QcAffine *affine)
{
  if (fusion->result->dtype == QC_DTYPE_FLOAT32)
    return fusion->integer ? NULL : fusion->result;

  QcNode *next = qc_lowering_sole_consumer(self, fusion->result);
  return next && qc_node_get_affine(next, affine) ? next->outputs[0] : NULL;
}

static QcNode *
first_consumer(const QcValue *value)
{
  QcNode *first = NULL;

  for (guint i = 0; i < value->consumers->len; i++)
    if (!first || ((QcNode *)value->consumers->pdata[i])->id < first->id)
      first = value->consumers->pdata[i];
  return first;
}

static void
fuse_table(QcLowering *self, Fusion *fusion)
{
  QcAffine affine;
  QcTableMatch match;
  QcValue *real = fusion->integer ? follow(self, fusion, &affine) : NULL;
  QcNode *first = real ? first_consumer(real) : NULL;

  if (!first || !qc_chain_find(self->graph, first, &match.chain) || match.chain.n_channels > 1 ||
      !qc_chain_owns_source(self->graph, &match.chain) ||
      !qc_lowering_match_table(self, first, affine, &match))
    return;
  qc_lowering_mark(self, real->producer, TRUE);
  qc_lowering_take_table(self, &match);
  fusion->conv.table = match.tables;
  fusion->result = match.sink.value;
}

/* An addend that is computed already, though its DequantizeLinear may come later. */
static gboolean
find_ready_operand(QcLowering *self, const QcValue *value, QcOperand *operand)
{
  const QcNode *producer = value->producer;

  if (self->slots[value->id].bound) {
    *operand = self->slots[value->id].operand;
    return TRUE;
  }
  if (!producer || producer->op->kind != QC_OP_DEQUANTIZE ||
      !self->slots[producer->inputs[0]->id].bound)
    return FALSE;
  *operand =
      (QcOperand){.view = self->slots[producer->inputs[0]->id].operand.view, .encoded = TRUE};
  return qc_node_get_affine(producer, &operand->affine);
}

static void
fuse_residual(QcLowering *self, Fusion *fusion)
{
  QcAffine affine;
  QcOperand addend;
  QcAddMatch match;
  QcValue *real = follow(self, fusion, &affine);
  QcNode *add = real ? qc_lowering_sole_consumer(self, real) : NULL;

  if (!add || add->op->kind != QC_OP_ADD || add->n_inputs != 2)
    return;
  const QcValue *other = add->inputs[add->inputs[0] == real];
  if (!qc_shape_equal(&other->shape, &real->shape) || !find_ready_operand(self, other, &addend) ||
      addend.encoded != fusion->integer || !qc_view_as_image(&addend.view, &fusion->residual) ||
      !qc_lowering_match_add(self, add, fusion->integer ? &affine : NULL, &addend.affine, &match))
    return;

  qc_lowering_mark(self, real->producer, fusion->integer);
  qc_lowering_mark(self, add, fusion->integer);
  qc_lowering_take_sink(self, &match.sink, fusion->integer);
  fusion->has_residual = TRUE;
  fusion->conv.residual = match.step;
  fusion->result = match.sink.value;
}

static void
fuse_sink(QcLowering *self, Fusion *fusion)
{
  QcConvStep *conv = &fusion->conv;
  QcSink sink = qc_lowering_find_sink(self, self->node->outputs[0], fusion->integer);

  conv->clamp = sink.clamp;
  conv->saturation = sink.saturation;
  for (gint64 channel = 0; sink.quantize_node && channel < qc_tensor_shape(conv->bias)->dims[0];
       channel++)
    conv->multipliers[channel] /= sink.affine.scale;
  qc_lowering_mark(self, self->node, fusion->integer);
  qc_lowering_take_sink(self, &sink, fusion->integer);
  fusion->result = sink.value;
}

static void
emit(QcLowering *self, const Fusion *fusion, const QcView *input, const QcView *output)
{
  gint64 channels = input->shape.dims[3];
  gboolean depthwise =
      channels > 1 && fusion->conv.groups == channels && output->shape.dims[3] == channels;
  QcStepKind kind = depthwise ? QC_STEP_DEPTHWISE : QC_STEP_CONV;

  qc_lowering_emit(self, kind, input, fusion->has_residual ? &fusion->residual : NULL, output)
      ->conv = fusion->conv;
}

static QcView
lower_plain(QcLowering *self, Fusion *fusion, const QcView *input)
{
  QcView image = qc_lowering_make_image(self, input);

  fuse_residual(self, fusion);
  QcView output =
      qc_lowering_place(self, fusion->result, qc_order_channels_last(input->shape.rank));
  QcView output_image = qc_lowering_make_image(self, &output);
  emit(self, fusion, &image, &output_image);
  return output;
}

/* The rows of a dense matrix, as the pixels of an image. */
static QcView
rows_as_image(const QcView *matrix)
{
  int last = matrix->shape.rank - 1;
  QcShape shape = {4, {1, 1, qc_shape_product(&matrix->shape, 0, last), matrix->shape.dims[last]}};
  QcView image = qc_view_dense(matrix->buffer, matrix->dtype, &shape, qc_order_plain());

  image.offset = matrix->offset;
  return image;
}

static QcView
lower_product(QcLowering *self, Fusion *fusion, const QcView *input)
{
  QcView matrix = qc_lowering_make_dense(self, input, qc_order_plain());
  QcView output = qc_lowering_place(self, fusion->result, qc_order_plain());
  QcView image = rows_as_image(&matrix), output_image = rows_as_image(&output);

  emit(self, fusion, &image, &output_image);
  return output;
}

/* A convolution gives the phases as channels; a copy interleaves them, and padding is a crop. */
static QcView
lower_transposed(QcLowering *self, Fusion *fusion, const QcView *input, const QcWindow *window)
{
  const QcShape *shape = &fusion->result->shape;
  QcDType dtype = fusion->result->dtype == QC_DTYPE_FLOAT32 ? QC_DTYPE_FLOAT32 : QC_DTYPE_UINT8;
  QcView image = qc_lowering_make_image(self, input);
  gint64 batch = shape->dims[0], channels = shape->dims[1], groups = fusion->conv.groups;
  gint64 size[2] = {shape->rank == 4 ? shape->dims[2] : 1, shape->dims[shape->rank - 1]}, cells[2];
  const int *stride = window->stride;

  for (int axis = 0; axis < 2; axis++) {
    gint64 input_size = image.shape.dims[1 + axis];
    cells[axis] = MAX(input_size, (window->pad_begin[axis] + size[axis] - 1) / stride[axis] + 1);
    fusion->conv.window.pad_begin[axis] = fusion->conv.window.kernel[axis] - 1;
    fusion->conv.window.pad_end[axis] = cells[axis] - input_size;
  }
  QcShape phased_shape = {4, {batch, cells[0], cells[1], channels * stride[0] * stride[1]}};
  QcView phased = qc_lowering_allocate(self, dtype, &phased_shape, qc_order_plain());
  emit(self, fusion, &image, &phased);

  QcShape split = {7, {batch, cells[0], cells[1], groups, stride[0], stride[1], channels / groups}};
  qc_view_reshape(&phased, &split, &phased);
  phased = qc_view_permute(&phased, (int[]){0, 1, 4, 2, 5, 3, 6});
  QcView whole = qc_lowering_make_dense(self, &phased, qc_order_plain());
  qc_view_reshape(
      &whole, &(QcShape){4, {batch, cells[0] * stride[0], cells[1] * stride[1], channels}}, &whole);
  for (int axis = 0; axis < 2; axis++)
    whole = qc_view_narrow(&whole, 1 + axis, window->pad_begin[axis], size[axis], 1);
  whole = qc_view_permute(&whole, (int[]){0, 3, 1, 2});
  qc_view_reshape(&whole, shape, &whole);
  return whole;
}

static gboolean
get_window(const QcNode *node, QcWindow *window)
{
  QcOpKind kind = node->op->kind;

  *window = (QcWindow){{1, 1}, {1, 1}, {1, 1}, {0, 0}, {0, 0}};
  if (kind == QC_OP_GEMM || kind == QC_OP_MATMUL)
    return TRUE;
  if (!qc_node_get_window(node, window) || window->pad_begin[0] < 0 || window->pad_begin[1] < 0)
    return FALSE;
  return kind == QC_OP_CONV || (gint64)window->stride[0] * window->stride[1] <= MAX_PHASES;
}

gboolean
qc_lower_convolution(QcLowering *self)
{
  const QcNode *node = self->node;
  Fusion fusion = {0};
  QcLayer layer;
  QcWindow window;

  if (!qc_layer_describe(node, &layer) || !get_window(node, &window))
    return FALSE;

  QcOperand input = qc_lowering_operand(self, node->inputs[0]);
  fusion.integer = input.encoded && qc_conv_read_integer(&fusion.conv, node, &layer, input.affine);
  if (!fusion.integer)
    qc_conv_step_clear(&fusion.conv);
  if (!(fusion.integer || qc_conv_read_float(&fusion.conv, node, &layer)) ||
      !qc_conv_arrange(&fusion.conv, &layer, &window)) {
    qc_conv_step_clear(&fusion.conv);
    return FALSE;
  }
  if (!fusion.integer)
    input.view = qc_lowering_real(self, node->inputs[0]);

  fuse_sink(self, &fusion);
  fuse_table(self, &fusion);

  QcView output;
  if (node->op->kind == QC_OP_CONV)
    output = lower_plain(self, &fusion, &input.view);
  else if (node->op->kind == QC_OP_CONV_TRANSPOSE)
    output = lower_transposed(self, &fusion, &input.view, &window);
  else
    output = lower_product(self, &fusion, &input.view);
  qc_lowering_bind(self, fusion.result, (QcOperand){.view = output});
  return TRUE;
}
