/* Constants, operators, and the conversions of a tensor's type and shape. */
#include "qc-tflite-export.h"

#include "base/qc-error.h"
#include "graph/qc-builder.h"

#include <math.h>

void
tfl_export_refuse(TflExport *self, const char *format, ...)
{
  va_list arguments;

  va_start(arguments, format);
  if (!self->error)
    self->error = g_error_new_valist(QC_ERROR, QC_ERROR_UNSUPPORTED, format, arguments);
  va_end(arguments);
}

QcQuantParams *
tfl_params_new(float scale, int zero_point)
{
  QcQuantParams *params = qc_quant_params_new("", QC_DTYPE_INT8, 1, -1);

  params->scales[0] = scale;
  params->zero_points[0] = zero_point;
  return params;
}

QcQuantParams *
tfl_params_covering(float min, float max)
{
  float low = fminf(min, 0), high = fmaxf(max, 0);
  float scale = isnormal((high - low) / G_MAXUINT8) ? (high - low) / G_MAXUINT8 : 1;

  return tfl_params_new(scale, G_MININT8 + (int)fminf(nearbyintf(-low / scale), G_MAXUINT8));
}

QcQuantParams *
tfl_params_as(const QcQuantParams *params, QcDType dtype)
{
  QcQuantParams *shifted = qc_quant_params_new("", dtype, 1, -1);
  int lowest = params->dtype == QC_DTYPE_INT8 ? G_MININT8 : 0;

  shifted->scales[0] = params->scales[0];
  shifted->zero_points[0] = params->zero_points[0] - lowest + shifted->min;
  return shifted;
}

QcQuantParams *
tfl_params_fixed(TflCode code)
{
  return code == TFL_TANH ? tfl_params_new(1 / 128.0F, 0) : tfl_params_new(1 / 256.0F, G_MININT8);
}

static TflTensor *
add_tensor(TflExport *self, const char *role, QcDType dtype, const QcShape *shape,
           QcQuantParams *params)
{
  g_autofree char *lower = g_ascii_strdown(role, -1);
  g_autofree char *name = g_strconcat(self->stem, "_", lower, NULL);
  TflTensor *tensor = tfl_file_add_tensor(self->file, name, dtype, shape);

  tensor->quantization = params ? qc_quant_params_ref(params) : NULL;
  if (tfl_dtype_to_code(dtype) < 0)
    tfl_export_refuse(self, "it computes with %s", qc_dtype_name(dtype));
  return tensor;
}

TflTensor *
tfl_export_constant(TflExport *self, const char *role, QcTensor *data)
{
  TflTensor *tensor =
      add_tensor(self, role, qc_tensor_get_dtype(data), qc_tensor_shape(data), NULL);

  tensor->constant = qc_tensor_ref(data);
  return tensor;
}

TflTensor *
tfl_export_list(TflExport *self, const gint64 *ints, gint64 count)
{
  g_autofree gint32 *narrow = g_new(gint32, count);

  for (gint64 i = 0; i < count; i++)
    narrow[i] = (gint32)ints[i];
  g_autoptr(QcTensor) data = qc_tensor_from(QC_DTYPE_INT32, &(QcShape){1, {count}}, narrow);
  return tfl_export_constant(self, "list", data);
}

static TflTensor *
quantize_constant(TflExport *self, const TflTensor *real, QcQuantParams *params)
{
  const float *numbers = qc_tensor_array(real->constant).data;
  gint64 count = qc_shape_count(&real->shape);
  g_autofree guint8 *levels = g_malloc(count);

  for (gint64 i = 0; i < count; i++) {
    float level = nearbyintf(numbers[i] / params->scales[0]) + (float)params->zero_points[0];
    levels[i] = (guint8)(int)fminf(fmaxf(level, (float)params->min), (float)params->max);
  }

  g_autoptr(QcTensor) data = qc_tensor_from(params->dtype, &real->shape, levels);
  TflTensor *tensor = tfl_export_constant(self, "constant", data);
  tensor->quantization = qc_quant_params_ref(params);
  return tensor;
}

TflTensor *
tfl_export_number(TflExport *self, float number, const TflTensor *like)
{
  g_autoptr(QcTensor) data = qc_tensor_from(QC_DTYPE_FLOAT32, &(QcShape){1, {1}}, &number);

  if (like->dtype != QC_DTYPE_FLOAT32 && !like->quantization)
    tfl_export_refuse(self, "it computes with %s", qc_dtype_name(like->dtype));
  return tfl_export_convert(self, tfl_export_constant(self, "number", data), like->quantization);
}

TflOperator *
tfl_export_emit(TflExport *self, TflCode code, const QcShape *shape, QcQuantParams *params,
                TflTensor *first, TflTensor *second)
{
  TflOperator *op = tfl_file_add_operator(self->file, code);
  QcDType real = first->quantization ? QC_DTYPE_FLOAT32 : first->dtype;

  g_ptr_array_add(op->inputs, first);
  if (second)
    g_ptr_array_add(op->inputs, second);
  g_ptr_array_add(op->outputs, add_tensor(self, tfl_schema_get(code)->name,
                                          params ? params->dtype : real, shape, params));
  return op;
}

TflTensor *
tfl_operator_result(const TflOperator *op)
{
  return op->outputs->pdata[0];
}

TflTensor *
tfl_export_map(TflExport *self, TflCode code, QcQuantParams *params, TflTensor *first,
               TflTensor *second)
{
  return tfl_operator_result(tfl_export_emit(self, code, &first->shape, params, first, second));
}

