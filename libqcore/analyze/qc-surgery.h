/* Float graphs that are cut in two, or that take on one layer's quantization. */
#pragma once

#include "analyze/qc-pairing.h"

/* The activations that cross from the nodes before number `cut` to the rest. */
GPtrArray *qc_graph_list_crossing(const QcGraph *graph, guint cut);
/* Copies of a static graph: one that gives those activations, and one that takes them. */
QcGraph *qc_graph_copy_front(const QcGraph *graph, guint cut, GError **error);
QcGraph *qc_graph_copy_back(const QcGraph *graph, guint cut, GError **error);

/* The real values of a constant that may be dequantized. */
QcTensor *qc_value_dequantize(const QcValue *value, GError **error);

/* These edit a copy of the float graph that has the pair's node, and leave it to be tidied. */
gboolean qc_graph_adopt_weights(QcGraph *graph, const QcPair *pair, GError **error);
/* Returns `real`, which has the shape of the pair's tensor, after the same rounding. */
QcValue *qc_graph_add_rounding(QcGraph *graph, const QcPair *pair, QcValue *real);
/* Rounds the pair's tensor for all that read it. */
void qc_graph_adopt_rounding(QcGraph *graph, const QcPair *pair);
