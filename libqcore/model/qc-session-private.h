#pragma once

#include "model/qc-session.h"
#include "runtime/qc-engine.h"

struct _QcSession {
  GObject parent;
  QcModel *model;
  QcEngine *engine;
  guint batch_size;
};

QC_PRIVATE_API gboolean qc_session_is_on_gpu(QcSession *self);
