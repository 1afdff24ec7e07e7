#pragma once

#include "model/qc-model.h"

G_BEGIN_DECLS

#define QC_MAX_BATCH_SIZE 1024

#define QC_TYPE_SESSION (qc_session_get_type())
QC_API
G_DECLARE_FINAL_TYPE(QcSession, qc_session, QC, SESSION, GObject)

QC_API QcSession *qc_session_new(QcModel *model, const char *backend, guint threads,
                                 GError **error);
QC_API const char *qc_session_get_device(QcSession *self);
QC_API void qc_session_set_batch_size(QcSession *self, guint batch_size);
QC_API gboolean qc_session_follow(QcSession *self, QcSession *previous, GError **error);
QC_API GPtrArray *qc_session_run(QcSession *self, QcTensor **inputs, gsize n_inputs,
                                 GError **error);
QC_API char *qc_session_describe(QcSession *self, GError **error);
QC_API char *qc_session_benchmark(QcSession *self, guint runs, gboolean profile, GError **error);

G_END_DECLS
