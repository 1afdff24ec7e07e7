/* A layer's parameters, in the form that QcConvStep has them. */
#pragma once

#include "qgraph/qc-layer.h"
#include "runtime/qc-lowering.h"

/* Both set weights and bias, as the node has them. The integer one also sets the zero points, and
 * multipliers that turn sums into reals; it fails where int32 sums cannot express the layer. */
gboolean qc_conv_read_integer(QcConvStep *conv, const QcNode *node, const QcLayer *layer,
                              const QcQuantParams *input);
gboolean qc_conv_read_float(QcConvStep *conv, const QcNode *node, const QcLayer *layer);

/* Rearranges what was read for an ordinary convolution. A transposed one with `window` becomes a
 * convolution that gives each output channel once for each phase of the stride, in the order
 * group, row phase, column phase, channel; `conv->window` gets its kernel size. */
gboolean qc_conv_arrange(QcConvStep *conv, const QcLayer *layer, const QcWindow *window);
