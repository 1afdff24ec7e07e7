/* The walk over a graph's nodes, the file's inputs and outputs, and its operators' versions. */
#include "qc-tflite-export.h"

#include "base/qc-error.h"
#include "graph/qc-builder.h"

/* A range that is one level short of its type's, as -127..127 is, rounds all but alike. */
static gboolean
suits_litert(const QcQuantParams *params)
{
  return qc_dtype_size(params->dtype) == 1 && params->n_scales == 1 &&
         params->max - params->min >= G_MAXUINT8 - 2;
}

static void
unref_params(gpointer params)
{
  if (params)
    qc_quant_params_unref(params);
}

static gboolean
read_values(TflExport *self, GError **error)
{
  for (guint i = 0; i < self->graph->values->len; i++) {
    const QcValue *value = self->graph->values->pdata[i];
    const QcQuantParams *params = value->constant ? NULL : value->quantization;
    if (params && !suits_litert(params))
      return qc_fail(error, QC_ERROR_UNSUPPORTED,
                     "tensor '%s' does not have 8 bits and one scale; quantize for platform litert",
                     value->name);
    if (!value->constant && qc_shape_count(&value->shape) == 0)
      return qc_fail(error, QC_ERROR_UNSUPPORTED, "tensor '%s' is empty", value->name);
    if (qc_shape_count(&value->shape) > G_MAXINT32)
      return qc_fail(error, QC_ERROR_LIMIT, "tensor '%s' is over the limit of %d elements",
                     value->name, G_MAXINT32);
    g_ptr_array_add(self->params, params ? tfl_params_as(params, QC_DTYPE_INT8) : NULL);
  }
  return TRUE;
}

/* Behind a pixel shuffle that is written with reshapes, only the sizes show a picture. */
gboolean
tfl_port_is_reordered(const QcValue *port)
{
  const gint64 *dims = port->shape.dims;

  if (port->shape.rank != 4 || g_str_equal(port->layout, "NHWC"))
    return FALSE;
  return g_str_equal(port->layout, "NCHW") || ((dims[1] == 1 || dims[1] == 3) && dims[2] > 4 &&
                                               dims[3] > 4 && !strchr(port->layout, 'C'));
}

static const int *
choose_port_order(const QcValue *port)
{
  return tfl_port_is_reordered(port) ? tfl_channels_last : tfl_plain_order;
}

static void
start_on(TflExport *self, const QcValue *value)
{
  self->stem = value->name;
  self->first_tensor = self->file->tensors->len;
}

static void
add_input(TflExport *self, const QcValue *value, QcDType ends)
{
  const int *order = choose_port_order(value);
  QcShape shape = tfl_shape_in_order(&value->shape, order);
  TflTensor *tensor = tfl_file_add_tensor(self->file, value->name, value->dtype, &shape);

  if (value->dtype == QC_DTYPE_FLOAT32 && ends != QC_DTYPE_FLOAT32 && value->quantization) {
    tensor->dtype = ends;
    tensor->quantization = tfl_params_as(value->quantization, ends);
  }
  if (tfl_dtype_to_code(tensor->dtype) < 0)
    tfl_export_refuse(self, "input '%s' is %s", value->name, qc_dtype_name(value->dtype));
  g_ptr_array_add(self->file->inputs, tensor);
  start_on(self, value);
  tfl_export_bind(self, value, tfl_view_new(tensor, &value->shape, order));
}

static void
add_output(TflExport *self, const QcValue *value, QcDType ends)
{
  start_on(self, value);
  TflView view = tfl_export_get(self, value);
  TflTensor *tensor = tfl_export_arrange(self, &view, choose_port_order(value));
  g_autoptr(QcQuantParams) params = ends != QC_DTYPE_FLOAT32 && tensor->quantization
                                        ? tfl_params_as(tensor->quantization, ends)
                                        : NULL;

  /* A port needs a tensor of its own, which an operator writes. */
  tensor = tfl_export_convert(self, tensor, params);
  if (tensor->constant || g_ptr_array_find(self->file->inputs, tensor, NULL) ||
      g_ptr_array_find(self->file->outputs, tensor, NULL)) {
    TflOperator *copy =
        tfl_export_emit(self, TFL_RESHAPE, &tensor->shape, tensor->quantization, tensor,
                        tfl_export_list(self, tensor->shape.dims, tensor->shape.rank));
    copy->option_list = tensor->shape;
    tensor = tfl_operator_result(copy);
  }
  g_free(tensor->name);
  tensor->name = g_strdup(value->name);
  g_ptr_array_add(self->file->outputs, tensor);
}

