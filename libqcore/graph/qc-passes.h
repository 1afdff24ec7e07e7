/* Passes over a whole graph. */
#pragma once

#include "graph/qc-graph.h"

G_BEGIN_DECLS

QC_API gboolean qc_graph_infer_shapes(QcGraph *graph, GError **error);

/* What every imported graph goes through: names, the upgrade to opset 13 or later, folding,
 * simplification and layouts. Running it again changes nothing, and dynamic sizes stay dynamic.
 * Quantize and dequantize nodes stay, with their integer constants. */
QC_API gboolean qc_graph_optimize(QcGraph *graph, GError **error);

/* A copy with a static shape for each input, and therefore for every value; shape arithmetic is
 * folded away. Activations that remain keep their names. `shapes` must fit the declared ones. */
QC_API QcGraph *qc_graph_specialize(const QcGraph *graph, const QcShape *shapes, GError **error);

/* For a graph whose inputs have a fixed batch size above 1: a copy that takes one sample, also
 * where the size is baked into constants. NULL when samples cannot be shown to be independent. */
QC_API QcGraph *qc_graph_unbatch(const QcGraph *graph);

G_END_DECLS
