/* Equalization between two layers, with a strength that is chosen on samples. High effort tries it
 * where the quantizer has not equalized the graph already. */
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
