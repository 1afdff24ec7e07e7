/* Wins accuracy back, with forward passes over the samples that calibration kept. */
#pragma once

#include "quantize/qc-scheme.h"

/* `max_flips` is a percentage, or negative. The scheme's graph may be an equalized copy. */
QcScheme *qc_recover(QcGraph *graph, const QcRecipe *recipe, double max_flips, GError **error);

gboolean qc_graph_check_classifier(const QcGraph *graph, GError **error);
