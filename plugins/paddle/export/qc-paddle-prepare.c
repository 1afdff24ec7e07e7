/* Brings a graph to where each node is one Paddle op. */
#include "qc-paddle-export.h"

#include "graph/qc-passes.h"

/* A threshold that has been through a file may be off by a rounding. */
#define SAME_BOUND 0.9999f

static gboolean
is_kind(const QcNode *node, QcOpKind kind)
{
  return node && node->op->kind == kind;
}

static gboolean
keeps_size(const QcValue *from, const QcValue *to, int axis)
{
  const QcNode *node = to->producer;
  const QcTensor *sizes = g_str_equal(node->op->name, "Reshape") ? qc_node_constant(node, 1) : NULL;

  if (axis >= from->shape.rank || from->shape.dims[axis] != QC_DYNAMIC)
    return FALSE;
  if (sizes && ((const gint64 *)qc_tensor_array(sizes).data)[axis] == 0)
    return TRUE;
  /* A size without a symbol is its own. */
  return to->symbols[axis] && (!from->symbols[axis] || from->symbols[axis] == to->symbols[axis]) &&
         (axis == 0 || from->symbols[axis]);
}

/* Shape inference has done the arithmetic. */
static void
state_sizes(QcNode *node)
{
  const QcValue *input = node->inputs[0], *output = node->outputs[0];
  gint64 sizes[QC_MAX_RANK];
  int n_dynamic = 0, n_open = 0;

  for (int axis = 0; axis < output->shape.rank; axis++)
    n_dynamic += output->shape.dims[axis] == QC_DYNAMIC;
  for (int axis = 0; axis < output->shape.rank; axis++) {
    sizes[axis] = output->shape.dims[axis];
    if (sizes[axis] == QC_DYNAMIC && n_dynamic > 1 && keeps_size(input, output, axis))
      sizes[axis] = 0;
    n_open += sizes[axis] == QC_DYNAMIC;
  }
  if (output->shape.rank < 1 || n_open > 1)
    return;
  qc_node_set_ints(node, PD_SIZES, sizes, output->shape.rank);
  if (node->n_inputs > 1)
    qc_node_set_input(node, 1, NULL);
}

/* Reshape, Transpose and Reshape, from `node` backwards. */
static void
find_shuffle(QcNode *node)
{
  const QcNode *swap = node->inputs[0]->producer;
  const QcNode *split = is_kind(swap, QC_OP_TRANSPOSE) ? swap->inputs[0]->producer : NULL;
  int order[QC_MAX_RANK];

  if (!is_kind(split, QC_OP_RESHAPE) || swap->inputs[0]->shape.rank != 5)
    return;

  const QcShape *whole = &split->inputs[0]->shape, *parts = &swap->inputs[0]->shape;
  qc_node_get_permutation(swap, order);
  if (whole->rank == 4 && qc_shape_equal(whole, &node->outputs[0]->shape) &&
      memcmp(order, (int[]){0, 2, 1, 3, 4}, 5 * sizeof *order) == 0 && parts->dims[1] > 0 &&
      parts->dims[1] * parts->dims[2] == whole->dims[1] && whole->dims[2] > 0 &&
      whole->dims[3] > 0 && parts->dims[3] == whole->dims[2] && parts->dims[4] == whole->dims[3]) {
    qc_node_set_int(node, PD_GROUPS, parts->dims[1]);
    qc_node_set_input(node, 0, split->inputs[0]);
  }
}

/* `mul` and `fc` flatten their input themselves. */
static QcValue *
skip_flattening(QcValue *value)
{
  const QcShape *before =
      is_kind(value->producer, QC_OP_RESHAPE) ? &value->producer->inputs[0]->shape : NULL;
  QcShape sample = before ? *before : (QcShape){0};

  sample.dims[0] = 1;
  return sample.rank > 2 && value->shape.dims[1] > 0 &&
                 qc_shape_count(&sample) == value->shape.dims[1]
             ? value->producer->inputs[0]
             : value;
}

/* The value ahead of a rounding and of the Clip that limits it to 127 steps; NULL if Paddle cannot
 * round like that. */
static QcValue *
read_rounding(const QcNode *dequantize, float *step)
{
  const QcNode *quantize = dequantize->inputs[0]->producer;
  float min, max;

  if (!is_kind(quantize, QC_OP_QUANTIZE) || quantize->outputs[0]->dtype != QC_DTYPE_INT8 ||
      !pd_node_is_symmetric(quantize) || !pd_node_is_symmetric(dequantize) ||
      qc_shape_count(&dequantize->inputs[1]->shape) != 1)
    return NULL;
  *step = *pd_value_floats(dequantize->inputs[1]);

  QcValue *real = quantize->inputs[0];
  float reach = PD_HIGHEST_CODE * *step * SAME_BOUND;
  if (is_kind(real->producer, QC_OP_CLAMP) && qc_node_get_clamp(real->producer, &min, &max) &&
      min <= -reach && max >= reach)
    return real->producer->inputs[0];
  return real;
}

