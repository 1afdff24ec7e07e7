/* Putting gains into a float graph, which then computes the same outputs. Its metadata records
 * them, as "qcore.gains:TENSOR" for each tensor at which some enter. */
#pragma once

#include "equalize/qc-channel-map.h"

/* A gain of 1 for each class. */
float *qc_channel_map_new_gains(const QcChannelMap *map);
/* The largest gain up to `gain` that the metadata holds exactly. */
float qc_gain_round_down(float gain);

/* A copy of the map's graph with a gain for each class. Its tensors keep their names. */
QcGraph *qc_graph_apply_gains(const QcChannelMap *map, const float *gains, GError **error);

/* The tensor with which that copy replaces a skip connection; NULL if it has the sum's gains. */
const QcValue *qc_graph_find_rescaled_skip(const QcGraph *equalized, const QcSkip *skip);

/* Gives one convolution a copy of its input with these gains, and returns that. The metadata
 * records them as "qcore.input-gains:TENSOR", by its output. The graph is left to be tidied. */
QcValue *qc_graph_add_input_gains(QcGraph *graph, QcNode *convolution, const float *gains);

gboolean qc_graph_has_gains(const QcGraph *graph);
/* `graph` with the gains that `quantized` records, so that their tensors can be compared. */
QcGraph *qc_graph_replay_gains(QcGraph *graph, const QcGraph *quantized, GError **error);
