/* The error at a network's outputs, channel by channel: one figure for a tensor that holds boxes
 * of 640 pixels and scores under 1 would say nothing of the scores. */
#pragma once

#include "experiment/qc-metrics.h"
#include "graph/qc-graph.h"

typedef struct {
  const char *name;
  gboolean is_index; /* whole numbers, which are either right or wrong */
  int axis;          /* of its channels, or -1 */
  GArray *channels;  /* QcSums */
  guint64 count, unequal;
  double largest;
} QcOutputError;

/* An array of QcOutputError, for the outputs of a float graph. Without `by_channel`, each output
 * is one channel. */
GArray *qc_output_errors_new(const QcGraph *reference, gboolean by_channel);
/* Adds one run. Both lists start with a QcTensor for each output. */
gboolean qc_output_errors_add(GArray *errors, const GPtrArray *reference,
                              const GPtrArray *quantized, GError **error);
void qc_output_errors_merge(GArray *errors, const GArray *others);
/* Noise over signal, with every output counting alike, and every channel within an output. */
double qc_output_errors_noise(const GArray *errors);

void qc_output_error_add(QcOutputError *self, const QcShape *shape, const float *reference,
                         const float *quantized);
/* Noise over signal of one output, with every channel counting alike. */
double qc_output_error_noise(const QcOutputError *self);
QcSums qc_output_error_total(const QcOutputError *self);
/* The channel with the most noise for its signal; -1 if there is just one. */
int qc_output_error_find_worst(const QcOutputError *self, double *noise);

/* Whether the output is several results side by side. */
gboolean qc_output_is_joined(const QcValue *output);
