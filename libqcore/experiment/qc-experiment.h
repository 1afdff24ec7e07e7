/* Runs variants of a network on a few samples, and measures them against the float network. Both
 * analysis and recovery are made of such runs. Each fails once the calling thread's current
 * GCancellable is cancelled, and none depends on the number of threads. */
#pragma once

#include "calibrate/qc-reservoir.h"
#include "experiment/qc-output-error.h"
#include "experiment/qc-segment.h"

/* The samples from `first` up to `end`. */
typedef struct {
  guint first, end;
} QcSampleRange;

typedef struct {
  /* The caller sets these. */
  guint threads;
  gboolean by_channel;  /* each channel of an output counts alike in the noise */
  gboolean uses_logits; /* outputs are taken ahead of a final Softmax */
  /* Called with the work that was just done, in passes through the network. May be NULL. */
  void (*on_progress)(double passes, gpointer user_data);
  gpointer user_data;

  QcGraph *graph;      /* the float one, prepared */
  GPtrArray *inputs;   /* for each sample, a QcTensor for each input of a prepared graph */
  GPtrArray *expected; /* for each sample, a QcTensor for each output of the float graph */
  /* Recovery fits to most samples, and holds the rest out to tell whether that has helped. */
  QcSampleRange all, fitted, held_out;
  GPtrArray *softmaxes; /* for each output, the name of the Softmax to leave out, or NULL */
} QcExperiment;

gboolean qc_experiment_start(QcExperiment *self, QcGraph *graph, const QcReservoir *reservoir,
                             GError **error);
void qc_experiment_clear(QcExperiment *self);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(QcExperiment, qc_experiment_clear)

/* A copy of a variant that takes `inputs`, and whose outputs compare with `expected`. */
QcGraph *qc_experiment_prepare(const QcExperiment *self, QcGraph *graph, GError **error);

/* Called from several threads at once, with a QcTensor for each output. */
typedef void (*QcVisitor)(guint sample, GPtrArray *outputs, gpointer user_data);

/* Each of these prepares `graph`, and runs all of it. */
gboolean qc_experiment_visit(const QcExperiment *self, QcGraph *graph, QcSampleRange samples,
                             QcVisitor visit, gpointer user_data, GError **error);
gboolean qc_experiment_measure(const QcExperiment *self, QcGraph *graph, QcSampleRange samples,
                               double *noise, GError **error);

/* The front of a network, which has been run: a cut, and each sample's tensors that cross it. */
typedef struct {
  const QcExperiment *experiment;
  QcSampleRange samples;
  QcCut *cut;
  GPtrArray *tensors; /* for each sample, a table as qc_segment_run() takes it */
} QcFront;

/* `graph` is a prepared one. */
QcFront *qc_front_new(const QcExperiment *experiment, QcGraph *graph, QcSampleRange samples,
                      GError **error);
void qc_front_free(QcFront *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(QcFront, qc_front_free)

/* Runs up to `wanted`, a list of QcValue, and moves the front there and behind the first `n_nodes`
 * nodes, if memory allows. `visit` gets the outputs of `variant`, a segment from the cut as it was,
 * and then the wanted tensors. `variant` and `visit` may be NULL. */
gboolean qc_front_advance(QcFront *self, const GPtrArray *wanted, guint n_nodes, QcSegment *variant,
                          QcVisitor visit, gpointer user_data, GError **error);
/* The noise of `variant`, a segment from the cut to the network's outputs. */
gboolean qc_front_measure(QcFront *self, QcSegment *variant, double *noise, GError **error);

/* The first input of the node with that name. */
QcValue *qc_graph_find_node_input(const QcGraph *graph, const char *node_name, GError **error);
