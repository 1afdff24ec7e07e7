/* Runs a float graph, and adds each observed tensor to its distribution while it is still in cache.
 */
#pragma once

#include "calibrate/qc-statistics-private.h"
#include "runtime/qc-feed.h"

typedef struct _QcRecorder QcRecorder;

QcRecorder *qc_recorder_new(QcGraph *graph, const char *backend, QcNeeds needs, GError **error);
void qc_recorder_free(QcRecorder *self);

/* The graph that feeds must be made for. */
const QcGraph *qc_recorder_get_graph(const QcRecorder *self);
/* Safe from several threads. */
gboolean qc_recorder_run(QcRecorder *self, const QcFeed *feed, gint64 run, GError **error);
/* Hands over what was recorded, and starts afresh. Only while nothing runs. */
void qc_recorder_move_to(QcRecorder *self, QcStatistics *statistics);
