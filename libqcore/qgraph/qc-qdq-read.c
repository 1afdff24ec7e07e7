/* From QDQ to a quantized graph. Nothing else reads QuantizeLinear and DequantizeLinear nodes. */
#include "graph/ops/qc-ops.h"
#include "graph/qc-edit.h"
#include "qgraph/qc-quantized-graph.h"

#include <math.h>

typedef struct {
  QcGraph *graph;
  gboolean for_kernels;
  GHashTable *keep;
} Reader;

static gboolean
is_kept(const Reader *reader, const QcValue *value)
{
  return reader->keep && g_hash_table_contains(reader->keep, value->name);
}

static char *
strip_suffix(const char *name, const char *suffix)
{
  return g_strndup(name, strlen(name) - (g_str_has_suffix(name, suffix) ? strlen(suffix) : 0));
}

/* For a node of either kind. NULL unless it has a constant scale for the tensor or for an axis. */
static QcQuantParams *
read_params(const QcNode *node)
{
  const QcValue *quantized = node->op->kind == QC_OP_QUANTIZE ? node->outputs[0] : node->inputs[0];
  const QcValue *scales = node->inputs[1], *zero_points = qc_node_input(node, 2);
  gint64 count = qc_shape_count(&scales->shape);

  if (quantized->dtype < QC_DTYPE_UINT8 || quantized->dtype > QC_DTYPE_INT32 ||
      !qc_value_floats(scales) || count < 1 || qc_node_get_int(node, "block_size", 0) != 0 ||
      (count > 1 && quantized->shape.rank < 1))
    return NULL;
  if (zero_points && (!zero_points->constant || qc_shape_count(&zero_points->shape) != count))
    return NULL;

  g_autofree char *name = strip_suffix(scales->name, "_scale");
  QcQuantParams *params =
      qc_quant_params_new(name, quantized->dtype, count, count > 1 ? qc_node_axis(node, 1) : -1);
  params->quantized_name = g_strdup(quantized->name);
  memcpy(params->scales, qc_value_floats(scales), count * sizeof(float));
  if (zero_points)
    qc_convert(params->zero_points, QC_DTYPE_INT32, qc_tensor_array(zero_points->constant).data,
               zero_points->dtype, count);
  return params;
}

static QcQuantParams *
read_activation_params(const Reader *reader, const QcNode *node)
{
  g_autoptr(QcQuantParams) params = read_params(node);

  if (!params || params->dtype == QC_DTYPE_INT32 ||
      (reader->for_kernels && !qc_quant_params_suit_kernels(params)))
    return NULL;
  for (gsize i = 0; i < params->n_scales; i++)
    if (!isfinite(params->scales[i]) || params->scales[i] <= 0)
      return NULL;
  return g_steal_pointer(&params);
}

/* Steps back over the producer of `*value`, and returns it, if it is a node of that operator. */
static const QcNode *
step_back(QcValue **value, const char *op)
{
  const QcNode *producer = (*value)->producer;

  if (!qc_node_is(producer, op))
    return NULL;
  *value = producer->inputs[0];
  return producer;
}

static gboolean
narrow_limits(QcQuantParams *params, const QcNode *clip, float scale, float zero_point)
{
  float min, max;

  if (!qc_node_get_clamp(clip, &min, &max) || !(min < max))
    return FALSE;
  float lowest = (float)params->min, highest = (float)params->max;
  params->min = (int)fminf(fmaxf(nearbyintf(min / scale) + zero_point, lowest), highest);
  params->max = (int)fminf(fmaxf(nearbyintf(max / scale) + zero_point, lowest), highest);
  return TRUE;
}

/* QuantizeLinear always uses the whole of its type, so a Clip ahead of it states narrower limits.
 * Ours has a name that says so, and other tools' is symmetric. Any other Clip is the network's. */
static QcValue *
read_limits(const Reader *reader, QcValue *real, QcQuantParams *params)
{
  const QcNode *clip = real->producer;
  float min, max;

  if (reader->for_kernels || params->n_scales > 1 || !qc_node_is(clip, "Clip") ||
      !qc_graph_has_one_use(reader->graph, real) || !qc_node_get_clamp(clip, &min, &max))
    return real;
  if (min != -max && !strstr(real->name, "_clipped"))
    return real;
  return narrow_limits(params, clip, params->scales[0], (float)params->zero_points[0])
             ? clip->inputs[0]
             : real;
}

static gboolean
second_input_is(const QcNode *node, const float *numbers, gsize count)
{
  const float *given = qc_value_floats(node->inputs[1]);

  return given && qc_shape_count(&node->inputs[1]->shape) == (gint64)count &&
         memcmp(given, numbers, count * sizeof *given) == 0;
}

