#include "analyze/qc-findings.h"
#include "base/qc-error.h"
#include "base/qc-file.h"

/**
 * QcReport:
 *
 * What an analysis found. It never changes.
 */
struct _QcReport {
  GObject parent;
  QcFindings *findings;
};

G_DEFINE_FINAL_TYPE(QcReport, qc_report, G_TYPE_OBJECT)

static void
qc_report_finalize(GObject *object)
{
  g_clear_pointer(&QC_REPORT(object)->findings, qc_findings_free);
  G_OBJECT_CLASS(qc_report_parent_class)->finalize(object);
}

static void
qc_report_class_init(QcReportClass *klass)
{
  G_OBJECT_CLASS(klass)->finalize = qc_report_finalize;
}

static void
qc_report_init(QcReport *self)
{
}

QcReport *
qc_report_new(QcFindings *findings)
{
  QcReport *self = g_object_new(QC_TYPE_REPORT, NULL);

  self->findings = findings;
  return self;
}

/**
 * qc_report_to_json:
 * @self: a report
 *
 * Returns: (transfer full): one JSON object, as docs/analysis.md describes it
 */
char *
qc_report_to_json(QcReport *self)
{
  g_return_val_if_fail(QC_IS_REPORT(self) && self->findings, NULL);

  return qc_findings_to_json(self->findings);
}

/**
 * qc_report_to_html:
 * @self: a report
 *
 * Returns: (transfer full): a page that needs no other file, and has no scripts
 */
char *
qc_report_to_html(QcReport *self)
{
  g_return_val_if_fail(QC_IS_REPORT(self) && self->findings, NULL);

  return qc_findings_to_html(self->findings);
}

static gboolean
ends_in(const char *path, const char *ending)
{
  g_autofree char *lower = g_ascii_strdown(path, -1);

  return g_str_has_suffix(lower, ending);
}

/**
 * qc_report_check_path:
 * @path: (type filename): where a report is to go
 * @error: return location for an error
 *
 * Returns: whether qc_report_write() could write there
 */
gboolean
qc_report_check_path(const char *path, GError **error)
{
  g_return_val_if_fail(path != NULL, FALSE);

  if (!ends_in(path, ".html") && !ends_in(path, ".htm") && !ends_in(path, ".json"))
    return qc_fail(error, QC_ERROR_INVALID_OPTION, "%s: a report's name ends in .html or .json",
                   path);
  return qc_file_check_writable(path, error);
}

/**
 * qc_report_write:
 * @self: a report
 * @path: (type filename): its ending, .html or .json, chooses the format
 * @error: return location for an error
 *
 * Returns: whether the file was written
 */
gboolean
qc_report_write(QcReport *self, const char *path, GError **error)
{
  g_return_val_if_fail(QC_IS_REPORT(self) && self->findings, FALSE);

  if (!qc_report_check_path(path, error))
    return FALSE;
  g_autofree char *text =
      ends_in(path, ".json") ? qc_report_to_json(self) : qc_report_to_html(self);
  return qc_file_write(path, text, strlen(text), error);
}
