#include "base/qc-error.h"
#include "model/formats/qc-formats.h"

struct _QcQcalExporter {
  QcExporter parent;
};

G_DEFINE_FINAL_TYPE(QcQcalExporter, qc_qcal_exporter, QC_TYPE_EXPORTER)

static gboolean
write_statistics(QcExporter *self, QcModel *model, const char *location,
                 const char *config_location, GError **error)
{
  QcStatistics *statistics = qc_model_get_statistics(model);

  if (!statistics)
    return qc_fail(error, QC_ERROR_INVALID_OPTION,
                   "%s: there are no statistics to save, since %s was not calibrated", location,
                   qc_model_get_name(model));
  return qc_statistics_save(statistics, location, error);
}

static const char *
get_extension(QcExporter *self)
{
  return ".qcal";
}

static QcNeeds
get_needs(QcExporter *self)
{
  return QC_NEEDS_EVERY_TENSOR;
}

static void
qc_qcal_exporter_class_init(QcQcalExporterClass *klass)
{
  QC_EXPORTER_CLASS(klass)->check = qc_exporter_check_one_file;
  QC_EXPORTER_CLASS(klass)->write = write_statistics;
  QC_EXPORTER_CLASS(klass)->get_extension = get_extension;
  QC_EXPORTER_CLASS(klass)->get_needs = get_needs;
}

static void
qc_qcal_exporter_init(QcQcalExporter *self)
{
}
