/* Quantizing as early as possible. Files quantize a transformer's tensors where a product reads
 * them, behind the reshapes, rolls and scales that follow the norm or product which wrote them.
 * Those nodes commute with quantization, so the writer can give bytes, and they can move bytes. */
#pragma once

#include "graph/qc-graph.h"

/* For a tidy quantized graph. Values that `keep` names stay as they are; it may be NULL. */
void qc_graph_hoist_quantization(QcGraph *graph, GHashTable *keep);
