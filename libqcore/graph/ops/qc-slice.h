#pragma once

#include "graph/qc-graph.h"

/* The size along `axis` that a Slice would leave of an input of `shape`, or QC_DYNAMIC. */
gint64 qc_node_get_slice_size(const QcNode *node, const QcShape *shape, int axis);
