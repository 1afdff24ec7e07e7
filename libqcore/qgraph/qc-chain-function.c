#include "qgraph/qc-chain-function.h"

#include "graph/qc-builder.h"

#include <math.h>

#define N_POINTS 64
/* The two forms of GELU are ten times as far apart. */
#define TOLERANCE 3e-5

static double
evaluate(QcFunction function, double x)
{
  switch (function) {
  case QC_FUNCTION_SIGMOID:
    return 1 / (1 + exp(-x));
  case QC_FUNCTION_TANH:
    return tanh(x);
  case QC_FUNCTION_SILU:
    return x / (1 + exp(-x));
  case QC_FUNCTION_HARD_SWISH:
    return x * CLAMP(x / 6 + 0.5, 0, 1);
  case QC_FUNCTION_GELU:
    return x * (1 + erf(x / G_SQRT2)) / 2;
  default:
    return x * (1 + tanh(sqrt(2 / G_PI) * (x + 0.044715 * x * x * x))) / 2;
  }
}

static gboolean
has_values_of(QcFunction function, const float *points, const float *results)
{
  for (int i = 0; i < N_POINTS; i++) {
    double expected = evaluate(function, points[i]);
    if (!(fabs(results[i] - expected) <= TOLERANCE * fmax(fabs(expected), 1)))
      return FALSE;
  }
  return TRUE;
}

QcFunction
qc_chain_identify(const QcChain *chain)
{
  float points[N_POINTS];

  if (chain->n_channels != 1)
    return QC_FUNCTION_OTHER;
  /* Close together around 0, and far enough out to meet any clamp. */
  for (int i = 0; i < N_POINTS; i++)
    points[i] = sinhf(((float)i - (N_POINTS - 1) / 2.0F) / 3);

  g_autofree float *results = qc_chain_evaluate(chain, points, N_POINTS);
  for (QcFunction function = QC_FUNCTION_SIGMOID; results && function < QC_N_FUNCTIONS; function++)
    if (has_values_of(function, points, results))
      return function;
  return QC_FUNCTION_OTHER;
}

static gboolean
has_node(const QcChain *chain, const QcNode *node)
{
  for (guint i = 0; i < chain->n_nodes; i++)
    if (chain->nodes[i] == node)
      return TRUE;
  return FALSE;
}

/* Finds the source and the channels. FALSE if a second tensor comes from outside. */
static gboolean
read_inputs(const QcChain *chain, const QcNode *node, QcChain *piece)
{
  for (guint port = 0; port < node->n_inputs; port++) {
    QcValue *input = node->inputs[port];
    if (!input || has_node(piece, input->producer))
      continue;
    if (!input->constant && piece->source && piece->source != input)
      return FALSE;
    if (!input->constant) {
      piece->source = input;
    } else if (qc_shape_count(&input->shape) != 1) {
      piece->channel_axis = chain->channel_axis;
      piece->n_channels = chain->n_channels;
    }
  }
  return TRUE;
}

gboolean
qc_chain_cut(const QcChain *chain, guint first, guint count, QcChain *piece)
{
  *piece = (QcChain){.n_nodes = count, .channel_axis = -1, .n_channels = 1};
  memcpy(piece->nodes, chain->nodes + first, count * sizeof *piece->nodes);
  piece->result = chain->nodes[first + count - 1]->outputs[0];
  for (guint i = 0; i < count; i++) {
    const GPtrArray *readers = chain->nodes[first + i]->outputs[0]->consumers;
    if (!read_inputs(chain, chain->nodes[first + i], piece))
      return FALSE;
    for (guint use = 0; i + 1 < count && use < readers->len; use++)
      if (!has_node(piece, readers->pdata[use]))
        return FALSE;
  }
  return piece->source && piece->source->dtype == QC_DTYPE_FLOAT32 &&
         piece->result->dtype == QC_DTYPE_FLOAT32;
}

static const float *
read_factors(const QcChain *chain, const QcNode *node)
{
  return node->op->kind == QC_OP_MUL && qc_shape_count(&node->inputs[1]->shape) == chain->n_channels
             ? qc_value_floats(node->inputs[1])
             : NULL;
}

QcFunction
qc_chain_identify_with_gains(const QcChain *chain, const float **inverses)
{
  const float *gains = read_factors(chain, chain->result->producer);
  QcChain inner;

  *inverses = read_factors(chain, chain->nodes[0]);
  if (chain->n_nodes < 3 || !gains || !*inverses ||
      !qc_chain_cut(chain, 1, chain->n_nodes - 2, &inner) ||
      inner.source != chain->nodes[0]->outputs[0] ||
      inner.result != chain->result->producer->inputs[0])
    return QC_FUNCTION_OTHER;
  for (gint64 channel = 0; channel < chain->n_channels; channel++)
    if (!(gains[channel] > 0 && fabsf(gains[channel] * (*inverses)[channel] - 1) < TOLERANCE))
      return QC_FUNCTION_OTHER;
  return qc_chain_identify(&inner);
}
