#pragma once

#include "model/qc-session.h"
#include "runtime/qc-engine.h"
#include "runtime/qc-feed.h"

struct _QcSession {
  GObject parent;
  QcModel *model;
  QcEngine *engine;
  guint batch_size;
};

/* As qc_session_run(), but errors lack the model's name. */
GPtrArray *qc_session_run_feed(QcSession *self, const QcFeed *feed, GError **error);
