/* Progress on standard error: a bar on a terminal, and otherwise a line now and then. */
#pragma once

#include <glib.h>

typedef struct {
  gboolean on_terminal;
  gboolean shown;
  gint64 started, last_line; /* in microseconds */
  double finished; /* of the work after the last sample, once an element reports it; else 0 */
} QcProgress;

void qc_progress_init(QcProgress *self);

/* `total` is 0, and `fraction` negative, where they are not known. */
void qc_progress_show(QcProgress *self, guint64 done, guint64 total, double fraction);

/* Makes room for other output. */
void qc_progress_hide(QcProgress *self);
