#include "runtime/qc-chain-activation.h"

#include "graph/qc-builder.h"

static gboolean
evaluate(float *values, gsize count, gpointer chain)
{
  g_autofree float *results = qc_chain_evaluate(chain, values, (gint64)count);

  if (results)
    memcpy(values, results, count * sizeof *values);
  return results != NULL;
}

gboolean
qc_chain_has_only_scalars(const QcChain *chain)
{
  for (guint i = 0; i < chain->n_nodes; i++) {
    for (guint port = 0; port < chain->nodes[i]->n_inputs; port++) {
      const QcValue *input = chain->nodes[i]->inputs[port];
      if (input && input->constant && qc_shape_count(&input->shape) != 1)
        return FALSE;
    }
  }
  return TRUE;
}

gboolean
qc_chain_fit_activation(const QcChain *chain, QcActivation *activation, const float **gains)
{
  const QcNode *last = chain->result->producer;
  QcChain function = *chain;

  *gains = NULL;
  if (chain->n_channels > 1) {
    if (chain->n_nodes < 2 || !qc_node_is(last, "Mul") || !qc_value_floats(last->inputs[1]))
      return FALSE;
    *gains = qc_value_floats(last->inputs[1]);
    function.n_nodes--;
    function.result = last->inputs[0];
    function.channel_axis = -1;
    function.n_channels = 1;
  }
  return qc_chain_has_only_scalars(&function) && qc_activation_fit(activation, evaluate, &function);
}

QcChain
qc_chain_without_bias(const QcChain *chain)
{
  const QcNode *first = chain->nodes[0];
  QcChain rest = {.source = first->outputs[0],
                  .result = chain->result,
                  .n_nodes = chain->n_nodes - 1,
                  .channel_axis = -1,
                  .n_channels = 1};

  if (!qc_node_is(chain->source->producer, "MatMul") || first->op->kind != QC_OP_ADD ||
      chain->source->consumers->len != 1)
    return *chain;
  memcpy(rest.nodes, chain->nodes + 1, rest.n_nodes * sizeof *rest.nodes);
  return qc_chain_has_only_scalars(&rest) ? rest : *chain;
}

gboolean
qc_chain_suits_epilogue(const QcChain *chain)
{
  QcActivation activation;
  const float *gains;

  return qc_chain_fit_activation(chain, &activation, &gains);
}
