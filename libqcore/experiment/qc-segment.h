/* Runs a network one segment at a time. A cut moves from the inputs to the outputs, and the tensors
 * that cross it are kept, so that the part ahead of it never runs twice. */
#pragma once

#include "runtime/qc-engine.h"

/* A part of a graph, which reads its inputs by name from a table of tensors. */
typedef struct {
  QcGraph *graph;       /* may be edited until the segment is opened */
  GHashTable *crossing; /* the names that cross the cut behind it; NULL if it moves no cut */
  QcEngine *engine;
} QcSegment;

/* A segment of a whole graph. */
QcSegment *qc_segment_new(QcGraph *graph);
void qc_segment_free(QcSegment *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(QcSegment, qc_segment_free)

/* `backend` is a subclass of QcBackend. Does nothing if the segment is open. */
gboolean qc_segment_open(QcSegment *self, GType backend, guint threads, GError **error);
/* Returns a QcTensor for each output. If the segment moves a cut, `tensors` then holds what crosses
 * it. Several threads may call this, each with its own table. */
GPtrArray *qc_segment_run(const QcSegment *self, GHashTable *tensors, GCancellable *cancellable,
                          GError **error);

/* A table from the names of the graph's inputs to `inputs`, a list of QcTensor. */
GHashTable *qc_graph_name_inputs(const QcGraph *graph, const GPtrArray *inputs);

typedef struct {
  QcGraph *graph; /* may be replaced by one that differs only in its constants' elements */
  /* These go by value id. */
  gint64 *bytes;    /* in one sample; -1 for a value that is computed anew wherever it is needed */
  guint8 *computed; /* it lies ahead of the cut */
  guint8 *awaited;  /* it will be asked for, so it crosses the cut even if no node needs it */
} QcCut;

/* A cut at the graph's inputs. `inputs` are one sample's, and give the tensors' sizes. */
QcCut *qc_cut_new(QcGraph *graph, const GPtrArray *inputs, GError **error);
void qc_cut_free(QcCut *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(QcCut, qc_cut_free)

/* The segment from the cut to `wanted`, a list of QcValue, which are its outputs. */
QcSegment *qc_cut_extract(const QcCut *self, const GPtrArray *wanted);
/* The same, but the cut moves behind those and behind the first `n_nodes` nodes, and the segment
 * gets further outputs for that. The cut stays if over `max_bytes` would cross it. */
QcSegment *qc_cut_advance(QcCut *self, const GPtrArray *wanted, guint n_nodes, gint64 max_bytes);
