/* Which tensors calibration observes. */
#pragma once

#include "calibrate/qc-statistics.h"
#include "graph/qc-graph.h"

/* The axis along which statistics are kept per channel, or -1. */
int qc_value_channel_axis(const QcValue *value);
/* The tensors to observe, in the form that qc_lower() takes. */
GHashTable *qc_graph_list_observed(const QcGraph *graph, QcNeeds needs);