/* Where the tensor that is made from `source` by a conversion is kept; it is NULL at first. */
static TflTensor **
find_conversion(TflExport *self, const TflTensor *source, TflCode code, gconstpointer details,
                gsize size)
{
  GByteArray *key = g_byte_array_new();

  g_byte_array_append(key, (const guint8 *)(guint[]){source->id, code}, 2 * sizeof(guint));
  g_byte_array_append(key, details, size);
  g_autoptr(GBytes) bytes = g_byte_array_free_to_bytes(key);
  if (!g_hash_table_contains(self->conversions, bytes))
    g_hash_table_insert(self->conversions, g_bytes_ref(bytes), g_new0(TflTensor *, 1));
  return g_hash_table_lookup(self->conversions, bytes);
}

TflTensor *
tfl_export_convert(TflExport *self, TflTensor *tensor, QcQuantParams *params)
{
  const QcQuantParams *own = tensor->quantization;

  if (own ? params && qc_quant_params_equal(own, params)
          : !params || tensor->dtype != QC_DTYPE_FLOAT32)
    return tensor;
  if (tensor->constant && !own)
    return quantize_constant(self, tensor, params);

  TflCode code = params ? TFL_QUANTIZE : TFL_DEQUANTIZE;
  gint32 details[3] = {0};
  if (params) {
    details[0] = params->dtype;
    details[1] = tfl_word_from_float(params->scales[0]);
    details[2] = params->zero_points[0];
  }
  TflTensor **result = find_conversion(self, tensor, code, details, sizeof details);
  if (!*result)
    *result = tfl_export_map(self, code, params, tensor, NULL);
  return *result;
}

TflTensor *
tfl_export_reshape(TflExport *self, TflTensor *tensor, const QcShape *shape)
{
  if (qc_shape_equal(&tensor->shape, shape))
    return tensor;
  if (tensor->constant) {
    g_autoptr(QcTensor) data = qc_tensor_reshaped(tensor->constant, shape);
    return tfl_export_constant(self, "constant", data);
  }

  TflTensor **result =
      find_conversion(self, tensor, TFL_RESHAPE, shape->dims, shape->rank * sizeof *shape->dims);
  if (!*result) {
    TflOperator *op = tfl_export_emit(self, TFL_RESHAPE, shape, tensor->quantization, tensor,
                                      tfl_export_list(self, shape->dims, shape->rank));
    op->option_list = *shape;
    *result = tfl_operator_result(op);
  }
  return *result;
}

static TflTensor *
transpose_constant(TflExport *self, TflTensor *tensor, const int *perm, const QcShape *shape)
{
  g_autoptr(QcTensor) data =
      qc_tensor_alloc(tensor->dtype, shape, self->error ? NULL : &self->error);
  gint64 strides[QC_MAX_RANK] = {0}, places[QC_MAX_RANK] = {0}, source = 0;
  gsize item = qc_dtype_size(tensor->dtype);

  if (!data)
    return tensor;
  for (int axis = 0; axis < shape->rank; axis++)
    strides[axis] = qc_shape_product(&tensor->shape, perm[axis] + 1, shape->rank);

  const guint8 *from = qc_tensor_array(tensor->constant).data;
  guint8 *to = qc_tensor_array(data).data;
  for (gint64 i = 0, count = qc_shape_count(shape); i < count; i++) {
    memcpy(to + i * item, from + source * item, item);
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
      source += strides[axis];
      if (++places[axis] < shape->dims[axis])
        break;
      source -= strides[axis] * places[axis];
      places[axis] = 0;
    }
  }
  return tfl_export_constant(self, "constant", data);
}

TflTensor *
tfl_export_transpose(TflExport *self, TflTensor *tensor, const int *perm)
{
  QcShape shape = tfl_shape_in_order(&tensor->shape, perm);
  gint64 listed[QC_MAX_RANK];

  if (tensor->constant)
    return transpose_constant(self, tensor, perm, &shape);
  for (int axis = 0; axis < shape.rank; axis++)
    listed[axis] = perm[axis];

  TflTensor **result =
      find_conversion(self, tensor, TFL_TRANSPOSE, perm, shape.rank * sizeof *perm);
  if (!*result)
    *result =
        tfl_operator_result(tfl_export_emit(self, TFL_TRANSPOSE, &shape, tensor->quantization,
                                            tensor, tfl_export_list(self, listed, shape.rank)));
  return *result;
}

TflTensor *
tfl_export_clamp(TflExport *self, TflTensor *tensor, float min, float max)
{
  QcQuantParams *params = tensor->quantization;
  float lowest = -INFINITY, highest = INFINITY, slack = params ? params->scales[0] / 2 : 0;

  if (params)
    qc_quant_params_get_range(params, 0, &lowest, &highest);
  gboolean raises = min > lowest + slack, lowers = max < highest - slack;
  if (min == 0 && (raises || lowers) && (max == 6 || !lowers))
    return tfl_export_map(self, max == 6 ? TFL_RELU6 : TFL_RELU, params, tensor, NULL);
  if (raises)
    tensor =
        tfl_export_map(self, TFL_MAXIMUM, params, tensor, tfl_export_number(self, min, tensor));
  if (lowers)
    tensor =
        tfl_export_map(self, TFL_MINIMUM, params, tensor, tfl_export_number(self, max, tensor));
  return tensor;
}

TflTensor *
tfl_export_activate(TflExport *self, TflOperator *op, guint slot, const QcNode *clamp)
{
  float min = -INFINITY, max = INFINITY;

  if (clamp)
    qc_node_get_clamp(clamp, &min, &max);
  for (int fused = 0; fused < TFL_N_FUSED; fused++) {
    if (tfl_fused_bounds[fused][0] == min && tfl_fused_bounds[fused][1] == max) {
      op->options[slot] = fused;
      return tfl_operator_result(op);
    }
  }
  return tfl_export_clamp(self, tfl_operator_result(op), min, max);
}
