/* Convolutions and transposed convolutions, with what fuses behind them. */
#include "runtime/qc-lower-weights.h"

/* A transposed convolution with more phases is left to the reference. */
#define MAX_PHASES 4096

/* A step that is being put together. */
typedef struct {
  QcConvStep conv;
  gboolean integer;
  QcValue *result;                   /* the last value that is fused so far */
  const QcQuantParams *quantization; /* with which the step gives that; NULL for float */
  gboolean has_residual;
  QcView residual;
} Convolution;

static void
take_epilogue(QcLowering *self, Convolution *step, const QcEpilogue *epilogue)
{
  qc_lowering_mark(self, epilogue->clamp_node, step->integer);
  step->result = epilogue->value;
  step->quantization = epilogue->quantization;
}

static void
fuse_clamp(QcLowering *self, Convolution *step)
{
  QcConvStep *conv = &step->conv;
  QcEpilogue epilogue = qc_lowering_find_epilogue(self, self->node->outputs[0], step->integer);
  gint64 n_channels = qc_tensor_shape(conv->bias)->dims[0];

  conv->clamp = epilogue.clamp;
  conv->saturation = epilogue.saturation;
  for (gint64 channel = 0; step->integer && epilogue.quantization && channel < n_channels;
       channel++)
    conv->multipliers[channel] /= epilogue.quantization->scales[0];
  qc_lowering_mark(self, self->node, step->integer);
  take_epilogue(self, step, &epilogue);
}

static gboolean
take_gate(QcLowering *self, Convolution *step, const QcLayer *layer, const QcChain *chain)
{
  return step->integer && !self->fusion->of_node[self->node->id]->clamp &&
         (chain->n_channels == 1 || chain->channel_axis == 1) &&
         qc_lowering_take_gate(self, chain, layer, &step->conv);
}

static gboolean
take_table(QcLowering *self, Convolution *step, const QcChain *chain)
{
  if (chain->n_channels == 1)
    step->conv.table = qc_lowering_take_table(self, chain, step->quantization);
  return step->conv.table != NULL;
}

static void
fuse_activation(QcLowering *self, Convolution *step, const QcLayer *layer, const QcChain *chain)
{
  gboolean fused = chain->source->quantization ? take_table(self, step, chain)
                                               : take_gate(self, step, layer, chain);

  if (fused) {
    step->result = chain->result;
    step->quantization = chain->result->quantization;
  }
}

static void
fuse_quantized_gate(QcLowering *self, Convolution *step)
{
  step->conv.table = qc_lowering_take_gated_table(self, step->result, &step->result);
  step->quantization = step->result->quantization;
}

/* A step adds a quantized tensor to a quantized result, or a float tensor to a float result. */
static void
fuse_residual(QcLowering *self, Convolution *step, const QcNode *add)
{
  if (add->inputs[0] != step->result && add->inputs[1] != step->result)
    return;

  const QcValue *skip = add->inputs[0] == step->result ? add->inputs[1] : add->inputs[0];
  const QcValueState *state = &self->values[skip->id];
  const QcQuantParams *skip_params = state->operand.quantization;
  QcEpilogue epilogue =
      qc_lowering_find_epilogue(self, add->outputs[0], step->quantization != NULL);
  gboolean types_agree = step->quantization ? skip_params && epilogue.quantization
                                            : !step->result->quantization && !skip_params;
  if (!state->bound || !types_agree || !qc_view_as_image(&state->operand.view, &step->residual))
    return;

  step->has_residual = TRUE;
  step->conv.residual = qc_add_step_new(step->quantization, skip_params, &epilogue);
  qc_lowering_mark(self, add, step->quantization != NULL);
  take_epilogue(self, step, &epilogue);
}

static void
emit(QcLowering *self, const Convolution *step, const QcView *input, const QcView *output)
{
  gint64 channels = input->shape.dims[3];
  gboolean depthwise =
      channels > 1 && step->conv.groups == channels && output->shape.dims[3] == channels;
  QcStepKind kind = depthwise ? QC_STEP_DEPTHWISE : QC_STEP_CONV;

  qc_lowering_emit(self, kind, input, step->has_residual ? &step->residual : NULL, output)->conv =
      step->conv;
}