/* An integer input keeps its type, and takes the parameters that the graph reads it with. */
static gboolean
export_dequantized_input(TflExport *self, const QcNode *node)
{
  const QcQuantParams *params = node->outputs[0]->quantization;
  TflView view = tfl_export_get(self, node->inputs[0]);

  if (node->op->kind != QC_OP_DEQUANTIZE || !params || view.tensor->quantization ||
      !g_ptr_array_find(self->file->inputs, view.tensor, NULL))
    return FALSE;
  view.tensor->quantization = tfl_params_as(params, params->dtype);
  tfl_export_bind(self, node->outputs[0], view);
  return TRUE;
}

static gboolean
export_operator(TflExport *self, const QcFusedNode *fused)
{
  const QcNode *node = fused->node;

  return node->n_inputs > 0 && node->inputs[0] &&
         (tfl_export_layer(self, fused) || tfl_export_pointwise(self, node, fused->clamp) ||
          tfl_export_reduction(self, fused) || tfl_export_image_node(self, fused) ||
          tfl_export_move(self, node) || export_dequantized_input(self, node));
}

static void
export_fused(TflExport *self, const QcFusedNode *fused)
{
  const QcNode *node = fused->node;

  start_on(self, fused->output);
  if (!(fused->chain ? tfl_export_chain(self, fused->chain, &node) : export_operator(self, fused)))
    tfl_export_refuse(self, "qcore knows no LiteRT operator for it; end the model ahead of it with "
                            "the option outputs");
  g_prefix_error(&self->error, "node '%s' (%s) cannot be written as " TFL_EXTENSION ": ",
                 node->name, node->op->name);
}

static float
scale_of(const TflTensor *tensor)
{
  return tensor->quantization->scales[0];
}

/* The oldest version whose kernel takes the operator as it is. */
static int
choose_version(const TflOperator *op)
{
  const TflTensor *first = op->inputs->pdata[0], *second = tfl_operator_input(op, 1);
  gboolean integer = first->dtype == QC_DTYPE_INT8;
  int usual = integer ? MAX(tfl_schema_get(op->code)->int8_version, 1) : 1;
  const gint32 *options = op->options;

  switch (op->code) {
  case TFL_CONV_2D:
    return first->shape.dims[3] != second->shape.dims[3] ? 6 : usual;
  case TFL_DEPTHWISE_CONV_2D:
    return MAX(usual,
               1 + (options[TFL_DEPTHWISE_DILATION_H] * options[TFL_DEPTHWISE_DILATION_W] > 1));
  case TFL_TRANSPOSE_CONV:
    return options[TFL_CONV_ACTIVATION] ? 4 : 3;
  case TFL_MUL:
    return integer && scale_of(first) * scale_of(second) >= scale_of(tfl_operator_result(op))
               ? 3
               : usual;
  case TFL_DEQUANTIZE:
    return first->quantization->n_scales > 1 ? 5 : usual;
  case TFL_RESIZE_BILINEAR:
    return options[TFL_BILINEAR_HALF_PIXEL] ? 3 : usual;
  case TFL_RESIZE_NEAREST_NEIGHBOR:
    return options[TFL_NEAREST_ALIGN_CORNERS] || options[TFL_NEAREST_HALF_PIXEL] ? 3 : usual;
  case TFL_TRANSPOSE:
  case TFL_STRIDED_SLICE:
  case TFL_PAD:
  case TFL_PADV2:
    return first->shape.rank > 4 ? 4 : usual;
  default:
    return usual;
  }
}

TflFile *
tfl_graph_export(const QcGraph *graph, QcDType ends, char **float_layer, GError **error)
{
  g_autoptr(TflFile) file = tfl_file_new();
  g_autoptr(QcFusion) fusion = qc_fusion_new(graph, NULL);
  g_autofree TflView *views = g_new0(TflView, graph->values->len);
  g_autoptr(GPtrArray) params = g_ptr_array_new_with_free_func(unref_params);
  g_autoptr(GHashTable) conversions =
      g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, g_free);
  TflExport self = {
      .file = file, .graph = graph, .views = views, .params = params, .conversions = conversions};

  if (!read_values(&self, error))
    return NULL;
  for (guint i = 0; i < graph->inputs->len; i++)
    add_input(&self, graph->inputs->pdata[i], ends);
  for (guint i = 0; i < fusion->nodes->len && !self.error; i++)
    export_fused(&self, fusion->nodes->pdata[i]);
  for (guint i = 0; i < graph->outputs->len && !self.error; i++)
    add_output(&self, graph->outputs->pdata[i], ends);
  if (self.error) {
    g_propagate_error(error, self.error);
    return NULL;
  }

  tfl_file_drop_unused(file);
  tfl_file_name_tensors(file);
  for (guint i = 0; i < file->operators->len; i++)
    ((TflOperator *)file->operators->pdata[i])->version = choose_version(file->operators->pdata[i]);
  if (float_layer)
    *float_layer = g_strdup(self.float_layer);
  return g_steal_pointer(&file);
}
