/* A model that training left partly quantized keeps the scales that it has. */
#pragma once

#include "quantize/qc-scheme.h"

/* Whether some of a QDQ graph's layers are still to be quantized. */
gboolean qc_graph_is_partly_quantized(const QcGraph *qdq);
/* The graph for the quantizer to complete. Its activations keep their parameters. Its weights are
 * float, and `weights` gets the name and the QcQuantParams of each that was quantized. */
QcGraph *qc_graph_reopen(const QcGraph *qdq, GHashTable *weights, GError **error);

/* The parameters that the port's tensor had, if the quantizer can keep them; or NULL. */
const QcQuantParams *qc_recipe_find_given(const QcRecipe *recipe, const QcPortConfig *port);
