/* What a network was trained on, as far as its first BatchNormalization remembers. */
#pragma once

#include "graph/qc-graph.h"

typedef struct {
  guint port;             /* of the input */
  double mean, deviation; /* the deviation is 0 where there is no hint */
} QcInputHint;

/* For a graph as it was read: folding leaves nothing to go by. */
QcInputHint qc_graph_find_input_hint(const QcGraph *graph);
