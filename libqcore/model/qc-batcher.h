#pragma once

#include "model/qc-session.h"

G_BEGIN_DECLS

#define QC_TYPE_BATCHER (qc_batcher_get_type())
QC_API
G_DECLARE_FINAL_TYPE(QcBatcher, qc_batcher, QC, BATCHER, GObject)

QC_API QcBatcher *qc_batcher_new(QcSession *session, gboolean overlap);
QC_API void qc_batcher_push(QcBatcher *self, QcTensor **inputs, gsize n_inputs, gpointer tag,
                            GDestroyNotify free_tag);
QC_API gboolean qc_batcher_has_result(QcBatcher *self, gboolean drain);
QC_API GPtrArray *qc_batcher_pop(QcBatcher *self, gpointer *tag, GError **error);

G_END_DECLS
