/* Reading an operator's inputs, adding nodes, and binding its outputs. */
#include "qc-tflite-import.h"

#include <math.h>

#define IMAGE_RANK 4

static const gint64 from_stored[TFL_N_LAYOUTS][IMAGE_RANK] = {
    [TFL_LAYOUT_CHANNELS_FIRST] = {0, 3, 1, 2},
    [TFL_LAYOUT_LAST_AXIS_FIRST] = {3, 0, 1, 2},
};
static const gint64 to_channels_last[IMAGE_RANK] = {0, 2, 3, 1};

QcValue *
tfl_import_fail(TflImport *self, QcError code, const char *format, ...)
{
  va_list arguments;

  va_start(arguments, format);
  if (!self->error)
    self->error = g_error_new_valist(QC_ERROR, code, format, arguments);
  va_end(arguments);
  return self->graph->values->pdata[0];
}

/* Numbered, since an operator may add thousands of values and the graph would search for a free
 * name. */
static char *
name_value(const TflImport *self, const char *role)
{
  g_autofree char *lower = g_ascii_strdown(role, -1);

  return g_strdup_printf("%s_%s_%u", self->stem, lower, self->graph->values->len);
}

static QcValue *
add_numbers(TflImport *self, QcDType dtype, const QcShape *shape, gconstpointer data)
{
  g_autoptr(QcTensor) tensor = qc_tensor_from(dtype, shape, data);
  g_autofree char *name = name_value(self, "constant");

  return qc_graph_add_constant(self->graph, name, tensor);
}

QcValue *
tfl_import_ints(TflImport *self, const gint64 *ints, gsize count)
{
  return add_numbers(self, QC_DTYPE_INT64, &(QcShape){1, {(gint64)count}}, ints);
}

QcValue *
tfl_import_int(TflImport *self, gint64 number)
{
  return add_numbers(self, QC_DTYPE_INT64, &(QcShape){0}, &number);
}

QcValue *
tfl_import_float(TflImport *self, float number)
{
  return add_numbers(self, QC_DTYPE_FLOAT32, &(QcShape){0}, &number);
}

QcNode *
tfl_import_node(TflImport *self, const char *op, QcValue *first, QcValue *second)
{
  g_autofree char *name = name_value(self, op);
  QcNode *node = qc_graph_add_node(self->graph, op, name);

  qc_node_set_input(node, 0, first);
  if (second)
    qc_node_set_input(node, 1, second);
  qc_node_set_output(node, 0, qc_graph_add_value(self->graph, name));
  return node;
}

QcValue *
tfl_import_finish(TflImport *self, QcNode *node)
{
  if (!self->error)
    qc_node_infer(node, &self->error);
  return node->outputs[0];
}

QcValue *
tfl_import_apply(TflImport *self, const char *op, QcValue *first, QcValue *second)
{
  return tfl_import_finish(self, tfl_import_node(self, op, first, second));
}

QcValue *
tfl_import_apply_with(TflImport *self, const char *op, QcValue *first, QcValue *second,
                      const char *attribute, gint64 number)
{
  QcNode *node = tfl_import_node(self, op, first, second);

  qc_node_set_int(node, attribute, number);
  return tfl_import_finish(self, node);
}

QcValue *
tfl_import_reshape(TflImport *self, QcValue *value, const QcShape *shape)
{
  return tfl_import_apply(self, "Reshape", value,
                          tfl_import_ints(self, shape->dims, MAX(shape->rank, 0)));
}

QcValue *
tfl_import_transpose(TflImport *self, QcValue *value, const gint64 *perm, gsize rank)
{
  QcNode *node = tfl_import_node(self, "Transpose", value, NULL);

  qc_node_set_ints(node, "perm", perm, rank);
  return tfl_import_finish(self, node);
}

