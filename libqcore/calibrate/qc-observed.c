#include "calibrate/qc-observed.h"

#include "qgraph/qc-fusion.h"
#include "qgraph/qc-layer.h"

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

GHashTable *
qc_graph_list_observed(const QcGraph *graph, QcNeeds needs)
{
  GHashTable *observed = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
  g_autoptr(QcFusion) fusion = qc_fusion_new(graph, NULL);

  for (guint i = 0; i < graph->values->len; i++) {
    const QcValue *value = graph->values->pdata[i];
    if (value->dtype == QC_DTYPE_FLOAT32 && !value->constant &&
        ((needs & QC_NEEDS_EVERY_TENSOR) || !is_inner(fusion, value)))
      g_hash_table_insert(observed, g_strdup(value->name),
                          GINT_TO_POINTER(qc_value_channel_axis(value)));
  }
  return observed;
}