/* Steps back over the nodes that round by another rule than QuantizeLinear's. */
static gboolean
read_rounding(QcValue **value, QcRounding *rounding)
{
  *rounding = QC_ROUNDING_HALF_EVEN;
  if (step_back(value, "Round"))
    return TRUE;

  gboolean restores_sign = step_back(value, "Mul") != NULL;
  gboolean ties_down = step_back(value, "Ceil") != NULL;
  if (!ties_down && !step_back(value, "Floor"))
    return FALSE;
  const QcNode *half = step_back(value, "Add");
  if (!half) {
    *rounding = QC_ROUNDING_UP;
    return ties_down && !restores_sign;
  }
  if (restores_sign)
    *rounding = ties_down ? QC_ROUNDING_HALF_TOWARDS_ZERO : QC_ROUNDING_HALF_AWAY_FROM_ZERO;
  else
    *rounding = ties_down ? QC_ROUNDING_HALF_DOWN : QC_ROUNDING_HALF_UP;
  return second_input_is(half, &(float){ties_down ? -0.5f : 0.5f}, 1) &&
         restores_sign == (step_back(value, "Abs") != NULL);
}

/* The tensor that the float nodes ahead of `cast` quantize, as qc-qdq-write.c spells it; or NULL.
 */
static QcValue *
read_spelt_out(const QcNode *cast, QcQuantParams *params)
{
  QcValue *value = cast->inputs[0];
  const QcNode *clip = step_back(&value, "Clip");
  const QcNode *offset = step_back(&value, "Add");
  g_autofree float *zero_points = g_new(float, params->n_scales);

  qc_convert(zero_points, QC_DTYPE_FLOAT32, params->zero_points, QC_DTYPE_INT32, params->n_scales);
  if (offset ? !second_input_is(offset, zero_points, params->n_scales)
             : !qc_quant_params_is_symmetric(params))
    return NULL;
  if (!clip || !narrow_limits(params, clip, 1, 0) || !read_rounding(&value, &params->rounding))
    return NULL;
  const QcNode *divide = step_back(&value, "Div");
  return divide && second_input_is(divide, params->scales, params->n_scales) ? value : NULL;
}

/* Returns the tensor that has the parameters: `real` itself, unless something needs that as it is.
 */
static QcValue *
quantize_tensor(const Reader *reader, QcValue *real, QcQuantParams *params)
{
  if (!qc_graph_has_one_use(reader->graph, real) || is_kept(reader, real) || real->quantization ||
      real->constant || qc_node_is(real->producer, "DequantizeLinear"))
    return qc_graph_add_requantize(reader->graph, real, params);
  qc_value_set_quantization(real, params);
  return real;
}

/* What reads `quantized` through a DequantizeLinear with the same parameters now reads `tensor`. */
static void
remove_dequantizers(const Reader *reader, const QcValue *quantized, QcValue *tensor)
{
  g_autoptr(GPtrArray) readers = g_ptr_array_copy(quantized->consumers, NULL, NULL);
  QcQuantParams *params = tensor->quantization;

  for (guint i = 0; i < readers->len; i++) {
    QcNode *node = readers->pdata[i];
    if (node->op->kind != QC_OP_DEQUANTIZE || qc_node_input(node, 0) != quantized)
      continue;
    g_autoptr(QcQuantParams) own = read_params(node);
    if (!own || !qc_quant_params_equal(own, params))
      continue;

    QcValue *output = node->outputs[0];
    if (!params->dequantized_name)
      params->dequantized_name = g_strdup(output->name);
    qc_node_become(node, "Identity");
    qc_node_trim_inputs(node, 0);
    qc_node_set_input(node, 0, tensor);
    qc_value_set_quantization(output, params);
    /* An output of the graph keeps its name, and so takes the place of the tensor. */
    if (!is_kept(reader, output) && qc_graph_bypass(reader->graph, node) && output->producer)
      tensor = output;
  }
}

static void
lift_quantize(const Reader *reader, QcNode *node)
{
  g_autoptr(QcQuantParams) params = read_activation_params(reader, node);

  if (!params)
    return;
  QcValue *tensor = quantize_tensor(reader, read_limits(reader, node->inputs[0], params), params);
  qc_node_set_input(node, 0, tensor);
  qc_value_set_quantization(node->outputs[0], params);
  remove_dequantizers(reader, node->outputs[0], tensor);
}

static void
lift_cast(const Reader *reader, const QcNode *cast)
{
  const QcValue *quantized = cast->outputs[0];
  const QcNode *next = quantized->consumers->len == 1 ? quantized->consumers->pdata[0] : NULL;

  if (!next || !qc_node_is(next, "DequantizeLinear") || next->inputs[0] != quantized)
    return;
  g_autoptr(QcQuantParams) params = read_activation_params(reader, next);
  QcValue *real = params ? read_spelt_out(cast, params) : NULL;
  if (real)
    remove_dequantizers(reader, quantized, quantize_tensor(reader, real, params));
}

