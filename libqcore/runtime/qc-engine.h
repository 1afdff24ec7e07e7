/* A graph on a backend: lends out executors, made for each input shape when it is first seen. */
#pragma once

#include "runtime/qc-backend.h"
#include "runtime/qc-feed.h"

#include <gio/gio.h>

typedef struct {
  QcGraph *graph; /* takes one sample where it can */
  QcBackend *backend;
  char *device;
  guint threads;
  GHashTable *observed;
  guint max_batch_size; /* atomic; 0 until a batch has not fitted */

  GMutex lock;
  GQueue runners; /* QcRunner, most recently used first */
} QcEngine;

/* One thread's means to run inputs of one shape. */
typedef struct {
  QcEngine *engine;
  QcShape *shapes;  /* of one run */
  guint batch_size; /* how many runs it does at once */
  QcPlan *plan;
  QcExecutor *executor;
  QcGraph *tail;  /* what follows the plan where sizes depend on the data, or NULL */
  gsize own_size; /* roughly, the bytes that it does not share with the other runners */
  gboolean lent;
} QcRunner;

/* The graph, or where its batch size is fixed and can be changed, a copy that takes one sample. */
QcGraph *qc_graph_for_one_sample(QcGraph *graph);

/* `backend` is as for qc_backend_new(), "auto" or NULL. `observed` is as for qc_lower(). */
QcEngine *qc_engine_new(QcGraph *graph, const char *backend, guint threads, GHashTable *observed,
                        GError **error);
/* For a backend that is not open yet, and a graph that takes one sample already if it can. */
QcEngine *qc_engine_open(QcGraph *graph, QcBackend *backend, guint threads, GHashTable *observed,
                         GError **error);
void qc_engine_free(QcEngine *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(QcEngine, qc_engine_free)

/* A new QcTensor for each output, with the samples joined on axis 0. All that follows is safe from
 * several threads. The CPU looks at `cancellable`, which may be NULL, after every step. */
GPtrArray *qc_engine_run(QcEngine *self, QcTensor *const *inputs, gsize n_inputs,
                         GCancellable *cancellable, GError **error);
/* The same for tensors that are checked already, up to `batch_size` runs at once. */
GPtrArray *qc_engine_run_feed(QcEngine *self, const QcFeed *feed, guint batch_size,
                              GCancellable *cancellable, GError **error);
/* The same without joining: for each run, a GPtrArray of its outputs. */
GPtrArray *qc_engine_run_each(QcEngine *self, const QcFeed *feed, guint batch_size,
                              GCancellable *cancellable, GError **error);
/* The same for the runs of several feeds, whose shapes are equal. They are not copied. */
GPtrArray *qc_engine_run_samples(QcEngine *self, const QcFeed *const *feeds, guint n_feeds,
                                 guint batch_size, GCancellable *cancellable, GError **error);

/* For callers that need the plan, or a hook. */
QcRunner *qc_engine_borrow(QcEngine *self, const QcShape *shapes, GError **error);
QcRunner *qc_engine_borrow_batch(QcEngine *self, const QcShape *shapes, guint batch_size,
                                 GError **error);
/* The least batch size from `batch_size` up that is prepared for these shapes; or else that one. */
guint qc_engine_round_batch_size(QcEngine *self, const QcShape *shapes, guint batch_size);
void qc_runner_return(QcRunner *runner);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(QcRunner, qc_runner_return)

/* A zeroed QcTensor for each output, with room for `n_runs` results along axis 0. */
GPtrArray *qc_runner_alloc_outputs(const QcRunner *runner, gint64 n_runs, GError **error);
/* Writes `batch_size` results, from number `run` of the `n_runs` that `outputs` has room for.
 * `inputs` has those of the first run, then those of the second, and so on. */
gboolean qc_runner_run(QcRunner *runner, const gconstpointer *inputs, GPtrArray *outputs,
                       gint64 run, gint64 n_runs, QcStepHook hook, gpointer user_data,
                       GError **error);
/* The graph's outputs for one run of a batch, from the plan's. */
GPtrArray *qc_runner_finish(const QcRunner *runner, const GPtrArray *outputs, guint run,
                            GCancellable *cancellable, GError **error);
