/* The noise at a float network's outputs when one tensor, or one node's weights, are quantized. */
#pragma once

#include "experiment/qc-experiment.h"

typedef struct {
  /* The change: a tensor with its parameters, or else a node of a quantized graph, whose constants
   * replace those of the node that produces `tensor`. */
  const char *tensor;
  QcQuantParams *params;
  const QcNode *quantized_node;

  double hint; /* proportional to a guess at the noise; needed only for estimates */
  double noise;
  gboolean estimated;
} QcEffect;

/* Makes the changes in `segment`, as far as it has their tensors. */
gboolean qc_segment_apply(QcSegment *segment, QcEffect *const *effects, guint count,
                          GError **error);

/* The noise with a list of QcEffect made at once. The front of a float graph is moved up to the
 * first of them, and must not be beyond it. */
gboolean qc_effects_measure_together(QcFront *front, const GPtrArray *effects, double *noise,
                                     GError **error);

/* Sets each effect's noise in `graph`, a prepared float graph. Measuring one means running the rest
 * of the network, so measuring all takes time that is quadratic in depth. Where that would be over
 * `max_passes` through the whole network, only groups and the largest effects are measured, and the
 * others are estimated. */
gboolean qc_effects_measure(const QcExperiment *experiment, QcGraph *graph,
                            const GPtrArray *effects, QcSampleRange samples, double max_passes,
                            GError **error);
