#pragma once

#include "graph/qc-graph.h"

/* `graph` with the token scales that `quantized` records, so that their tensors can be compared. */
QcGraph *qc_graph_replay_token_scales(QcGraph *graph, const QcGraph *quantized, GError **error);
