/* A layer's parameters and quantization, in each dialect. */
#include "qc-paddle-export.h"

/* The scale of the input, if the layer runs on integers; otherwise 0. */
static float
find_input_scale(const QcNode *layer)
{
  const QcQuantParams *weights = layer->inputs[1]->quantization,
                      *input = layer->inputs[0]->quantization;

  return layer->inputs[1]->constant && weights && weights->dtype == QC_DTYPE_INT8 && input
             ? input->scales[0]
             : 0;
}

/* `mul` and `fc` flatten their input themselves. */
static const QcValue *
skip_flattening(const QcValue *value)
{
  const QcNode *node = value->producer;

  if (!node || node->op->kind != QC_OP_RESHAPE || node->inputs[0]->shape.rank <= 2)
    return value;

  QcShape sample = node->inputs[0]->shape;
  sample.dims[0] = 1;
  return value->shape.dims[1] > 0 && qc_shape_count(&sample) == value->shape.dims[1]
             ? node->inputs[0]
             : value;
}

const QcValue *
pd_layer_find_input(const QcNode *layer)
{
  float scale = find_input_scale(layer);
  const QcValue *input = scale > 0 ? qc_value_skip_requantize(layer->inputs[0]) : layer->inputs[0];

  if (layer->op->kind == QC_OP_GEMM && layer->inputs[1]->constant)
    input = skip_flattening(input);
  /* The tensor may have been quantized alike ahead of the flattening too. */
  if (input->quantization && input->quantization->scales[0] == scale)
    input = qc_value_skip_requantize(input);
  return input;
}

static const char *
add_floats(PdExport *self, const char *stem, const char *suffix, const float *scales, gsize count,
           float factor)
{
  g_autofree float *numbers = g_new(float, count);

  for (gsize i = 0; i < count; i++)
    numbers[i] = scales[i] * factor;
  return pd_export_parameter(self, stem, suffix, QC_DTYPE_FLOAT32, &(QcShape){1, {(gint64)count}},
                             numbers);
}

static const char *
add_thresholds(PdExport *self, const char *stem, const float *scales, gsize count)
{
  return add_floats(self, stem, "@scale", scales, count, PD_QUANTIZED_MAX);
}

static PdOp *
add_fake(PdExport *self, const char *type, const char *input, const char *output, float scale)
{
  PdOp *op = pd_export_op(self, type, "X", input, "Out", output);
  const char *threshold = add_thresholds(self, input, &scale, 1);

  pd_slot_add(op->inputs, "InScale", threshold);
  pd_slot_add(op->outputs, "OutScale", threshold);
  pd_op_set_int(op, "bit_length", 8);
  pd_op_set_bool(op, "is_test", TRUE);
  return op;
}

static PdOp *
add_linear(PdExport *self, const char *type, const char *input, const char *output,
           const char *thresholds, int axis)
{
  const QcShape *shape = &pd_program_find(self->program, thresholds)->shape;
  g_autofree gint32 *zeros = g_new0(gint32, shape->dims[0]);
  PdOp *op = pd_export_op(self, type, "X", input, "Y", output);

  pd_slot_add(op->inputs, "Scale", thresholds);
  pd_slot_add(op->inputs, "ZeroPoint",
              pd_export_parameter(self, output, "@zero_point", QC_DTYPE_INT32, shape, zeros));
  pd_op_set_int(op, "bit_length", 8);
  pd_op_set_int(op, "quant_axis", axis);
  pd_op_set_bool(op, "is_test", TRUE);
  return op;
}

static PdOp *
add_linear_pair(PdExport *self, const QcValue *input, const char *output, float scale)
{
  const char *threshold = add_thresholds(self, input->name, &scale, 1);
  const char *integers = pd_export_temporary(self, input, ".quantized");

  add_linear(self, "quantize_linear", pd_export_name(self, input), integers, threshold, -1);
  return add_linear(self, "dequantize_linear", integers, output, threshold, -1);
}

