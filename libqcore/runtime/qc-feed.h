/* A caller's tensors, checked against a graph's inputs and cut into runs of one sample each. */
#pragma once

#include "graph/qc-graph.h"

typedef struct {
  guint n_inputs;
  gint64 n_runs;
  gint64 run_samples; /* above 1 only for a fixed batch that cannot be taken apart */
  gint64 copies;      /* how often a run repeats its sample to fill such a batch */
  QcShape *shapes;    /* of one run, by input */
  GPtrArray *tensors; /* QcTensor, of the types that the graph takes */
} QcFeed;

QcFeed *qc_feed_new(const QcGraph *graph, QcTensor *const *inputs, gsize n_inputs, GError **error);
QcFeed *qc_feed_ref(QcFeed *self);
void qc_feed_unref(QcFeed *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(QcFeed, qc_feed_unref)

/* A pointer for each input. Free the list with g_free(). */
gconstpointer *qc_feed_get_run(const QcFeed *self, gint64 run);
