/* An estimate, from the statistics alone, of how much quantization noise in each channel of each
 * tensor reaches the outputs. Noise is taken to be independent from element to element, so its
 * power goes back through a layer with the squares of the weights. */
#pragma once

#include "calibrate/qc-statistics-private.h"
#include "equalize/qc-channel-map.h"

typedef struct {
  const QcChannelMap *map; /* borrowed */
  /* By value id, and then by channel, for the tensors that the map tracks. */
  double **variances;     /* NULL for a tensor that has no statistics for those channels */
  double **sensitivities; /* the outputs' noise for noise of power 1 in the channel */
} QcNoiseModel;

/* `sized` is the map's graph with static shapes. */
QcNoiseModel *qc_noise_model_new(const QcChannelMap *map, const QcGraph *sized,
                                 QcStatistics *statistics);
void qc_noise_model_free(QcNoiseModel *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(QcNoiseModel, qc_noise_model_free)

/* The outputs' noise from quantizing a layer's weights to `levels` on either side of 0, after they
 * are divided by a gain for each input channel. */
double qc_noise_model_weights(const QcNoiseModel *self, const QcNode *layer, const float *gains,
                              int levels);

/* The value's statistics, if their channels are those that the map tracks; or NULL. */
const QcDistribution *qc_channel_map_find_distribution(const QcChannelMap *map,
                                                       QcStatistics *statistics,
                                                       const QcValue *value);