QcValue *
tfl_import_slice(TflImport *self, QcValue *value, gint64 axis, gint64 start, gint64 end)
{
  QcNode *node = tfl_import_node(self, "Slice", value, tfl_import_ints(self, &start, 1));

  qc_node_set_input(node, 2, tfl_import_ints(self, &end, 1));
  qc_node_set_input(node, 3, tfl_import_ints(self, &axis, 1));
  return tfl_import_finish(self, node);
}

QcValue *
tfl_import_clamp(TflImport *self, QcValue *value, float min, float max)
{
  if (min == 0 && isinf(max))
    return tfl_import_apply(self, "Relu", value, NULL);

  QcNode *node = tfl_import_node(self, "Clip", value, tfl_import_float(self, min));
  qc_node_set_input(node, 2, tfl_import_float(self, max));
  return tfl_import_finish(self, node);
}

QcValue *
tfl_import_activate(TflImport *self, QcValue *value, guint slot)
{
  const QcQuantParams *params = ((const TflTensor *)self->op->outputs->pdata[0])->quantization;
  gint32 fused = self->op->options[slot];
  float min = -INFINITY, max = INFINITY;

  if (fused >= TFL_N_FUSED)
    return tfl_import_fail(self, QC_ERROR_UNSUPPORTED, "its fused activation is number %d", fused);

  /* Where saturation does the same, a clamp would only keep other runtimes from fusing. */
  const float *bounds = tfl_fused_bounds[fused];
  float slack = params ? params->scales[0] / 2 : 0;
  if (params)
    qc_quant_params_get_range(params, 0, &min, &max);
  if (min >= bounds[0] - slack && max <= bounds[1] + slack)
    return value;
  return tfl_import_clamp(self, value, bounds[0], bounds[1]);
}

static QcValue *
add_zero_points(TflImport *self, const QcQuantParams *params, const QcShape *shape)
{
  g_autofree guint8 *bytes = g_malloc(params->n_scales);

  for (gsize i = 0; i < params->n_scales; i++)
    bytes[i] = (guint8)params->zero_points[i];
  return add_numbers(self, params->dtype, shape, bytes);
}

static void
rename_after(TflImport *self, QcValue *value, const char *stem, const char *role)
{
  g_autofree char *name = g_strconcat(stem, "_", role, NULL);

  qc_graph_rename_value(self->graph, value, name);
}

/* Scales and tensors have the names that qcore's own QDQ files give them. */
static QcNode *
add_linear(TflImport *self, const char *op, QcValue *input, const QcQuantParams *params, int axis)
{
  QcShape shape = {.rank = params->n_scales > 1, .dims = {(gint64)params->n_scales}};
  QcValue *scales = add_numbers(self, QC_DTYPE_FLOAT32, &shape, params->scales);
  QcNode *node = tfl_import_node(self, op, input, scales);

  rename_after(self, scales, self->stem, "scale");
  if (params->dtype != QC_DTYPE_INT32)
    qc_node_set_input(node, 2, add_zero_points(self, params, &shape));
  if (params->n_scales > 1)
    qc_node_set_int(node, "axis", axis);
  return node;
}

QcValue *
tfl_import_dequantize(TflImport *self, QcValue *integers, const QcQuantParams *params, int axis)
{
  QcNode *node = add_linear(self, "DequantizeLinear", integers, params, axis);

  rename_after(self, node->outputs[0], self->stem, "dequantized");
  return tfl_import_finish(self, node);
}

QcValue *
tfl_import_round(TflImport *self, QcValue *value, const TflTensor *tensor)
{
  if (!tensor->quantization)
    return value;

  QcNode *quantize = add_linear(self, "QuantizeLinear", value, tensor->quantization, -1);
  QcNode *dequantize = tfl_import_node(self, "DequantizeLinear", tfl_import_finish(self, quantize),
                                       quantize->inputs[1]);
  qc_node_set_input(dequantize, 2, qc_node_input(quantize, 2));
  rename_after(self, quantize->outputs[0], self->stem, "quantized");
  rename_after(self, dequantize->outputs[0], self->stem, "dequantized");
  return tfl_import_finish(self, dequantize);
}

