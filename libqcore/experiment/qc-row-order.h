/* TopK sorts rows by their scores, so the least error makes rows swap places, and two outputs can
 * then no longer be compared element by element. The cure is to run both networks with the indices
 * that the float one chose. Suppression and the like even change the number of rows, so the copies
 * that are made here end ahead of such filters. */
#pragma once

#include "graph/qc-graph.h"

gboolean qc_graph_filters_rows(const QcGraph *graph);
gboolean qc_graph_orders_rows(const QcGraph *graph);

/* A copy whose outputs are the indices of each TopK that orders rows. It may have none. */
QcGraph *qc_graph_find_row_order(const QcGraph *graph);

/* A copy that takes those indices as further inputs, in place of choosing them. */
QcGraph *qc_graph_pin_row_order(const QcGraph *graph);
