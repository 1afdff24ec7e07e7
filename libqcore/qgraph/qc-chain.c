#include "qgraph/qc-chain.h"

#define MAX_PORTS 8

static int
index_of(const QcChain *chain, const QcNode *node)
{
  for (guint i = 0; i < chain->n_nodes; i++)
    if (chain->nodes[i] == node)
      return i;
  return -1;
}

/* Accepts a scalar, or a constant that varies along the chain's channel axis alone. */
static gboolean
admit_constant(const QcShape *source, const QcShape *constant, int *channel_axis)
{
  gint64 count = qc_shape_count(constant);

  if (constant->rank > MAX(source->rank, 0))
    return FALSE;
  if (count == 1)
    return TRUE;
  for (int i = 0; i < constant->rank; i++) {
    int axis = source->rank - constant->rank + i;
    if (constant->dims[i] != count || source->dims[axis] != count)
      continue;
    if (count > QC_CHAIN_MAX_CHANNELS || (axis != 1 && axis != source->rank - 1) ||
        (*channel_axis >= 0 && *channel_axis != axis))
      return FALSE;
    *channel_axis = axis;
    return count > 0;
  }
  return FALSE;
}

static gboolean
try_append(QcChain *chain, QcNode *node)
{
  int channel_axis = chain->channel_axis;

  if (!qc_op_is_pointwise(node->op) || node->n_outputs != 1 || node->n_inputs > MAX_PORTS ||
      chain->n_nodes == QC_CHAIN_MAX_NODES)
    return FALSE;
  for (guint i = 0; i < node->n_inputs; i++) {
    const QcValue *input = node->inputs[i];
    if (!input || input == chain->source)
      continue;
    if (input->quantization)
      return FALSE;
    if (index_of(chain, input->producer) >= 0)
      continue;
    if (!input->constant || !admit_constant(&chain->source->shape, &input->shape, &channel_axis))
      return FALSE;
  }
  chain->nodes[chain->n_nodes++] = node;
  chain->channel_axis = channel_axis;
  chain->n_channels = channel_axis < 0 ? 1 : chain->source->shape.dims[channel_axis];
  chain->result = node->outputs[0];
  return TRUE;
}

static void
append_consumers(QcChain *chain, const QcValue *value)
{
  for (guint i = 0; i < value->consumers->len; i++) {
    QcNode *consumer = value->consumers->pdata[i];
    if (consumer->id > chain->nodes[0]->id && index_of(chain, consumer) < 0)
      try_append(chain, consumer);
  }
}

static gboolean
is_read_only_by(const QcGraph *graph, const QcChain *chain, const QcValue *value)
{
  for (guint i = 0; i < value->consumers->len; i++)
    if (index_of(chain, value->consumers->pdata[i]) < 0)
      return FALSE;
  return !qc_graph_is_output(graph, value);
}

/* The candidates that the one at `last` depends on, if they make a closed chain. */
static gboolean
close_at(const QcGraph *graph, const QcChain *candidates, guint last, QcChain *chain)
{
  gboolean needed[QC_CHAIN_MAX_NODES] = {FALSE};

  needed[last] = TRUE;
  for (int i = last; i >= 0; i--) {
    for (guint port = 0; needed[i] && port < candidates->nodes[i]->n_inputs; port++) {
      const QcValue *input = candidates->nodes[i]->inputs[port];
      int producer = input ? index_of(candidates, input->producer) : -1;
      if (producer >= 0)
        needed[producer] = TRUE;
    }
  }

  *chain = (QcChain){.source = candidates->source, .channel_axis = -1};
  for (guint i = 0; i <= last; i++)
    if (needed[i])
      try_append(chain, candidates->nodes[i]);
  for (guint i = 0; i + 1 < chain->n_nodes; i++)
    if (!is_read_only_by(graph, chain, chain->nodes[i]->outputs[0]))
      return FALSE;
  return needed[0] && chain->result && chain->result->dtype == QC_DTYPE_FLOAT32;
}

gboolean
qc_chain_find(const QcGraph *graph, QcNode *first, QcChain *chain)
{
  QcChain candidates = {.channel_axis = -1};

  for (guint i = 0; i < first->n_inputs && !candidates.source; i++)
    if (first->inputs[i] && !first->inputs[i]->constant)
      candidates.source = first->inputs[i];
  if (!candidates.source || candidates.source->dtype != QC_DTYPE_FLOAT32 ||
      !try_append(&candidates, first))
    return FALSE;

  append_consumers(&candidates, candidates.source);
  for (guint i = 0; i < candidates.n_nodes; i++)
    append_consumers(&candidates, candidates.nodes[i]->outputs[0]);

  for (int last = candidates.n_nodes - 1; last >= 0; last--)
    if (close_at(graph, &candidates, last, chain))
      return TRUE;
  return FALSE;
}

gboolean
qc_chain_owns_source(const QcGraph *graph, const QcChain *chain)
{
  return is_read_only_by(graph, chain, chain->source);
}

static QcArray
operand(const QcChain *chain, const QcValue *value, const QcArray *source, const QcArray *results)
{
  if (!value)
    return (QcArray){0};
  if (value == chain->source)
    return *source;
  if (!value->constant)
    return results[index_of(chain, value->producer)];

  QcArray constant = qc_tensor_array(value->constant);
  gboolean scalar = qc_shape_count(&constant.shape) == 1;
  constant.shape = scalar ? (QcShape){0} : (QcShape){2, {chain->n_channels, 1}};
  return constant;
}

float *
qc_chain_evaluate(const QcChain *chain, const float *points, gint64 count)
{
  QcShape shape = {2, {chain->n_channels, count}};
  gsize total = chain->n_channels * count;
  g_autoptr(GPtrArray) memory = g_ptr_array_new_with_free_func(g_free);
  g_autofree float *rows = g_new(float, total);
  QcArray source = {QC_DTYPE_FLOAT32, shape, rows}, results[QC_CHAIN_MAX_NODES] = {0};

  for (gint64 channel = 0; channel < chain->n_channels; channel++)
    memcpy(rows + channel * count, points, count * sizeof(float));

  for (guint i = 0; i < chain->n_nodes; i++) {
    const QcNode *node = chain->nodes[i];
    QcDType dtype = node->outputs[0]->dtype;
    QcArray inputs[MAX_PORTS];

    for (guint port = 0; port < node->n_inputs; port++)
      inputs[port] = operand(chain, node->inputs[port], &source, results);
    results[i] = (QcArray){dtype, shape, g_malloc_n(total, qc_dtype_size(dtype))};
    g_ptr_array_add(memory, results[i].data);
    if (!node->op->run(node, inputs, &results[i], NULL))
      return NULL;
  }
  return g_ptr_array_steal_index(memory, memory->len - 1);
}