static gboolean
takes_bias(const TflOperator *op)
{
  return op && (op->code == TFL_CONV_2D || op->code == TFL_DEPTHWISE_CONV_2D ||
                op->code == TFL_TRANSPOSE_CONV || op->code == TFL_FULLY_CONNECTED);
}

/* A constant of fewer axes is broadcast over an image from the right. */
static QcValue *
transpose_constant(TflImport *self, QcValue *value, const gint64 *perm, int *axis)
{
  QcShape shape = {IMAGE_RANK, {1, 1, 1, 1}};
  int added = IMAGE_RANK - value->shape.rank, stored_axis = *axis + added;

  if (added < 0)
    return tfl_import_fail(self, QC_ERROR_INVALID_MODEL, "'%s' has over four axes", value->name);
  memcpy(shape.dims + added, value->shape.dims, value->shape.rank * sizeof *shape.dims);
  for (int place = 0; place < IMAGE_RANK; place++)
    if (perm[place] == stored_axis)
      *axis = place;
  return tfl_import_transpose(self, added > 0 ? tfl_import_reshape(self, value, &shape) : value,
                              perm, IMAGE_RANK);
}

/* The integers are transposed ahead of DequantizeLinear, so that this folds into the constant. */
static QcValue *
add_constant(TflImport *self, const TflTensor *tensor, TflLayout layout)
{
  const QcQuantParams *params = tensor->quantization;
  const char *stem = self->stem;
  int axis = params ? params->axis : -1;

  self->stem = tensor->name;
  g_autofree char *name = name_value(self, "stored");
  QcValue *value = qc_graph_add_constant(self->graph, name, tensor->constant);
  if (layout != TFL_LAYOUT_STORED &&
      (tensor->shape.rank == IMAGE_RANK || qc_shape_count(&tensor->shape) != 1))
    value = transpose_constant(self, value, from_stored[layout], &axis);
  if (tensor->dtype == QC_DTYPE_FLOAT16)
    value = tfl_import_apply_with(self, "Cast", value, NULL, "to", QC_DTYPE_FLOAT32);

  /* Converters leave scales on some lists of sizes too. */
  if (params && (tensor->dtype != QC_DTYPE_INT32 || takes_bias(self->op))) {
    rename_after(self, value, tensor->name, "quantized");
    value = tfl_import_dequantize(self, value, params, axis);
  } else {
    qc_graph_rename_value(self->graph, value, tensor->name);
  }
  self->stem = stem;
  return value;
}

QcValue *
tfl_import_tensor(TflImport *self, const TflTensor *tensor, TflLayout layout)
{
  const TflTensor *constant = self->slots[tensor->id].constant;
  TflSlot *slot = &self->slots[constant ? constant->id : tensor->id];
  QcValue **values = slot->values;

  if (tensor->obstacle)
    return tfl_import_fail(self, QC_ERROR_UNSUPPORTED, "tensor '%s' %s", tensor->name,
                           tensor->obstacle);
  if (values[layout])
    return values[layout];
  if (constant)
    return values[layout] = add_constant(self, constant, layout);
  if (!values[slot->native])
    return tfl_import_fail(self, QC_ERROR_INVALID_MODEL, "tensor '%s' is read before it is written",
                           tensor->name);

  if (!values[TFL_LAYOUT_STORED])
    values[TFL_LAYOUT_STORED] =
        tfl_import_transpose(self, values[slot->native], to_channels_last, IMAGE_RANK);
  if (!values[layout])
    values[layout] =
        tfl_import_transpose(self, values[TFL_LAYOUT_STORED], from_stored[layout], IMAGE_RANK);
  return values[layout];
}