/* A bias that an Add gives is a float constant here, so that it can be part of a chain. */
static gboolean
is_integer_addend(const QcNode *node)
{
  const GPtrArray *readers = node->outputs[0]->consumers;

  return node->inputs[0]->dtype == QC_DTYPE_INT32 && readers->len == 1 &&
         qc_node_is(readers->pdata[0], "Add");
}

static void
lift_dequantize(const Reader *reader, QcNode *node)
{
  QcValue *output = node->outputs[0];
  QcTensor *constant = qc_graph_is_output(reader->graph, output) ? NULL : qc_node_constant(node, 0);
  g_autoptr(QcQuantParams) params =
      constant ? read_params(node) : read_activation_params(reader, node);

  if (!params || is_integer_addend(node))
    return;
  params->dequantized_name = g_strdup(output->name);
  qc_value_set_quantization(output, params);
  if (constant)
    qc_node_fix_output(node, 0, constant);
}

static gboolean
fold(QcNode *node, GError **error)
{
  g_autoptr(QcTensor) result = qc_node_compute_constant(node, error);

  if (result)
    qc_node_fix_output(node, 0, result);
  return result != NULL;
}

static gboolean
has_plain_constant_inputs(const QcNode *node)
{
  for (guint i = 0; i < node->n_inputs; i++)
    if (node->inputs[i] && (!node->inputs[i]->constant || node->inputs[i]->quantization))
      return FALSE;
  return TRUE;
}

static gboolean
lift_node(const Reader *reader, QcNode *node, GError **error)
{
  if (!qc_node_is_live(node))
    return TRUE;
  /* Some files hold float weights, and quantize them with a node. */
  if (node->op->kind == QC_OP_QUANTIZE && has_plain_constant_inputs(node))
    return fold(node, error);

  if (node->op->kind == QC_OP_QUANTIZE)
    lift_quantize(reader, node);
  else if (node->op->kind == QC_OP_DEQUANTIZE)
    lift_dequantize(reader, node);
  else if (!reader->for_kernels && qc_node_is(node, "Cast"))
    lift_cast(reader, node);

  /* Weights in a form that has no parameters here, such as a scale for each block, become float. */
  if (node->op->kind == QC_OP_DEQUANTIZE && qc_node_is_live(node) &&
      !node->outputs[0]->quantization && has_plain_constant_inputs(node))
    return fold(node, error);
  return TRUE;
}

/* Tidying drops what no output needs, so the kept values count as outputs meanwhile. */
static gboolean
tidy(const Reader *reader, GError **error)
{
  QcGraph *graph = reader->graph;
  guint n_outputs = graph->outputs->len;

  for (guint i = 0; i < graph->values->len; i++) {
    QcValue *value = graph->values->pdata[i];
    if (value->quantization && is_kept(reader, value))
      g_ptr_array_add(graph->outputs, value);
  }
  gboolean tidied = qc_graph_tidy(graph, error);
  g_ptr_array_set_size(graph->outputs, (int)n_outputs);
  return tidied;
}

/* Weights get back the names that they have in the float graph. */
static void
restore_names(QcGraph *graph)
{
  for (guint i = 0; i < graph->values->len; i++) {
    QcValue *value = graph->values->pdata[i];
    if (!value->constant || !value->quantization || qc_graph_is_output(graph, value))
      continue;
    g_autofree char *name = strip_suffix(value->quantization->quantized_name, "_quantized");
    if (!qc_graph_find_value(graph, name))
      qc_graph_rename_value(graph, value, name);
  }
}

static QcGraph *
lift(const QcGraph *qdq, gboolean for_kernels, GHashTable *keep, GError **error)
{
  g_autoptr(QcGraph) graph = qc_graph_copy(qdq);
  const Reader reader = {.graph = graph, .for_kernels = for_kernels, .keep = keep};

  for (guint i = 0; i < qdq->nodes->len; i++)
    if (!lift_node(&reader, graph->nodes->pdata[i], error))
      return NULL;
  if (!tidy(&reader, error))
    return NULL;
  restore_names(graph);
  return g_steal_pointer(&graph);
}

QcGraph *
qc_graph_lift(const QcGraph *qdq, GError **error)
{
  return lift(qdq, FALSE, NULL, error);
}

QcGraph *
qc_graph_lift_for_kernels(const QcGraph *qdq, GHashTable *keep, GError **error)
{
  return lift(qdq, TRUE, keep, error);
}

gboolean
qc_graph_has_qdq(const QcGraph *qdq)
{
  for (guint i = 0; i < qdq->nodes->len; i++)
    if (((QcNode *)qdq->nodes->pdata[i])->op->kind == QC_OP_DEQUANTIZE)
      return TRUE;
  return FALSE;
}
