/* Channel equalization: a layer's weak output channels are amplified to fill their tensor's range,
 * and the layers that read them are weakened to match. The graph's metadata records the gains. */
#pragma once

#include "calibrate/qc-statistics-private.h"
#include "quantize/qc-scheme.h"

/* Each gain is raised to a power: 0 leaves a tensor alone, and 1 fills its range. */
typedef struct {
  float before_depthwise; /* whose scales per channel take up any gain at no cost */
  float before_dense;
  QcStatistics *extremes; /* that the gains are chosen from */
} QcEqualization;

/* Gives a copy of the scheme's graph, and statistics to match. */
QcGraph *qc_equalize(const QcScheme *scheme, QcStatistics *statistics, QcEqualization strength,
                     QcStatistics **adjusted, GError **error);

/* The float graph with the gains that `quantized` records, so that their tensors can be compared.
 */
QcGraph *qc_graph_replay_equalization(QcGraph *graph, const QcGraph *quantized, GError **error);
