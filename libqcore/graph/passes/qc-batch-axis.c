#include "graph/qc-batch-axis.h"

#include "graph/ops/qc-slice.h"
#include "graph/passes/qc-rules.h"

#define NO_AXIS (-1)

gboolean
qc_value_may_be_batched(const QcValue *input)
{
  return input->shape.rank > 0 && (input->layout[0] == '\0' || input->layout[0] == 'N');
}

/* Exporters move samples about and restore them, and a statistic of a whole tensor, such as its
 * maximum, is meant for each sample. Neither shows that rows belong together. */
static gboolean
computes_along_axes(const QcNode *node)
{
  QcOpKind kind = node->op->kind;
  gboolean computes = kind == QC_OP_GEMM || (kind == QC_OP_GENERIC && !qc_node_is(node, "Pad")) ||
                      (kind == QC_OP_MATMUL && node->inputs[1]->shape.rank > 1);
  gboolean is_statistic =
      qc_shape_count(&node->outputs[0]->shape) == 1 || qc_node_is(node, "DynamicQuantizeLinear");

  return computes && !is_statistic;
}

/* As in x[1:] - x[:-1]. A slice such as x[:1] is only an exporter's way to take the one sample. */
static gboolean
slices_one_row_away(const QcNode *node, int axis)
{
  QcShape shape = node->inputs[0]->shape;

  shape.dims[axis] = 1;
  return qc_node_get_slice_size(node, &shape, axis) == 0;
}

/* As in x.view(-1, 8, c, h, w), where the output's fixed sizes take more than a row holds. */
static gboolean
groups_rows(const QcNode *node, int axis)
{
  QcShape row = node->inputs[0]->shape, least = node->outputs[0]->shape;

  row.dims[axis] = 1;
  for (int i = 0; i < least.rank; i++)
    least.dims[i] = least.dims[i] == QC_DYNAMIC ? 1 : least.dims[i];
  return qc_shape_is_static(&row) && qc_shape_count(&least) > qc_shape_count(&row);
}

static gboolean
needs_several_rows(const QcNode *node, int axis)
{
  if (node->inputs[0]->shape.dims[axis] != QC_DYNAMIC)
    return FALSE;
  return (node->op->kind == QC_OP_SLICE && slices_one_row_away(node, axis)) ||
         (node->op->kind == QC_OP_RESHAPE && groups_rows(node, axis));
}

/* `axes` holds, by value id, the axis that the inputs' rows have become. */
static gboolean
node_combines_rows(const QcNode *node, int *axes)
{
  if (!node->op->link || !qc_node_knows_ranks(node))
    return FALSE;
  for (guint port = 0; port < node->n_inputs; port++) {
    if (!node->inputs[port] || axes[node->inputs[port]->id] == NO_AXIS)
      continue;

    int axis = axes[node->inputs[port]->id];
    QcAxisLink link = node->op->link(node, port, axis);
    if (port == 0 && ((link.mixed && computes_along_axes(node)) || needs_several_rows(node, axis)))
      return TRUE;
    for (guint i = 0; !link.mixed && i < node->n_outputs; i++)
      if (node->outputs[i] && link.axis < node->outputs[i]->shape.rank)
        axes[node->outputs[i]->id] = link.axis;
  }
  return FALSE;
}

gboolean
qc_graph_combines_rows(const QcGraph *graph)
{
  g_autofree int *axes = g_new(int, graph->values->len);

  for (guint i = 0; i < graph->values->len; i++)
    axes[i] = NO_AXIS;
  for (guint i = 0; i < graph->inputs->len; i++) {
    const QcValue *input = graph->inputs->pdata[i];
    if (input->shape.rank > 0 && input->shape.dims[0] == QC_DYNAMIC)
      axes[input->id] = 0;
  }
  for (guint i = 0; i < graph->nodes->len; i++)
    if (node_combines_rows(graph->nodes->pdata[i], axes))
      return TRUE;
  return FALSE;
}

gboolean
qc_graph_has_batch_axis(const QcGraph *graph, const QcValue *input)
{
  if (input->shape.rank <= 0 || input->shape.dims[0] == 1)
    return TRUE;
  if (input->shape.dims[0] == QC_DYNAMIC)
    return qc_value_may_be_batched(input) && !qc_graph_combines_rows(graph);

  for (guint i = 0; i < graph->inputs->len; i++) {
    const QcValue *other = graph->inputs->pdata[i];
    if (other->shape.rank < 2 || !qc_value_may_be_batched(other))
      return FALSE;
  }
  g_autoptr(QcGraph) unbatched = qc_graph_unbatch(graph);
  return unbatched != NULL;
}