static QcView
lower_plain(QcLowering *self, Convolution *step, const QcView *input)
{
  QcView image = qc_lowering_make_image(self, input);
  QcOrder order = qc_order_channels_last(input->shape.rank);
  QcView output = qc_lowering_place(self, step->result, step->quantization, order).view;
  QcView output_image = qc_lowering_make_image(self, &output);
  emit(self, step, &image, &output_image);
  return output;
}

/* Where a Concat follows, the copy goes straight into its slice. */
static QcView
interleave_into_place(QcLowering *self, const Convolution *step, const QcView *phased)
{
  QcView output =
      qc_lowering_place(self, step->result, step->quantization, qc_order_channels_last(4)).view;
  QcView target = qc_view_permute(&output, (int[]){0, 2, 3, 1});

  qc_view_reshape(&target, &phased->shape, &target);
  qc_lowering_convert(self, &(QcOperand){.view = *phased}, &target, NULL);
  return output;
}

/* A convolution gives the phases as channels; a copy interleaves them, and padding is a crop. */
static QcView
lower_transposed(QcLowering *self, Convolution *step, const QcView *input, const QcWindow *window)
{
  const QcShape *shape = &step->result->shape;
  QcDType dtype = step->quantization ? QC_DTYPE_UINT8 : QC_DTYPE_FLOAT32;
  QcView image = qc_lowering_make_image(self, input);
  gint64 batch = shape->dims[0], channels = shape->dims[1], groups = step->conv.groups;
  gint64 size[2] = {shape->rank == 4 ? shape->dims[2] : 1, shape->dims[shape->rank - 1]}, cells[2];
  const int *stride = window->stride;

  for (int axis = 0; axis < 2; axis++) {
    gint64 input_size = image.shape.dims[1 + axis];
    cells[axis] = MAX(input_size, (window->pad_begin[axis] + size[axis] - 1) / stride[axis] + 1);
    step->conv.window.pad_begin[axis] = step->conv.window.kernel[axis] - 1;
    step->conv.window.pad_end[axis] = cells[axis] - input_size;
  }
  QcShape phased_shape = {4, {batch, cells[0], cells[1], channels * stride[0] * stride[1]}};
  QcView phased = qc_lowering_allocate(self, dtype, &phased_shape, qc_order_plain());
  emit(self, step, &image, &phased);

  QcShape split = {7, {batch, cells[0], cells[1], groups, stride[0], stride[1], channels / groups}};
  qc_view_reshape(&phased, &split, &phased);
  phased = qc_view_permute(&phased, (int[]){0, 1, 4, 2, 5, 3, 6});
  gboolean crops = cells[0] * stride[0] != size[0] || cells[1] * stride[1] != size[1];
  if (!crops && shape->rank == 4 && stride[0] * stride[1] > 1)
    return interleave_into_place(self, step, &phased);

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
  if (!qc_node_get_window(node, window) || window->pad_begin[0] < 0 || window->pad_begin[1] < 0)
    return FALSE;
  return node->op->kind == QC_OP_CONV ||
         (gint64)window->stride[0] * window->stride[1] <= MAX_PHASES;
}

gboolean
qc_lower_convolution(QcLowering *self)
{
  const QcNode *node = self->node;
  const QcFusedNode *fused = self->fusion->of_node[node->id];
  Convolution step = {0};
  QcLayer layer;
  QcWindow window;

  if (!qc_layer_describe(node, &layer) || !get_window(node, &window))
    return FALSE;

  QcOperand input = qc_lowering_operand(self, node->inputs[0]);
  if (!qc_conv_read(&step.conv, node, &layer, &window, input.quantization))
    return FALSE;
  step.integer = step.conv.multipliers != NULL;
  if (!step.integer)
    input = qc_lowering_real(self, node->inputs[0]);

  fuse_clamp(self, &step);
  if (fused->activation)
    fuse_activation(self, &step, &layer, fused->activation->chain);
  else if (step.quantization)
    fuse_quantized_gate(self, &step);
  if (fused->residual)
    fuse_residual(self, &step, fused->residual->node);

  QcView output = node->op->kind == QC_OP_CONV
                      ? lower_plain(self, &step, &input.view)
                      : lower_transposed(self, &step, &input.view, &window);
  qc_lowering_bind(self, step.result, (QcOperand){output, step.quantization});
  return TRUE;
}