static gboolean
mark_rounding(QcGraph *graph, QcNode *dequantize, GError **error)
{
  float step;
  QcValue *real = read_rounding(dequantize, &step);

  if (!real)
    return qc_fail(
        error, QC_ERROR_UNSUPPORTED,
        "tensor '%s' is not symmetric int8 with one scale, as Paddle needs; quantize the "
        "float model with platform paddle",
        dequantize->inputs[0]->name);

  QcNode *node = qc_graph_add_node(graph, "Identity", dequantize->name);
  qc_node_set_input(node, 0, real);
  qc_node_set_output(node, 0, dequantize->outputs[0]);
  qc_node_set_float(node, PD_STEP, step);
  return TRUE;
}

static float
step_of(const QcValue *value)
{
  return value->producer && g_str_equal(value->producer->op->name, "Identity")
             ? qc_node_get_float(value->producer, PD_STEP, 0)
             : 0;
}

/* A quantized layer takes over the rounding of its input, which a flattening may have doubled. */
static void
absorb_input(QcNode *layer)
{
  g_auto(PdWeights) weights = {0};
  gboolean has_codes = pd_weights_read(&weights, layer);
  gboolean flattens = layer->op->kind == QC_OP_GEMM && (has_codes || layer->inputs[1]->constant);
  float step = has_codes && weights.codes.dtype == QC_DTYPE_INT8 ? step_of(layer->inputs[0]) : 0;
  QcValue *input = step > 0 ? layer->inputs[0]->producer->inputs[0] : layer->inputs[0];

  if (flattens)
    input = skip_flattening(input);
  if (step > 0) {
    qc_node_set_float(layer, PD_STEP, step);
    input = step_of(input) == step ? input->producer->inputs[0] : input;
  }
  qc_node_set_input(layer, 0, input);
}

/* What is no layer's weights in Paddle's sense is written in float. */
static gboolean
dequantize_constant(QcGraph *graph, QcNode *reader, guint index, GError **error)
{
  const QcValue *value = reader->inputs[index];
  const QcNode *node = value ? value->producer : NULL;
  g_auto(PdWeights) weights = {0};
  QcArray inputs[3] = {0};

  if (!is_kind(node, QC_OP_DEQUANTIZE) || (index == 1 && pd_weights_read(&weights, reader)))
    return TRUE;
  for (guint i = 0; i < node->n_inputs; i++) {
    if (node->inputs[i] && !node->inputs[i]->constant)
      return TRUE;
    if (node->inputs[i])
      inputs[i] = qc_tensor_array(node->inputs[i]->constant);
  }

  g_autoptr(QcTensor) real = qc_tensor_alloc(QC_DTYPE_FLOAT32, &value->shape, error);
  QcArray output = real ? qc_tensor_array(real) : (QcArray){0};
  if (!real || !node->op->run(node, inputs, &output, error))
    return FALSE;
  qc_node_set_input(reader, index, qc_graph_add_constant(graph, value->name, real));
  return TRUE;
}

/* Paddle-Lite runs all but layers in float, on values that are not rounded. Other tools let a
 * rounding stand for a clamp, so of theirs the range remains. */
static void
drop_rounding(QcGraph *graph, QcNode *node)
{
  QcValue *result = node->outputs[0];

  if (g_strcmp0(g_hash_table_lookup(graph->metadata, PD_KEY_PLATFORM), PD_PLATFORM_NAME) != 0)
    return;
  qc_node_remove_attribute(node, PD_STEP);
  while (result->consumers->len > 0) {
    QcNode *reader = result->consumers->pdata[0];
    for (guint i = 0; i < reader->n_inputs; i++)
      if (reader->inputs[i] == result)
        qc_node_set_input(reader, i, node->inputs[0]);
  }
}

static gboolean
prepare_quantization(QcGraph *graph, PdDialect dialect, GError **error)
{
  guint n_nodes = graph->nodes->len;

  for (guint i = 0; i < n_nodes; i++) {
    QcNode *node = graph->nodes->pdata[i];
    if (is_kind(node, QC_OP_DEQUANTIZE) && !node->inputs[0]->constant &&
        !mark_rounding(graph, node, error))
      return FALSE;
    for (guint index = 0; index < node->n_inputs; index++)
      if (!dequantize_constant(graph, node, index, error))
        return FALSE;
    if (is_kind(node, QC_OP_CONV) || is_kind(node, QC_OP_GEMM) || is_kind(node, QC_OP_MATMUL))
      absorb_input(node);
  }
  for (guint i = n_nodes; dialect == PD_DIALECT_LITE && i < graph->nodes->len; i++)
    drop_rounding(graph, graph->nodes->pdata[i]);
  return qc_graph_tidy(graph, error);
}

QcGraph *
pd_graph_prepare(const QcGraph *source, PdDialect dialect, GError **error)
{
  g_autoptr(QcGraph) graph = qc_graph_copy(source);

  if (!qc_graph_infer_shapes(graph, error))
    return NULL;
  for (guint i = 0; i < graph->nodes->len; i++) {
    QcNode *node = graph->nodes->pdata[i];
    if (is_kind(node, QC_OP_RESHAPE))
      state_sizes(node);
    if (is_kind(node, QC_OP_RESHAPE) && dialect == PD_DIALECT_LITE)
      find_shuffle(node);
  }
  if (!prepare_quantization(graph, dialect, error) || !pd_graph_fold_into_weights(graph, error))
    return NULL;
  return g_steal_pointer(&graph);
}
