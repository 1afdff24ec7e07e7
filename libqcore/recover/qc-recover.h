/* Wins accuracy back, with forward passes over the samples that calibration kept. */
#pragma once

#include "quantize/qc-scheme.h"

/* `max_flips` is a percentage, or negative. The scheme's graph may be an equalized copy. */
QcScheme *qc_recover(QcGraph *graph, const QcRecipe *recipe, double max_flips, GError **error);

/* How many of so many samples are fitted to. They come first, and the rest are held out. */
guint qc_recover_count_fitted(guint n_samples);

gboolean qc_graph_check_classifier(const QcGraph *graph, GError **error);
