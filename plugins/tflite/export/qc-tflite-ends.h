/* The ends of a quantized graph: what lies ahead of its first layers, and behind its last. */
#pragma once

#include "calibrate/qc-statistics.h"
#include "graph/qc-graph.h"

/* Leaves a detector's decoding in float, and quantizes inputs ahead of the nodes that only move
 * them. */
void tfl_graph_prepare_ends(QcGraph *graph);

/* Quantizes the ends too, with ranges from `statistics`, which may be NULL. Decoding cannot keep to
 * 8 bits, so a graph that has any ends at its last layers, and `decoding` gets the rest. */
gboolean tfl_graph_quantize_ends(QcGraph *graph, QcStatistics *statistics, QcGraph **decoding,
                                 GError **error);
