#pragma once

#include "model/qc-model.h"

G_BEGIN_DECLS

#define QC_TYPE_EXPORTER (qc_exporter_get_type())
QC_API
G_DECLARE_DERIVABLE_TYPE(QcExporter, qc_exporter, QC, EXPORTER, GObject)

/**
 * QcExporterClass:
 * @parent_class: the parent class
 * @write: writes the files, each through a temporary one
 * @get_extension: the ending, such as ".onnx", that chooses this format when none is named
 * @get_needs: what calibration must record for this format
 * @get_platform: the platform whose configs this format holds
 * @check: refuses wrong options; it runs before each write, and in a pipeline before calibration
 * @takes_folder: whether the location may be a folder, which @check must then find writable
 */
struct _QcExporterClass {
  GObjectClass parent_class;

  gboolean (*write)(QcExporter *self, QcModel *model, const char *location,
                    const char *config_location, GError **error);
  const char *(*get_extension)(QcExporter *self);
  QcNeeds (*get_needs)(QcExporter *self);
  const char *(*get_platform)(QcExporter *self);
  gboolean (*check)(QcExporter *self, QcModel *model, const char *location,
                    const char *config_location, GError **error);
  gboolean (*takes_folder)(QcExporter *self);

  /*< private >*/
  gpointer padding[7];
};

QC_API QcExporter *qc_exporter_find(const char *format, const char *location, GError **error);
QC_API gboolean qc_exporter_set_option(QcExporter *self, const char *key, const char *text,
                                       GError **error);
QC_API gboolean qc_exporter_check(QcExporter *self, QcModel *model, const char *location,
                                  const char *config_location, GError **error);
QC_API gboolean qc_exporter_write(QcExporter *self, QcModel *model, const char *location,
                                  const char *config_location, GError **error);
QC_API const char *qc_exporter_get_extension(QcExporter *self);
QC_API QcNeeds qc_exporter_get_needs(QcExporter *self);
QC_API const char *qc_exporter_get_platform(QcExporter *self);
QC_API gboolean qc_exporter_takes_folder(QcExporter *self);
QC_API void qc_exporter_warn(QcExporter *self, const char *message);

G_END_DECLS
