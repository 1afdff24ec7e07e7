#pragma once

#include "evaluate/qc-evaluator.h"

#include <gio/gio.h>

G_BEGIN_DECLS

#define QC_TYPE_CHECK (qc_check_get_type())
QC_API
G_DECLARE_FINAL_TYPE(QcCheck, qc_check, QC, CHECK, GObject)

QC_API QcCheck *qc_check_run(QcModel *quantized, QcModel *calibrated, guint threads,
                             GCancellable *cancellable, GError **error);
QC_API guint qc_check_get_n_samples(QcCheck *self);
QC_API const char *qc_check_get_measure(QcCheck *self);
QC_API double qc_check_get_value(QcCheck *self);
QC_API QcGrade qc_check_get_verdict(QcCheck *self);
QC_API const char *qc_check_get_remark(QcCheck *self);

G_END_DECLS
