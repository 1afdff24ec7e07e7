/* A layer's parameters, in the form that QcConvStep has them. */
#pragma once

#include "runtime/qc-lowering.h"

/* Sets the weights, bias, groups and window of a zeroed step, or leaves nothing in it to clear.
 * With the parameters of a quantized `input`, and where int32 sums can express the layer, the step
 * is an integer one: it then has zero points, and multipliers that turn its sums into reals.
 *
 * A transposed convolution becomes one that gives each output channel once for each phase of the
 * stride, in the order group, row phase, column phase, channel. */
gboolean qc_conv_read(QcConvStep *conv, const QcNode *node, const QcLayer *layer,
                      const QcWindow *window, const QcQuantParams *input);
