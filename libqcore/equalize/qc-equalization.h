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

/* For a stage that adds tensors. It starts before its first edit, with a copy that has the same
 * ids; starting again does nothing. It then describes each new tensor, handing over the
 * distribution. */
void qc_equalized_start(QcEqualized *self, const QcGraph *graph, const QcRecipe *recipe);
void qc_equalized_describe(QcEqualized *self, const QcValue *value, QcDistribution *distribution,
                           const QcRange *range);
gboolean qc_equalized_finish(QcEqualized *self, GError **error);

/* A copy with each channel's extremes and mean times its gain. */
QcDistribution *qc_distribution_with_gains(const QcDistribution *seen, const float *gains);

/* The stages, in running order. Each leaves `result` empty if it has nothing to change. */
typedef gboolean QcEqualizeStage(QcGraph *graph, const QcRecipe *recipe, QcEqualized *result,
                                 GError **error);

QcEqualizeStage qc_equalize_graph;
/* qc-depthwise-inputs.c */
QcEqualizeStage qc_equalize_depthwise_inputs;
/* qc-token-scales.c */
QcEqualizeStage qc_add_token_scales;
