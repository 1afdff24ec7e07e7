#include "calibrate/qc-observed.h"

#include "qgraph/qc-attention.h"
#include "qgraph/qc-fusion.h"
#include "qgraph/qc-layer.h"
#include "qgraph/qc-norm.h"

#include <math.h>

int
qc_value_channel_axis(const QcValue *value)
{
  const char *letter = strchr(value->layout, 'C');
  int axis = letter ? letter - value->layout : -1;

  /* Bias correction needs the means along the axis that a layer sums over. */
  for (int i = (int)value->consumers->len - 1; i >= 0; i--) {
    const QcNode *consumer = value->consumers->pdata[i];
    if (qc_op_has_weights(consumer->op) && consumer->inputs[0] == value)
      axis = qc_layer_input_axis(consumer);
  }
  return axis >= 0 && axis < value->shape.rank && value->shape.dims[axis] > 0 ? axis : -1;
}

/* Nothing is quantized inside a chain or ahead of a clamp. */
static gboolean
is_inner(const QcFusion *fusion, const QcValue *value)
{
  return qc_fusion_find_next(fusion, value) &&
         value != fusion->of_node[value->producer->id]->output;
}

/* Whether the tensor, which may be NULL, holds an infinity. */
static gboolean
holds_infinity(const QcTensor *tensor)
{
  if (!tensor || qc_tensor_get_dtype(tensor) != QC_DTYPE_FLOAT32)
    return FALSE;

  const float *numbers = qc_tensor_array(tensor).data;
  for (gint64 i = 0, count = qc_shape_count(qc_tensor_shape(tensor)); i < count; i++)
    if (isinf(numbers[i]))
      return TRUE;
  return FALSE;
}

static gboolean
passes_infinity(const QcNode *node)
{
  static const char *const operators[] = {
      "Add",     "Sub",     "Mul",       "Div",       "Where", "Cast", "Concat", "Expand", "Gather",
      "Reshape", "Squeeze", "Unsqueeze", "Transpose", "Slice", "Tile", "Trilu",  NULL};

  /* A row that is wholly masked gives NaN, which a graph that expects it then replaces. */
  for (guint i = 0; qc_node_is(node, "Softmax") && i < node->outputs[0]->consumers->len; i++)
    if (qc_node_is(node->outputs[0]->consumers->pdata[i], "IsNaN"))
      return TRUE;
  return g_strv_contains(operators, node->op->name);
}

/* By value id: whether a mask of infinities reaches it, as it does the scores ahead of a Softmax.
 * An infinity anywhere else is a fault of the data, which calibration reports. */
static guint8 *
find_masked(const QcGraph *graph)
{
  guint8 *masked = g_new0(guint8, graph->values->len);

  for (guint i = 0; i < graph->nodes->len; i++) {
    const QcNode *node = graph->nodes->pdata[i];
    const QcAttribute *filler = qc_node_get_attribute(node, "value", QC_ATTRIBUTE_TENSOR);
    if (!node->outputs[0])
      continue;
    if (filler)
      masked[node->outputs[0]->id] = holds_infinity(filler->data);
    for (guint port = 0; passes_infinity(node) && port < node->n_inputs; port++) {
      const QcValue *input = node->inputs[port];
      if (input && (masked[input->id] || holds_infinity(input->constant)))
        masked[node->outputs[0]->id] = TRUE;
    }
  }
  return masked;
}

/* Nothing is quantized inside a norm, or between the two products of attention. Unobserved, the
 * scores are never stored. */
static void
leave_out_inner_values(const QcGraph *graph, const QcNode *node, GHashTable *observed)
{
  const QcPattern *pattern = NULL;
  QcAttention attention;
  QcNorm norm;

  if (qc_norm_find(graph, node, &norm))
    pattern = &norm.pattern;
  else if (qc_attention_find(graph, node, &attention))
    pattern = &attention.pattern;
  for (guint i = 1; pattern && i < pattern->n_nodes; i++)
    g_hash_table_remove(observed, pattern->nodes[i]->outputs[0]->name);
}

GHashTable *
qc_graph_list_observed(const QcGraph *graph, QcNeeds needs)
{
  GHashTable *observed = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
  g_autoptr(QcFusion) fusion = qc_fusion_new(graph, NULL);
  g_autofree guint8 *masked = find_masked(graph);

  for (guint i = 0; i < graph->values->len; i++) {
    const QcValue *value = graph->values->pdata[i];
    if (value->dtype == QC_DTYPE_FLOAT32 && !value->constant && !masked[i] &&
        ((needs & QC_NEEDS_EVERY_TENSOR) || !is_inner(fusion, value)))
      g_hash_table_insert(observed, g_strdup(value->name),
                          GINT_TO_POINTER(qc_value_channel_axis(value)));
  }
  for (guint i = 0; !(needs & QC_NEEDS_EVERY_TENSOR) && i < graph->nodes->len; i++)
    leave_out_inner_values(graph, graph->nodes->pdata[i], observed);
  return observed;
}
