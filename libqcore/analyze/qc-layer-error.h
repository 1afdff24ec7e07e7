/* What is known of one layer's error. Its size does not depend on the number of samples. */
#pragma once

#include "analyze/qc-pairing.h"
#include "calibrate/qc-scanner.h"
#include "experiment/qc-effects.h"

typedef struct {
  float min, max;
} QcExtent;

/* An option of the quantizer, and how much it was measured to raise the outputs' SQNR. */
typedef struct {
  const char *key;
  char *value;
  char *flag; /* as it is typed on a command line */
  double gain_db;
} QcRemedy;

/* Why a layer loses accuracy, and what to try. */
typedef struct {
  const char *kind, *title;
  char *explanation;
  GArray *remedies; /* QcRemedy, those that cost no speed first */
} QcCause;

void qc_cause_suggest(QcCause *self, const char *key, const char *value);

typedef struct {
  const QcPair *pair;
  gboolean runs_in_integers;
  gboolean feeds_layer; /* a convolution or matrix product depends on its result */

  /* From every sample, with both networks whole. */
  QcSums accumulated;
  guint64 nonzero, at_max, at_min; /* counts of quantized values */
  QcDistribution *values;          /* of the float tensor */
  GArray *channels;                /* QcExtent, of the same */

  /* From the kept samples, with this layer alone quantized (qc-layer-effects.c). */
  QcSums local;                 /* at its own result */
  QcEffect weights, activation; /* at the network's outputs */

  /* qc-diagnosis.c */
  guint rank;   /* 1 for the worst */
  double share; /* of all layers' noise */
  double clipped_share, weights_sqnr;
  GArray *filters; /* QcExtent of each output channel's weights, or NULL */
  QcCause cause;
} QcLayerError;

QcLayerError *qc_layer_error_new(const QcPair *pair);
void qc_layer_error_free(QcLayerError *self);

/* Adds one run's tensors. `observed` holds the integers if the tensor is quantized. */
gboolean qc_layer_error_add(QcLayerError *self, QcScanner *scanner, const QcArray *reference,
                            const QcArray *observed, GError **error);

static inline gboolean
qc_layer_error_is_estimated(const QcLayerError *self)
{
  return self->weights.estimated || self->activation.estimated;
}

/* The extremes at each place along `axis`, or of everything if that is -1, widen `extents`. */
void qc_extents_add(GArray *extents, const QcArray *array, int axis);
