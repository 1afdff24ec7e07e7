/* Symmetrically quantized layers in a graph, for both directions of translation. */
#pragma once

#include "graph/qc-op.h"

#define PD_PLATFORM_NAME "paddle"
#define PD_KEY_PLATFORM "qcore.platform"

/* Paddle's "scale" is a threshold: this many steps. */
#define PD_HIGHEST_CODE 127
#define PD_LEAST_WEIGHT_STEP 0x1p-40f

typedef struct {
  QcArray codes; /* int8 or int16 */
  int axis;      /* of the output channels */
  gint64 n_channels;
  float *steps; /* one for each channel */
} PdWeights;

void pd_weights_clear(PdWeights *self);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(PdWeights, pd_weights_clear)

/* FALSE unless `layer` is a convolution or matrix product with weights of this kind. */
gboolean pd_weights_read(PdWeights *self, const QcNode *layer);

/* The elements of a float32 constant, or NULL. `value` may be NULL. */
const float *pd_value_floats(const QcValue *value);
/* Whether a QuantizeLinear or DequantizeLinear has stored scales, and zero points of 0. */
gboolean pd_node_is_symmetric(const QcNode *node);
/* The one node that reads a value which the graph does not return, or NULL. */
QcNode *pd_value_only_reader(const QcGraph *graph, const QcValue *value);

/* Paddle quantizes ahead of batch normalisation. This folds each Mul and Add by a number for each
 * channel into the scales and bias of the quantized layer before it. */
gboolean pd_graph_fold_into_weights(QcGraph *graph, GError **error);