void
pd_export_fake_quantize(PdExport *self, float scale)
{
  const QcValue *input = self->input;
  const char *output = pd_export_name(self, self->node->outputs[0]);

  if (self->dialect == PD_DIALECT_FAKE) {
    add_fake(self, "fake_quantize_dequantize_moving_average_abs_max", pd_export_name(self, input),
             output, scale);
  } else if (self->dialect == PD_DIALECT_LINEAR) {
    add_linear_pair(self, input, output, scale);
  } else {
    PdOp *op = pd_export_simple(self, "clip");
    pd_op_set_float(op, "min", -PD_QUANTIZED_MAX * scale);
    pd_op_set_float(op, "max", PD_QUANTIZED_MAX * scale);
  }
}

/* Layers that read one tensor share the op. */
static const PdOp *
quantize_input(PdExport *self, float scale)
{
  const QcValue *input = self->input;
  g_autofree char *key = g_strdup_printf("%s %a", input->name, scale);
  PdOp *op = g_hash_table_lookup(self->quantizers, key);

  if (op)
    return op;
  if (self->dialect == PD_DIALECT_FAKE)
    op = add_fake(self, "fake_quantize_range_abs_max", pd_export_name(self, input),
                  pd_export_temporary(self, input, ".quantized"), scale);
  else
    op = add_linear_pair(self, input, pd_export_temporary(self, input, ".dequantized"), scale);
  g_hash_table_insert(self->quantizers, g_steal_pointer(&key), op);
  return op;
}

/* Each layer gets a copy of its own, since Paddle-Lite converts weights in place. */
static PdVariable *
add_weights(PdExport *self, gboolean as_floats)
{
  QcArray source = qc_tensor_array(self->node->inputs[1]->constant);
  gboolean transposes = qc_node_get_int(self->node, "transB", 0) != 0;
  gint64 count = qc_shape_count(&source.shape), rows = source.shape.dims[0];
  QcShape shape = transposes ? (QcShape){2, {source.shape.dims[1], rows}} : source.shape;
  QcDType dtype = as_floats ? QC_DTYPE_FLOAT32 : source.dtype;
  gsize size = qc_dtype_size(dtype);
  g_autofree guint8 *data = g_malloc_n(count, size);

  for (gint64 i = 0; i < count; i++) {
    gint64 from = transposes ? i % rows * shape.dims[0] + i / rows : i;
    if (as_floats)
      ((float *)data)[i] = ((const gint8 *)source.data)[from];
    else
      memcpy(data + i * size, (const guint8 *)source.data + from * size, size);
  }
  return pd_program_find(self->program,
                         pd_export_parameter(self, self->node->name, ".w", dtype, &shape, data));
}

static PdOp *
add_layer(PdExport *self, const PdLayerForm *form, const char *input, const char *weights,
          const char *output)
{
  PdOp *op = pd_export_op(self, form->type, form->input_slot, input, form->output_slot, output);

  pd_slot_add(op->inputs, form->weights_slot, weights);
  return op;
}

static void
mark_for_lite(PdOp *op, const PdLayerForm *form, const QcQuantParams *weights, float scale)
{
  g_autofree char *attribute = scale > 0
                                   ? g_strconcat(form->weights_slot, "0_scale", NULL)
                                   : g_strconcat(pd_slot_get(op->inputs, form->weights_slot, 0),
                                                 PD_WEIGHT_ONLY_SUFFIX, NULL);

  pd_op_set(op, attribute, PD_FLOATS, weights->scales, weights->n_scales);
  if (scale > 0) {
    pd_op_set_bool(op, "enable_int8", TRUE);
    pd_op_set_int(op, "bit_length", 8);
    pd_op_set(op, "Input0_scale", PD_FLOATS, &scale, 1);
  } else {
    pd_op_set_string(op, "quantization_type", "post_weight_channel_wise_abs_max");
    pd_op_set_int(op, "quantize_weight_bits", 8 * (gint64)qc_dtype_size(weights->dtype));
  }
}

