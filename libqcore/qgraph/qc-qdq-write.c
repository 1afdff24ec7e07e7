/* From a quantized graph to QDQ. Nothing else in the library writes those nodes for a tensor. */
#include "graph/ops/qc-array.h"
#include "graph/qc-passes.h"
#include "qgraph/qc-quantized-graph.h"

#include <math.h>

#define FIRST_OPSET_WITH_INT16 21

/* The constants that the nodes of one set of parameters read. */
typedef struct {
  QcValue *scale, *zero_point;
} Constants;

typedef struct {
  QcGraph *graph;        /* a copy of the quantized graph, with the same ids */
  GHashTable *constants; /* from QcQuantParams, which tensors may share, to their Constants */
  gboolean has_16_bits;
} Writer;

/* One tensor that is being written. */
typedef struct {
  QcGraph *graph;
  const QcQuantParams *params;
  Constants constants;
  const char *stem; /* new values are named after it */
} Tensor;

static QcValue *
add_numbers(QcGraph *graph, const char *stem, const char *role, QcDType dtype, const QcShape *shape,
            gconstpointer data)
{
  g_autoptr(QcTensor) tensor = qc_tensor_from(dtype, shape, data);

  return qc_graph_derive_constant(graph, stem, role, tensor);
}

static Constants
add_constants(Writer *writer, const QcQuantParams *params)
{
  QcShape shape = {.rank = params->axis >= 0, .dims = {(gint64)params->n_scales}};
  Constants constants = {
      .scale = add_numbers(writer->graph, params->name, "scale", QC_DTYPE_FLOAT32, &shape,
                           params->scales),
  };

  writer->has_16_bits |= qc_dtype_size(params->dtype) == 2;
  if (params->dtype == QC_DTYPE_INT32)
    return constants;

  g_autofree gpointer zero_points = g_malloc_n(params->n_scales, qc_dtype_size(params->dtype));
  qc_convert(zero_points, params->dtype, params->zero_points, QC_DTYPE_INT32, params->n_scales);
  constants.zero_point =
      add_numbers(writer->graph, params->name, "zero_point", params->dtype, &shape, zero_points);
  return constants;
}

static Constants
share_constants(Writer *writer, const QcQuantParams *params)
{
  Constants *shared = g_hash_table_lookup(writer->constants, params);

  if (!shared) {
    shared = g_new(Constants, 1);
    *shared = add_constants(writer, params);
    g_hash_table_insert(writer->constants, (gpointer)params, shared);
  }
  return *shared;
}

static QcValue *
convert(const Tensor *tensor, const char *op, const char *role, QcValue *input)
{
  QcNode *node =
      qc_graph_derive_node(tensor->graph, op, tensor->stem, role, input, tensor->constants.scale);

  if (tensor->constants.zero_point)
    qc_node_set_input(node, 2, tensor->constants.zero_point);
  if (tensor->params->axis >= 0)
    qc_node_set_int(node, "axis", tensor->params->axis);
  return node->outputs[0];
}

static QcValue *
apply(const Tensor *tensor, const char *op, QcValue *first, QcValue *second)
{
  return qc_graph_derive_node(tensor->graph, op, tensor->stem, "rounding", first, second)
      ->outputs[0];
}

static QcValue *
clip(const Tensor *tensor, QcValue *value, float min, float max)
{
  QcNode *node =
      qc_graph_derive_node(tensor->graph, "Clip", tensor->stem, "clipped", value,
                           qc_graph_derive_scalar(tensor->graph, tensor->stem, "min", min));

  qc_node_set_input(node, 2, qc_graph_derive_scalar(tensor->graph, tensor->stem, "max", max));
  return node->outputs[0];
}

