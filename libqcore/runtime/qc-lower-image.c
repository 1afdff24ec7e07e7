/* Pools and resizing. */
#include "qgraph/qc-layer.h"
#include "runtime/qc-lowering.h"

static gboolean
has_image_type(const QcValue *value)
{
  QcDType dtype = value->dtype;

  return (value->shape.rank == 3 || value->shape.rank == 4) &&
         (dtype == QC_DTYPE_FLOAT32 || dtype == QC_DTYPE_UINT8 || dtype == QC_DTYPE_INT8);
}

/* Emits an image step whose result keeps the input's quantization, if it has one. */
static QcStep *
emit_passive(QcLowering *self, QcStepKind kind, QcOperand *operand)
{
  const QcValue *result = self->node->outputs[0];
  QcView input = qc_lowering_make_image(self, &operand->view);

  *operand = qc_lowering_place(self, result, operand->quantization,
                               qc_order_channels_last(result->shape.rank));
  QcView output = qc_lowering_make_image(self, &operand->view);
  qc_lowering_mark(self, self->node, input.dtype == QC_DTYPE_UINT8);
  return qc_lowering_emit(self, kind, &input, NULL, &output);
}

/* How many of the window's taps fall inside the image, or inside it and its padding. */
static int
count_taps(const QcNode *node, const QcWindow *window, int axis, gint64 position,
           gboolean with_padding)
{
  gint64 first = with_padding ? -window->pad_begin[axis] : 0;
  gint64 end = qc_spatial_size(node->inputs[0], axis) + (with_padding ? window->pad_end[axis] : 0);
  gint64 place = position * window->stride[axis] - window->pad_begin[axis];
  int count = 0;

  for (int tap = 0; tap < window->kernel[axis]; tap++, place += window->dilation[axis])
    count += place >= first && place < end;
  return count;
}

static gboolean
every_window_sees_image(const QcNode *node, const QcWindow *window)
{
  for (int axis = 0; axis < 2; axis++)
    for (gint64 position = 0; position < qc_spatial_size(node->outputs[0], axis); position++)
      if (count_taps(node, window, axis, position, FALSE) == 0)
        return FALSE;
  return TRUE;
}

static float *
average_multipliers(const QcNode *node, const QcWindow *window, float input_scale,
                    float output_scale)
{
  gboolean with_padding = qc_node_get_int(node, "count_include_pad", 0) != 0;
  gint64 height = qc_spatial_size(node->outputs[0], 0),
         width = qc_spatial_size(node->outputs[0], 1);
  float *multipliers = g_try_new(float, height *width);

  for (gint64 row = 0; multipliers && row < height; row++) {
    gint64 rows = count_taps(node, window, 0, row, with_padding);
    for (gint64 column = 0; column < width; column++) {
      float count = (float)(rows * count_taps(node, window, 1, column, with_padding));
      multipliers[row * width + column] = input_scale / (output_scale * count);
    }
  }
  return multipliers;
}

static gboolean
lower_average(QcLowering *self, const QcWindow *window, QcOperand input)
{
  QcNode *node = self->node;
  gboolean sum_fits = (gint64)window->kernel[0] * window->kernel[1] <= G_MAXINT32 / 255;
  QcEpilogue epilogue =
      qc_lowering_find_epilogue(self, node->outputs[0], input.quantization && sum_fits);
  gboolean integer = input.quantization && epilogue.quantization;
  float *multipliers =
      average_multipliers(node, window, integer ? input.quantization->scales[0] : 1,
                          integer ? epilogue.quantization->scales[0] : 1);

  if (!multipliers)
    return FALSE;
  if (!integer) {
    input = qc_lowering_real(self, node->inputs[0]);
    epilogue = (QcEpilogue){.value = node->outputs[0]};
  }

  QcView image = qc_lowering_make_image(self, &input.view);
  QcOperand output = qc_lowering_place(self, epilogue.value, epilogue.quantization,
                                       qc_order_channels_last(input.view.shape.rank));
  QcView output_image = qc_lowering_make_image(self, &output.view);
  qc_lowering_emit(self, QC_STEP_AVERAGE_POOL, &image, NULL, &output_image)->pool =
      (QcPoolStep){.window = *window,
                   .input_zero_point = qc_unsigned_zero_point(input.quantization),
                   .multipliers = multipliers,
                   .saturation = epilogue.saturation};

  qc_lowering_mark(self, node, integer);
  qc_lowering_mark(self, epilogue.clamp_node, integer);
  qc_lowering_bind(self, epilogue.value, output);
  return TRUE;
}

gboolean
qc_lower_pool(QcLowering *self)
{
  QcNode *node = self->node;
  QcWindow window;

  if (!has_image_type(node->inputs[0]) || (node->n_outputs > 1 && node->outputs[1]) ||
      !qc_node_get_window(node, &window) || !every_window_sees_image(node, &window))
    return FALSE;

  QcOperand operand = qc_lowering_operand(self, node->inputs[0]);
  if (node->op->kind == QC_OP_AVERAGE_POOL)
    return node->inputs[0]->dtype == QC_DTYPE_FLOAT32 && lower_average(self, &window, operand);

  emit_passive(self, QC_STEP_MAX_POOL, &operand)->pool.window = window;
  qc_lowering_bind(self, node->outputs[0], operand);
  return TRUE;
}

static QcResizeTap *
read_taps(const QcNode *node, int axis, gboolean *nearest)
{
  gint64 count = node->outputs[0]->shape.dims[axis];
  g_autofree QcResizeTap *taps = g_try_new(QcResizeTap, count);

  if (!taps || !qc_node_get_resize_taps(node, axis, taps))
    return NULL;
  for (gint64 i = 0; i < count; i++)
    *nearest &= taps[i].weight == 0;
  return g_steal_pointer(&taps);
}

static gboolean
keeps_axis(const QcNode *node, int axis)
{
  gboolean kept = node->inputs[0]->shape.dims[axis] == node->outputs[0]->shape.dims[axis];
  g_autofree QcResizeTap *taps = read_taps(node, axis, &kept);

  for (gint64 i = 0; taps && i < node->outputs[0]->shape.dims[axis]; i++)
    kept &= taps[i].low == i;
  return taps && kept;
}

gboolean
qc_lower_resize(QcLowering *self)
{
  QcNode *node = self->node;
  int rank = node->inputs[0]->shape.rank;
  gboolean nearest = TRUE;

  if (!has_image_type(node->inputs[0]) || !keeps_axis(node, 0) || !keeps_axis(node, 1))
    return FALSE;
  g_autofree QcResizeTap *rows = rank == 4 ? read_taps(node, 2, &nearest) : g_new0(QcResizeTap, 1);
  g_autofree QcResizeTap *columns = read_taps(node, rank - 1, &nearest);
  if (!rows || !columns)
    return FALSE;

  /* Interpolating quantized values rounds them, which is right only if the output has their scale.
   */
  QcOperand operand = qc_lowering_operand(self, node->inputs[0]);
  QcEpilogue epilogue = qc_lowering_find_epilogue(self, node->outputs[0], TRUE);
  if (!nearest && !qc_epilogue_keeps(&epilogue, operand.quantization))
    operand = qc_lowering_real(self, node->inputs[0]);

  emit_passive(self, QC_STEP_RESIZE, &operand)->resize =
      (QcResizeStep){nearest, g_steal_pointer(&rows), g_steal_pointer(&columns)};
  qc_lowering_bind(self, node->outputs[0], operand);
  return TRUE;
}