static gint64
channel_axis(const PdExport *self)
{
  return self->node->op->kind == QC_OP_MATMUL ? self->node->outputs[0]->shape.rank - 1 : 1;
}

/* The layer works on whole numbers, and the op after it scales the sums. */
static PdOp *
add_fake_layer(PdExport *self, const PdLayerForm *form, const QcQuantParams *weights, float scale,
               const char *output)
{
  const PdOp *quantizer = quantize_input(self, scale);
  const char *integers = add_weights(self, TRUE)->name;
  const char *sums = pd_export_temporary(self, self->node->outputs[0], ".sums");
  PdOp *layer = add_layer(self, form, pd_slot_get(quantizer->outputs, "Out", 0), integers, sums);
  PdOp *op = pd_export_op(self, "fake_channel_wise_dequantize_max_abs", "X", sums, "Out", output);

  pd_slot_add(op->inputs, "Scales",
              add_thresholds(self, integers, weights->scales, weights->n_scales));
  pd_slot_add(op->inputs, "Scales", pd_slot_get(quantizer->outputs, "OutScale", 0));
  pd_op_set_pair(op, "quant_bits", 8, 8);
  pd_op_set_int(op, "quant_axis", self->node->op->kind != QC_OP_CONV);
  pd_op_set_int(op, "x_num_col_dims", channel_axis(self));
  return layer;
}

static PdOp *
add_linear_layer(PdExport *self, const PdLayerForm *form, const QcQuantParams *weights, float scale,
                 const char *output)
{
  const PdOp *quantizer = quantize_input(self, scale);
  const PdVariable *integers = add_weights(self, FALSE);
  PdVariable *real = pd_program_add_variable(self->program, integers->name, ".dequantized");

  real->shape = integers->shape;
  add_linear(self, "dequantize_linear", integers->name, real->name,
             add_thresholds(self, integers->name, weights->scales, weights->n_scales),
             self->node->op->kind != QC_OP_CONV);
  return add_layer(self, form, pd_slot_get(quantizer->outputs, "Y", 0), real->name, output);
}

static PdOp *
add_product(PdExport *self, const PdLayerForm *form, const char *output)
{
  g_autoptr(QcQuantParams) weights = pd_layer_get_weight_params(self->node);
  float scale = find_input_scale(self->node);

  if (!weights || self->dialect == PD_DIALECT_LITE) {
    const char *input = pd_export_name(self, self->input);
    PdOp *op = add_layer(self, form, input, add_weights(self, FALSE)->name, output);
    if (weights)
      mark_for_lite(op, form, weights, scale);
    return op;
  }
  if (scale <= 0)
    return NULL;
  if (self->dialect == PD_DIALECT_FAKE)
    return add_fake_layer(self, form, weights, scale, output);
  return add_linear_layer(self, form, weights, scale, output);
}

PdOp *
pd_export_layer(PdExport *self, const PdLayerForm *form)
{
  const QcValue *bias = qc_node_input(self->node, 2), *result = self->node->outputs[0];
  gboolean adds = bias && self->dialect != PD_DIALECT_LITE;
  const char *output =
      adds ? pd_export_temporary(self, result, ".product") : pd_export_name(self, result);
  PdOp *layer = add_product(self, form, output);

  if (!layer || !bias)
    return layer;

  const char *numbers =
      add_floats(self, self->node->name, ".b", qc_value_floats(bias), bias->shape.dims[0], 1);
  if (adds) {
    PdOp *op =
        pd_export_op(self, "elementwise_add", "X", output, "Out", pd_export_name(self, result));
    pd_slot_add(op->inputs, "Y", numbers);
    pd_op_set_int(op, "axis", 1);
  } else {
    pd_slot_add(layer->inputs, "Bias", numbers);
  }
  return layer;
}
