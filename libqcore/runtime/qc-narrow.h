/* Computing only the token that is used. A ViT's head reads its class token alone, so everything
 * behind the last attention can skip the others. */
#pragma once

#include "graph/qc-graph.h"

/* For a tidy quantized graph with static shapes, which it leaves tidy. */
gboolean qc_graph_narrow_to_picked_tokens(QcGraph *graph, GError **error);