static QcValue *
round_by_rule(const Tensor *tensor, QcValue *value)
{
  QcRounding rule = tensor->params->rounding;

  if (rule == QC_ROUNDING_HALF_EVEN || rule == QC_ROUNDING_UP)
    return apply(tensor, rule == QC_ROUNDING_UP ? "Ceil" : "Round", value, NULL);

  gboolean on_magnitude = rule != QC_ROUNDING_HALF_UP && rule != QC_ROUNDING_HALF_DOWN;
  gboolean ties_down = rule == QC_ROUNDING_HALF_DOWN || rule == QC_ROUNDING_HALF_TOWARDS_ZERO;
  QcValue *result = on_magnitude ? apply(tensor, "Abs", value, NULL) : value;
  QcValue *half =
      qc_graph_derive_scalar(tensor->graph, tensor->stem, "half", ties_down ? -0.5f : 0.5f);
  result = apply(tensor, ties_down ? "Ceil" : "Floor", apply(tensor, "Add", result, half), NULL);
  return on_magnitude ? apply(tensor, "Mul", result, apply(tensor, "Sign", value, NULL)) : result;
}

/* What QuantizeLinear cannot express is spelt out in float nodes. */
static QcValue *
spell_out(const Tensor *tensor, QcValue *real, int rank)
{
  const QcQuantParams *params = tensor->params;
  QcShape shape = {.rank = params->axis < 0 ? 0 : rank - params->axis,
                   .dims = {(gint64)params->n_scales, 1, 1, 1, 1, 1, 1, 1}};
  g_autofree float *offsets = g_new(float, params->n_scales);

  qc_convert(offsets, QC_DTYPE_FLOAT32, params->zero_points, QC_DTYPE_INT32, params->n_scales);
  QcValue *value = apply(
      tensor, "Div", real,
      add_numbers(tensor->graph, tensor->stem, "step", QC_DTYPE_FLOAT32, &shape, params->scales));
  value = round_by_rule(tensor, value);
  value =
      apply(tensor, "Add", value,
            add_numbers(tensor->graph, tensor->stem, "offset", QC_DTYPE_FLOAT32, &shape, offsets));
  value = clip(tensor, value, (float)params->min, (float)params->max);

  QcNode *cast =
      qc_graph_derive_node(tensor->graph, "Cast", tensor->stem, "quantized", value, NULL);
  qc_node_set_int(cast, "to", params->dtype);
  return cast->outputs[0];
}

/* Whether the type's own saturation, or a clamp that produces the tensor, keeps to the limits. */
static gboolean
keeps_to_limits(const QcQuantParams *params, const QcNode *producer)
{
  float min, max, clamp_min, clamp_max;
  int lowest, highest;

  if (!producer || producer->op->kind != QC_OP_CLAMP ||
      !qc_node_get_clamp(producer, &clamp_min, &clamp_max)) {
    clamp_min = -INFINITY;
    clamp_max = INFINITY;
  }
  qc_quant_params_get_range(params, 0, &min, &max);
  qc_dtype_get_limits(params->dtype, &lowest, &highest);
  return (params->min == lowest || clamp_min >= min) &&
         (params->max == highest || clamp_max <= max);
}

/* Returns `real` after it is quantized as `source`, a value of the quantized graph, is. */
static QcValue *
write_pair(Writer *writer, const QcValue *source, QcValue *real)
{
  const QcQuantParams *params = source->quantization;
  const Tensor tensor = {.graph = writer->graph,
                         .params = params,
                         .constants = share_constants(writer, params),
                         .stem = qc_value_skip_requantize(source)->name};
  QcValue *quantized;

  /* ONNX Runtime fuses a QuantizeLinear with an axis into kernels that then refuse it. */
  if (params->rounding != QC_ROUNDING_HALF_EVEN || params->axis >= 0) {
    quantized = spell_out(&tensor, real, source->shape.rank);
  } else {
    float min, max;
    qc_quant_params_get_range(params, 0, &min, &max);
    if (!keeps_to_limits(params, source->producer))
      real = clip(&tensor, real, min, max);
    quantized = convert(&tensor, "QuantizeLinear", "quantized", real);
  }
  return convert(&tensor, "DequantizeLinear", "dequantized", quantized);
}

