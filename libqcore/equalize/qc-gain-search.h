/* Chooses the gains with the least estimated noise from rounding activations, from clipping those
 * of new samples, and from rounding the weights that undo the gains. */
#pragma once

#include "equalize/qc-noise-model.h"
#include "quantize/qc-port-config-private.h"

typedef struct _QcGainSearch QcGainSearch;
/* Tensors that share classes of channels, and so are equalized together, with their readers. */
typedef struct _QcGainGroup QcGainGroup;

/* The classes of the model's map must not change any more. */
QcGainSearch *qc_gain_search_new(const QcNoiseModel *noise, QcStatistics *statistics);
void qc_gain_search_free(QcGainSearch *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(QcGainSearch, qc_gain_search_free)
/* By class. They are 1 until their group is chosen. */
const float *qc_gain_search_get_gains(const QcGainSearch *self);

QcGainGroup *qc_gain_group_new(QcGainSearch *search);
void qc_gain_group_free(QcGainGroup *self);
/* An activation with a scale of its own, or the weights of a layer that reads the group. */
void qc_gain_group_add_port(QcGainGroup *self, const QcPortConfig *port);
/* If gains promise to help, sets them, and adds each tensor's name and QcRange to `ranges`. */
void qc_gain_group_choose(QcGainGroup *self, GHashTable *ranges);
