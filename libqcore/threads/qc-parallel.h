/* Parallel loops on the worker pool. The caller works too, and never waits for a worker that has
 * not begun, so loops may nest and a busy machine costs little. */
#pragma once

#include <gio/gio.h>

/* `thread` is below the loop's `threads`, and no two calls that run at once have the same. */
typedef gboolean (*QcParallelFunc)(gpointer data, guint index, guint thread, GError **error);

/* Calls `func` for each index below `count`, in any order, on at most `threads` threads (from
 * qc_resolve_threads()). It ends early on a failure or cancellation. The error is that of the
 * lowest index that fails, whatever the number of threads. `cancellable` may be NULL. */
gboolean qc_parallel_map(guint threads, guint count, QcParallelFunc func, gpointer data,
                         GCancellable *cancellable, GError **error);

/* For many short loops in a row, such as a network's layers: a team's workers spin between loops,
 * and each starts on the same part of the range every time, which keeps its cache warm. */
typedef struct _QcTeam QcTeam;
typedef struct _QcTeamMember QcTeamMember;

/* Runs on each thread that joins the loop in time. Thread 0 is the caller, which always does. */
typedef void (*QcTeamFunc)(gpointer data, guint thread, QcTeamMember *member);

/* `threads` counts the caller. An idle team holds no worker. */
QcTeam *qc_team_new(guint threads);
void qc_team_free(QcTeam *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(QcTeam, qc_team_free)

/* Returns when every item is done. Fails, before it begins, if the system refuses a thread. */
gboolean qc_team_run(QcTeam *self, gint64 n_items, QcTeamFunc func, gpointer data, GError **error);

/* The next item for this thread, or -1 when none is left. */
gint64 qc_team_member_take(QcTeamMember *member);
