/* The weights of symmetrically quantized layers, for both directions of translation. */
#pragma once

#include "qgraph/qc-quantized-graph.h"

#define PD_PLATFORM_NAME "paddle"

/* What Paddle calls a scale is a threshold: the real value of this quantized one. */
#define PD_QUANTIZED_MAX 127
#define PD_LEAST_WEIGHT_SCALE 0x1p-40f

/* For a Conv, Gemm or MatMul of a quantized graph whose weights Paddle can hold as integers: new
 * parameters, with a scale for each output channel. NULL for any other node. */
QcQuantParams *pd_layer_get_weight_params(const QcNode *layer);

/* Paddle quantizes ahead of batch normalisation. In a quantized graph, this folds each Mul and Add
 * by a number for each channel into the scales and bias of the quantized layer before it. */
gboolean pd_graph_fold_into_weights(QcGraph *graph, GError **error);
