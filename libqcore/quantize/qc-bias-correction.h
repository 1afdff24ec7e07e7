#pragma once

#include "qgraph/qc-layer.h"
#include "quantize/qc-scheme.h"

/* Adds to `bias` the mean output that rounding the weights has lost: `lost`, which is laid out like
 * them, times the mean of each input channel. */
void qc_correct_bias(const QcRecipe *recipe, const QcNode *node, const QcLayer *layer,
                     const float *lost, double *bias);

/* For a layer that is a MatMul: the Add that gives it a bias, and that constant's port; or NULL. */
const QcNode *qc_find_bias_add(const QcGraph *graph, const QcNode *product, guint *port);
