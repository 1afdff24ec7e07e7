#include "model/qc-importer.h"

#include "base/qc-error.h"
#include "base/qc-registry.h"

/**
 * QcImporter:
 *
 * Reads one kind of model file. Derive from it and call qc_registry_add() to have qc_model_load()
 * take that kind too.
 */
G_DEFINE_ABSTRACT_TYPE(QcImporter, qc_importer, G_TYPE_OBJECT)

static void
qc_importer_class_init(QcImporterClass *klass)
{
}

static void
qc_importer_init(QcImporter *self)
{
}

/**
 * qc_importer_accepts: (virtual accepts)
 * @self: an importer
 * @path: a file or folder
 *
 * Returns: whether it is meant for this importer
 */
gboolean
qc_importer_accepts(QcImporter *self, const char *path)
{
  const QcImporterClass *klass = QC_IMPORTER_GET_CLASS(self);

  return klass->accepts && klass->accepts(self, path);
}

/**
 * qc_importer_read: (virtual read)
 * @self: an importer
 * @path: a file or folder
 * @error: return location for an error, which names the file
 *
 * Returns: (transfer full): the model
 */
QcModel *
qc_importer_read(QcImporter *self, const char *path, GError **error)
{
  const QcImporterClass *klass = QC_IMPORTER_GET_CLASS(self);
  QcModel *model = klass->read ? klass->read(self, path, error) : NULL;

  /* An exception in a binding's subclass sets no error. */
  if (!model && error && !*error)
    g_set_error(error, QC_ERROR, QC_ERROR_FAILED, "%s: importer %s failed", path,
                G_OBJECT_TYPE_NAME(self));
  return model;
}

static QcImporter *
create(const char *name)
{
  return (QcImporter *)qc_registry_create(QC_TYPE_IMPORTER, name, NULL);
}

/**
 * qc_model_load:
 * @path: (type filename): an ONNX file, or whatever a registered importer accepts
 * @error: return location for an error, which names the file
 *
 * Returns: (transfer full): the model, optimized
 */
QcModel *
qc_model_load(const char *path, GError **error)
{
  g_return_val_if_fail(path != NULL, NULL);

  g_autoptr(QcImporter) onnx = create("onnx");
  g_auto(GStrv) others =
      qc_importer_accepts(onnx, path) ? NULL : qc_registry_list(QC_TYPE_IMPORTER);

  for (char **name = others; name && *name; name++) {
    g_autoptr(QcImporter) importer = create(*name);
    if (qc_importer_accepts(importer, path))
      return qc_importer_read(importer, path, error);
  }
  return qc_importer_read(onnx, path, error);
}
