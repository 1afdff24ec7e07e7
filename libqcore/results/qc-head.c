#include "results/qc-head.h"

#include "graph/qc-edit.h"
#include "graph/qc-op.h"
#include "model/qc-model-graph.h"

#define FINEST_STRIDE 4
#define COARSEST_STRIDE 128

static gint64
count_cells(int width, int height, int stride)
{
  return (gint64)((width + stride - 1) / stride) * ((height + stride - 1) / stride);
}

gboolean
qc_pyramid_find(int width, int height, gint64 n_cells, QcPyramid *found)
{
  for (int finest = FINEST_STRIDE; finest < COARSEST_STRIDE; finest *= 2) {
    gint64 total = count_cells(width, height, finest);

    for (int coarsest = 2 * finest; coarsest <= COARSEST_STRIDE; coarsest *= 2) {
      total += count_cells(width, height, coarsest);
      if (total != n_cells)
        continue;
      if (found)
        *found = (QcPyramid){finest, coarsest};
      return TRUE;
    }
  }
  return FALSE;
}

static const QcValue *
skip_quantization(const QcValue *value)
{
  while (value->producer && (value->producer->op->kind == QC_OP_QUANTIZE ||
                             value->producer->op->kind == QC_OP_DEQUANTIZE))
    value = value->producer->inputs[0];
  return value;
}

/* The rows of `value` that follow those from a Sigmoid, or -1. Exporters may nest the joins. */
static gint64
count_rows_after_scores(const QcValue *value)
{
  const QcNode *node = skip_quantization(value)->producer;
  gint64 rows = -1;

  if (node && qc_node_is(node, "Sigmoid"))
    return 0;
  if (!node || !qc_node_is(node, "Concat"))
    return -1;
  for (guint i = 0; i < node->n_inputs; i++) {
    const QcShape *shape = &node->inputs[i]->shape;

    if (shape->rank != 3)
      return -1;
    /* A size that is not known is at least 1. */
    rows = rows < 0 ? count_rows_after_scores(node->inputs[i]) : rows + MAX(shape->dims[1], 1);
  }
  return rows;
}

int
qc_head_count_extra_rows(QcModel *model)
{
  gint64 rows = count_rows_after_scores(qc_model_get_graph(model)->outputs->pdata[0]);

  return MIN(rows, G_MAXINT);
}
