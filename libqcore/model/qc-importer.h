#pragma once

#include "model/qc-model.h"

G_BEGIN_DECLS

#define QC_TYPE_IMPORTER (qc_importer_get_type())
QC_API
G_DECLARE_DERIVABLE_TYPE(QcImporter, qc_importer, QC, IMPORTER, GObject)

/**
 * QcImporterClass:
 * @parent_class: the parent class
 * @accepts: whether the file or folder is meant for this importer
 * @read: loads it
 */
struct _QcImporterClass {
  GObjectClass parent_class;

  gboolean (*accepts)(QcImporter *self, const char *path);
  QcModel *(*read)(QcImporter *self, const char *path, GError **error);

  /*< private >*/
  gpointer padding[8];
};

QC_API gboolean qc_importer_accepts(QcImporter *self, const char *path);
QC_API QcModel *qc_importer_read(QcImporter *self, const char *path, GError **error);

G_END_DECLS
