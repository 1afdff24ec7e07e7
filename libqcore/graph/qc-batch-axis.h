/* Whether the first axis of the inputs counts samples, or is part of each sample, as the frames of
 * a clip are. */
#pragma once

#include "graph/qc-graph.h"

/* FALSE when the layout gives the first axis another meaning, such as height. */
gboolean qc_value_may_be_batched(const QcValue *input);

/* Whether some node is seen to compute along the inputs' first axis, where that is dynamic. */
gboolean qc_graph_combines_rows(const QcGraph *graph);

/* Whether each row of an array for `input` is a sample. For a fixed size above 1, the rows must be
 * shown to be independent; for a dynamic size, they are unless shown otherwise. */
gboolean qc_graph_has_batch_axis(const QcGraph *graph, const QcValue *input);
