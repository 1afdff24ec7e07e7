/* Runs variants of a model on the kept samples. Some samples are fitted to; the rest are held out,
 * to tell whether a step has helped. */
#pragma once

#include "calibrate/qc-statistics-private.h"

typedef struct {
  const QcSample *samples;
  guint n_samples, n_fitted; /* the fitted ones come first */
  GPtrArray *expected;       /* by sample, the float model's scores: a QcTensor for each output */
  GPtrArray *softmaxes;      /* by output, the name of the Softmax that gives it, or NULL */
} QcTrials;

/* Samples from `first` up to `end`. */
typedef struct {
  guint first, end;
} QcPart;

/* Called from several threads at once, with a QcTensor for each output. */
typedef void (*QcVisitor)(guint sample, GPtrArray *outputs, gpointer user_data);

gboolean qc_trials_init(QcTrials *self, const QcGraph *graph, const QcReservoir *reservoir,
                        GError **error);
void qc_trials_clear(QcTrials *self);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(QcTrials, qc_trials_clear)

static inline QcPart
qc_trials_held_out(const QcTrials *self)
{
  return (QcPart){self->n_fitted, self->n_samples};
}

/* What a node reads first, in a variant of the model. */
QcValue *qc_trials_find_input(const QcGraph *graph, const char *node_name, GError **error);

/* Fails once the thread's current GCancellable is cancelled. */
gboolean qc_trials_visit(const QcTrials *self, QcGraph *graph, QcPart part, QcVisitor visit,
                         gpointer user_data, GError **error);
/* The same, with the outputs taken ahead of a final Softmax, as `expected` is. */
gboolean qc_trials_visit_scores(const QcTrials *self, const QcGraph *graph, QcPart part,
                                QcVisitor visit, gpointer user_data, GError **error);
/* Noise over signal, in energy, summed over the outputs. */
gboolean qc_trials_measure(const QcTrials *self, const QcGraph *graph, QcPart part, double *noise,
                           GError **error);

/* The statistics of the fitted samples alone. */
QcStatistics *qc_trials_calibrate(const QcTrials *self, QcGraph *graph, GError **error);

/* Calls `work` for each index below `count`, on every processor. */
void qc_parallel_for(guint count, void (*work)(guint index, gpointer user_data),
                     gpointer user_data);
