#include "results/decoders/qc-head.h"

#include "graph/qc-edit.h"
#include "graph/qc-op.h"
#include "model/qc-model-graph.h"

#define FINEST_STRIDE 4
#define LARGEST_FINEST_STRIDE 16
#define COARSEST_STRIDE 128
#define MAX_NESTING 2

gint64
qc_count_cells(int width, int height, int stride)
{
  return (gint64)((width + stride - 1) / stride) * ((height + stride - 1) / stride);
}

gboolean
qc_pyramid_find(int width, int height, gint64 n_cells, QcPyramid *found)
{
  for (int finest = FINEST_STRIDE; finest <= LARGEST_FINEST_STRIDE; finest *= 2) {
    gint64 total = qc_count_cells(width, height, finest);

    for (int coarsest = 2 * finest; coarsest <= COARSEST_STRIDE; coarsest *= 2) {
      total += qc_count_cells(width, height, coarsest);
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
count_rows_after_scores(const QcValue *value, int depth)
{
  const QcNode *node = skip_quantization(value)->producer;
  gint64 rows = -1;

  if (node && qc_node_is(node, "Sigmoid"))
    return 0;
  if (!node || !qc_node_is(node, "Concat") || depth == 0)
    return -1;
  for (guint i = 0; i < node->n_inputs; i++) {
    const QcShape *shape = &node->inputs[i]->shape;

    if (shape->rank != 3)
      return -1;
    /* A size that is not known is at least 1. */
    rows = rows < 0 ? count_rows_after_scores(node->inputs[i], depth - 1)
                    : rows + MAX(shape->dims[1], 1);
  }
  return rows;
}

int
qc_head_count_extra_rows(QcModel *model)
{
  gint64 rows = count_rows_after_scores(qc_model_get_graph(model)->outputs->pdata[0], MAX_NESTING);

  return MIN(rows, G_MAXINT);
}

/* Whether a node leaves its input's values in the same range and with the same meaning. */
static gboolean
keeps_meaning(const QcNode *node)
{
  switch (node->op->kind) {
  case QC_OP_QUANTIZE:
  case QC_OP_DEQUANTIZE:
  case QC_OP_RESHAPE:
  case QC_OP_TRANSPOSE:
  case QC_OP_SLICE:
  case QC_OP_RESIZE:
  case QC_OP_AVERAGE_POOL:
  case QC_OP_MAX_POOL:
    return TRUE;
  default:
    return qc_node_is(node, "Cast") || qc_node_is(node, "Identity") ||
           qc_node_is(node, "ReduceMean") || qc_node_is(node, "Relu") || qc_node_is(node, "Clip") ||
           qc_node_is(node, "Expand");
  }
}

static const QcNode *
find_last_computation(const QcValue *value)
{
  while (value->producer && value->producer->n_inputs > 0 && keeps_meaning(value->producer))
    value = value->producer->inputs[0];
  return value->producer;
}

QcHead
qc_head_classify(QcModel *model, guint output)
{
  static const struct {
    const char *op;
    QcHead head;
  } heads[] = {
      {"Gemm", QC_HEAD_LINEAR},
      {"MatMul", QC_HEAD_LINEAR},
      {"Conv", QC_HEAD_LINEAR},
      {"ConvTranspose", QC_HEAD_LINEAR},
      {"LogSoftmax", QC_HEAD_LINEAR},
      {"Softmax", QC_HEAD_SOFTMAX},
      {"Sigmoid", QC_HEAD_SIGMOID},
      {"HardSigmoid", QC_HEAD_SIGMOID},
      {"ArgMax", QC_HEAD_ARGMAX},
      {"LpNormalization", QC_HEAD_NORMALIZED},
      {"LayerNormalization", QC_HEAD_NORMALIZED},
  };
  const QcNode *node = find_last_computation(qc_model_get_graph(model)->outputs->pdata[output]);

  if (!node)
    return QC_HEAD_UNKNOWN;
  for (guint i = 0; i < G_N_ELEMENTS(heads); i++)
    if (qc_node_is(node, heads[i].op))
      return heads[i].head;

  /* PyTorch exports its normalize() as a division by the length. */
  const QcNode *divisor = qc_node_is(node, "Div") ? find_last_computation(node->inputs[1]) : NULL;
  return divisor && qc_node_is(divisor, "ReduceL2") ? QC_HEAD_NORMALIZED : QC_HEAD_UNKNOWN;
}
