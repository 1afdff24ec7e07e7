/* Which well-known function a chain is. That goes by its values, since exporters spell each in many
 * ways. */
#pragma once

#include "qgraph/qc-chain.h"

typedef enum {
  QC_FUNCTION_OTHER,
  QC_FUNCTION_SIGMOID,
  QC_FUNCTION_TANH,
  QC_FUNCTION_SILU,
  QC_FUNCTION_HARD_SWISH,
  QC_FUNCTION_GELU,
  QC_FUNCTION_GELU_TANH,
  QC_N_FUNCTIONS,
} QcFunction;

QC_PRIVATE_API QcFunction qc_chain_identify(const QcChain *chain);
/* For g[c] * f(x / g[c]), as equalization writes it: f, and the 1 / g[c]. */
QC_PRIVATE_API QcFunction qc_chain_identify_with_gains(const QcChain *chain,
                                                       const float **inverses);
/* `count` of the chain's nodes from `first` on, if they are a chain of their own. */
QC_PRIVATE_API gboolean qc_chain_cut(const QcChain *chain, guint first, guint count,
                                     QcChain *piece);
