/* A target with symmetric activations wastes half of its levels behind a ReLU. Where qcore writes
 * the target's float model, it can centre such a tensor on 0: the layer ahead adds an offset in its
 * bias, the clamp moves with it, and the layers behind take it out again.
 *
 * A tensor t becomes 127 - gain * t, whose scale is 1. Its readers must pad with what was 0, and
 * ncnn uses one padding value for floats and integers alike, and garbles a negative one. */
#pragma once

#include "quantize/qc-scheme.h"

/* The gain of a layer's input; 0 if it cannot be centred. */
float qc_scheme_get_centring_gain(const QcScheme *scheme, const QcValue *value);
/* What centring multiplies the magnitudes of a layer's weights by. */
float qc_scheme_get_centring_factor(const QcScheme *scheme, const QcNode *layer);

/* Centres all that can be in `graph`, which qc_scheme_dequantize() has made. */
gboolean qc_graph_centre_activations(QcGraph *graph, const QcScheme *scheme, GError **error);
