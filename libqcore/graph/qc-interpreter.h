/* Running a graph node by node, with each node's sizes worked out from the data that reaches it.
 * It serves subgraphs, and the tail of a model: the nodes from the first whose output size depends
 * on the data. The front, ahead of that, runs as a static plan. */
#pragma once

#include "graph/qc-graph.h"

/* Takes a tensor for each input, and returns a QcTensor for each output. It ends early when
 * g_cancellable_get_current() is cancelled. */
GPtrArray *qc_graph_interpret(const QcGraph *graph, QcTensor *const *inputs, GError **error);

/* What qc_graph_specialize() leaves out of the graph for these shapes. Its inputs are the outputs
 * of that front, and its outputs are the graph's. NULL if nothing is left out. */
gboolean qc_graph_specialize_tail(const QcGraph *graph, const QcShape *shapes, QcGraph **result,
                                  GError **error);