/* An output of the graph keeps its name, so it moves behind the pair. */
static void
write_graph_output(Writer *writer, const QcValue *source, QcValue *output)
{
  QcNode *producer = output->producer;
  QcValue *real = qc_graph_derive_value(writer->graph, output->name, "unrounded");

  for (guint i = 0; i < producer->n_outputs; i++)
    if (producer->outputs[i] == output)
      qc_node_set_output(producer, i, real);
  qc_node_set_output(write_pair(writer, source, real)->producer, 0, output);
}

static void
write_activation(Writer *writer, const QcValue *source)
{
  QcValue *value = writer->graph->values->pdata[source->id];
  QcNode *producer = value->producer;

  if (qc_node_is(producer, "Identity")) {
    qc_node_set_input(producer, 0, write_pair(writer, source, producer->inputs[0]));
    qc_graph_bypass(writer->graph, producer);
  } else if (producer && qc_graph_is_output(writer->graph, value)) {
    write_graph_output(writer, source, value);
  } else {
    g_autoptr(GPtrArray) readers = g_ptr_array_copy(value->consumers, NULL, NULL);
    QcValue *result = write_pair(writer, source, value);
    for (guint i = 0; i < readers->len; i++) {
      QcNode *reader = readers->pdata[i];
      for (guint port = 0; port < reader->n_inputs; port++)
        if (reader->inputs[port] == value)
          qc_node_set_input(reader, port, result);
    }
  }
}

static gboolean
write_constant(Writer *writer, QcValue *value, GError **error)
{
  const QcQuantParams *params = value->quantization;
  const Tensor tensor = {.graph = writer->graph,
                         .params = params,
                         .constants = add_constants(writer, params),
                         .stem = params->name};
  QcValue *quantized;

  if (params->stored_as_float) {
    g_autoptr(QcTensor) real = qc_value_dequantize_constant(value, error);
    if (!real)
      return FALSE;
    quantized = convert(&tensor, "QuantizeLinear", "quantized",
                        qc_graph_derive_constant(writer->graph, tensor.stem, "float", real));
  } else {
    quantized = qc_graph_derive_constant(writer->graph, tensor.stem, "quantized", value->constant);
  }
  qc_value_redirect_uses(value, convert(&tensor, "DequantizeLinear", "dequantized", quantized));
  return TRUE;
}

static gboolean
needs_pair(const QcValue *value)
{
  return value && value->quantization && value->dtype == QC_DTYPE_FLOAT32 &&
         !qc_node_is(value->producer, "DequantizeLinear");
}

static gboolean
write_node(Writer *writer, const QcNode *source, GError **error)
{
  const QcNode *node = writer->graph->nodes->pdata[source->id];

  for (guint i = 0; i < node->n_inputs; i++) {
    QcValue *input = node->inputs[i];
    if (input && input->constant && input->quantization && !write_constant(writer, input, error))
      return FALSE;
  }
  for (guint i = 0; i < source->n_outputs; i++)
    if (needs_pair(source->outputs[i]))
      write_activation(writer, source->outputs[i]);
  return TRUE;
}

QcGraph *
qc_graph_write_qdq(const QcGraph *quantized, GError **error)
{
  g_autoptr(QcGraph) graph = qc_graph_copy(quantized);
  g_autoptr(GHashTable) constants = g_hash_table_new_full(NULL, NULL, NULL, g_free);
  Writer writer = {.graph = graph, .constants = constants};

  for (guint i = 0; i < quantized->inputs->len; i++)
    if (needs_pair(quantized->inputs->pdata[i]))
      write_activation(&writer, quantized->inputs->pdata[i]);
  for (guint i = 0; i < quantized->nodes->len; i++)
    if (!write_node(&writer, quantized->nodes->pdata[i], error))
      return NULL;
  for (guint i = 0; i < graph->values->len; i++)
    qc_value_set_quantization(graph->values->pdata[i], NULL);

  if (!qc_graph_tidy(graph, error) ||
      !qc_graph_upgrade(graph, writer.has_16_bits ? FIRST_OPSET_WITH_INT16 : graph->opset, error))
    return NULL;
  qc_graph_infer_layouts(graph);
  return g_steal_pointer(&graph);
}
