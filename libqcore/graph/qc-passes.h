/* Passes over a whole graph. */
#pragma once

#include "graph/qc-graph.h"

G_BEGIN_DECLS

#define QC_OLDEST_OPSET 1
#define QC_WORKING_OPSET 13
#define QC_NEWEST_OPSET 29

/* Rewrites the nodes to mean the same at `opset`, or at the graph's own or QC_WORKING_OPSET if that
 * is later. It also expands QOperator nodes, widens float16 to float32, and infers shapes. */
QC_API gboolean qc_graph_upgrade(QcGraph *graph, int opset, GError **error);

/* For a tidy graph that has been upgraded. */
QC_API gboolean qc_graph_infer_shapes(QcGraph *graph, GError **error);

/* What every imported graph goes through: names, the upgrade to opset 13 or later, folding,
 * simplification and layouts. Running it again changes nothing, and dynamic sizes stay dynamic.
 * Quantize and dequantize nodes stay, with their integer constants. An Identity stays only between
 * an output and an input or another output. */
QC_API gboolean qc_graph_optimize(QcGraph *graph, GError **error);

/* A copy with a static shape for each input, and therefore for every value; shape arithmetic is
 * folded away. Activations that remain keep their names. `shapes` must fit the declared ones.
 * Where a size depends on the data, the copy ends ahead of that node, and its outputs are the
 * values that the rest would read. */
QC_API QcGraph *qc_graph_specialize(const QcGraph *graph, const QcShape *shapes, GError **error);

/* For a graph whose inputs have a fixed batch size above 1: a copy that takes one sample, also
 * where the size is baked into constants. NULL when samples cannot be shown to be independent. */
QC_API QcGraph *qc_graph_unbatch(const QcGraph *graph);

/* Runs the graph through the operators' references, on a tensor per input. Returns a QcTensor per
 * output. */
QC_DEPRECATED GPtrArray *qc_graph_evaluate(const QcGraph *graph, QcTensor *const *inputs,
                                           GError **error);

/* Labels every axis that the operators give a meaning to, and what follows from those. */
QC_API void qc_graph_infer_layouts(QcGraph *graph);

/* For tests: a line for each node or value without a name of its own, and the name of each
 * value that has axes but no layout. */
QC_DEPRECATED GStrv qc_graph_list_missing_names(const QcGraph *graph);
QC_DEPRECATED GStrv qc_graph_list_missing_layouts(const QcGraph *graph);

G_END_DECLS
