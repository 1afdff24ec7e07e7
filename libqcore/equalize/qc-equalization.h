/* Channel equalization. The channels of one tensor often differ so much in range that one scale
 * leaves the weak ones a few levels. Each channel gets a gain that fills more of the range, and the
 * layers that read it undo that in their weights. */
#pragma once

#include "quantize/qc-scheme.h"

/* The float graph with gains, and what the quantizer needs to know of it. */
typedef struct {
  QcGraph *graph;
  QcGraph *sized;           /* left for the caller to set, and freed with the rest */
  QcStatistics *statistics; /* with each channel's extremes and mean to match */
  GHashTable *ranges;       /* from the name of each tensor with gains to its QcRange */
} QcEqualized;

void qc_equalized_clear(QcEqualized *self);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(QcEqualized, qc_equalized_clear)

/* Leaves `result` empty if no gains promise to help. */
gboolean qc_equalize_graph(QcGraph *graph, const QcRecipe *recipe, QcEqualized *result,
                           GError **error);
