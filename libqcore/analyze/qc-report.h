#pragma once

#include "base/qc-api.h"

#include <gio/gio.h>

G_BEGIN_DECLS

#define QC_TYPE_REPORT (qc_report_get_type())
QC_API
G_DECLARE_FINAL_TYPE(QcReport, qc_report, QC, REPORT, GObject)

QC_API char *qc_report_to_json(QcReport *self);
QC_API char *qc_report_to_html(QcReport *self);
QC_API gboolean qc_report_check_path(const char *path, GError **error);
QC_API gboolean qc_report_write(QcReport *self, const char *path, GError **error);

G_END_DECLS
