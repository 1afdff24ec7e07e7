/* The chains that a convolution's epilogue computes from its sums, with nothing quantized ahead. */
#pragma once

#include "qgraph/qc-chain.h"
#include "runtime/qc-activation.h"

/* The chain must be one function for all channels, which may end in a Mul by a gain for each.
 * `gains` is set to NULL if it does not. */
gboolean qc_chain_fit_activation(const QcChain *chain, QcActivation *activation,
                                 const float **gains);
gboolean qc_chain_suits_epilogue(const QcChain *chain);
gboolean qc_chain_has_only_scalars(const QcChain *chain);
/* MatMul has no bias, so the chain behind it starts with one. What is left may have no nodes. */
QcChain qc_chain_without_bias(const QcChain *chain);
