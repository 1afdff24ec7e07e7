/* Layers: convolutions and matrix products with constant weights, seen alike. */
#pragma once

#include "graph/qc-op.h"

G_BEGIN_DECLS

typedef struct {
  /* The weights' axes are (outputs, inputs / groups, taps ...), or with `inputs_first`
   * (inputs, outputs / groups, taps ...). */
  gboolean inputs_first;
  gint64 n_outputs, n_inputs, groups, taps;
  int scale_axis; /* the weights' axis that has a scale for each output channel */
} QcLayer;

QC_API gboolean qc_op_has_weights(const QcOp *op);
/* The axis of the first input that has the channels. */
int qc_layer_input_axis(const QcNode *node);

/* FALSE unless the node is a plain convolution or matrix product, with weights and bias that are
 * constants, in float or quantized. Shapes may be dynamic. */
QC_API gboolean qc_layer_describe(const QcNode *node, QcLayer *layer);

/* For a node with static shapes; 0 unless it is a layer. */
double qc_layer_count_macs(const QcNode *node);

/* The channels that the weights at (first, second, ...) join. */
static inline void
qc_layer_get_channels(const QcLayer *layer, gint64 first, gint64 second, gint64 *output,
                      gint64 *input)
{
  gint64 outputs = layer->n_outputs / layer->groups, inputs = layer->n_inputs / layer->groups;

  *output = layer->inputs_first ? first / inputs * outputs + second : first;
  *input = layer->inputs_first ? first : first / outputs * inputs + second;
}

/* Along the height (0) or width (1) of a value with one or two spatial axes. */
static inline gint64
qc_spatial_size(const QcValue *value, int axis)
{
  return axis == 0 && value->shape.rank == 3 ? 1 : value->shape.dims[value->shape.rank - 2 + axis];
}

G_END_DECLS
