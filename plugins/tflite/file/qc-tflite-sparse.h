/* Pruned weights, which a file holds as compressed rows of blocks. */
#pragma once

#include "base/qc-shape.h"
#include "qc-flatbuffer.h"

/* Spreads `values` over `dense`, which holds zeros, as the table `sparsity` says. FALSE if the
 * three do not fit each other. */
gboolean tfl_sparse_expand(QcFlat *flat, gsize sparsity, GBytes *values, const QcArray *dense);