static QcValue *
read_input(TflImport *self, guint index, TflLayout layout)
{
  const TflTensor *tensor = tfl_operator_input(self->op, index);

  if (!tensor)
    return tfl_import_fail(self, QC_ERROR_INVALID_MODEL, "input %u is missing", index + 1);
  return tfl_import_tensor(self, tensor, layout);
}

QcValue *
tfl_import_input(TflImport *self, guint index)
{
  return read_input(self, index, self->layout);
}

QcValue *
tfl_import_input_indices(TflImport *self, guint index)
{
  return tfl_import_apply_with(self, "Cast", read_input(self, index, TFL_LAYOUT_STORED), NULL, "to",
                               QC_DTYPE_INT64);
}

int
tfl_import_input_ints(TflImport *self, guint index, gint64 ints[2 * QC_MAX_RANK])
{
  const QcValue *value = tfl_import_input_indices(self, index);
  gint64 count = qc_shape_count(&value->shape);

  memset(ints, 0, 2 * QC_MAX_RANK * sizeof *ints);
  if (self->error || !value->known || count > 2 * QC_MAX_RANK) {
    tfl_import_fail(self, QC_ERROR_UNSUPPORTED, "input %u is not a short, constant list",
                    index + 1);
    return 0;
  }
  const gint64 *known = qc_tensor_array(value->known).data;
  for (gint64 i = 0; i < count; i++)
    ints[i] = CLAMP(known[i], G_MININT32, G_MAXINT32);
  return (int)count;
}

gint64
tfl_import_axis(const TflImport *self, gint64 axis)
{
  if (self->layout == TFL_LAYOUT_STORED || axis < -IMAGE_RANK || axis >= IMAGE_RANK)
    return axis;
  return to_channels_last[(axis + IMAGE_RANK) % IMAGE_RANK];
}

/* Whether the value is already on the levels of `params`, as int8 or as uint8. */
static gboolean
is_rounded_like(const QcValue *value, const QcQuantParams *params)
{
  const QcNode *node = value->producer;

  if (!params || !node || !qc_node_is(node, "DequantizeLinear") || !qc_node_constant(node, 2) ||
      node->inputs[1]->shape.rank != 0)
    return FALSE;

  QcArray zero_point = qc_tensor_array(qc_node_constant(node, 2));
  int level = zero_point.dtype == QC_DTYPE_INT8 ? *(gint8 *)zero_point.data - G_MININT8
                                                : *(guint8 *)zero_point.data;
  return *qc_value_floats(node->inputs[1]) == params->scales[0] &&
         level == params->zero_points[0] - params->min;
}

/* Zeros need no rounding, and padding folds into a convolution only if nothing lies between. */
static gboolean
folds_into_readers(const TflImport *self, const TflTensor *tensor)
{
  return self->op->code == TFL_PAD && self->slots[tensor->id].only_convolved;
}

void
tfl_import_bind(TflImport *self, guint index, QcValue *value)
{
  if (self->error || index >= self->op->outputs->len)
    return;

  const TflTensor *tensor = self->op->outputs->pdata[index];
  TflSlot *slot = &self->slots[tensor->id];
  if (tensor->obstacle || slot->constant || slot->values[slot->native]) {
    tfl_import_fail(self, QC_ERROR_UNSUPPORTED, "tensor '%s' %s", tensor->name,
                    tensor->obstacle ? tensor->obstacle : "is written twice");
    return;
  }

  self->stem = tensor->name;
  QcNode *producer = value->producer;
  if (producer && producer->id >= self->first_node && producer->op->kind != QC_OP_DEQUANTIZE) {
    qc_graph_rename_value(self->graph, value, tensor->name);
    g_free(producer->name);
    producer->name = g_strdup(tensor->name);
  }
  if (!is_rounded_like(value, tensor->quantization) && !folds_into_readers(self, tensor))
    value = tfl_import_round(self, value, tensor);
  slot->native = self->layout;
  slot->values[slot->native] = value;
}
