/* Without VNNI, x86 adds the products of two neighbouring input channels in int16, and saturates.
 * No input can make it where the two weights sum to at most 128 in size. */
#pragma once

#include "qgraph/qc-layer.h"
#include "quantize/qc-port-config-private.h"

/* Whether the port asks for safe pairs, and has weights that need care. */
gboolean qc_port_config_limits_pairs(const QcPortConfig *port);

/* Raises each of the port's scales as far as its filters' pairs need. */
void qc_pairs_widen_scales(QcPortConfig *port, const QcLayer *layer, const float *weights);

/* Takes the excess off any pair of the port's integers that a later rounding left too large. */
void qc_pairs_trim(QcPortConfig *port, const QcLayer *layer);
