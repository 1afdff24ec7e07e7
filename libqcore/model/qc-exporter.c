#include "model/qc-exporter.h"

#include "base/qc-error.h"
#include "base/qc-registry-private.h"

/**
 * QcExporter:
 *
 * Writes models in one format. Derive from it and call qc_registry_add() to add one.
 */
G_DEFINE_ABSTRACT_TYPE(QcExporter, qc_exporter, G_TYPE_OBJECT)

static void
qc_exporter_class_init(QcExporterClass *klass)
{
}

static void
qc_exporter_init(QcExporter *self)
{
}

static QcExporter *
find_by_extension(GStrv names, const char *location)
{
  g_autofree char *lower = g_ascii_strdown(location, -1);

  for (char **name = names; *name; name++) {
    g_autoptr(QcExporter) exporter = qc_exporter_find(*name, NULL, NULL);
    const char *extension = qc_exporter_get_extension(exporter);
    if (extension && g_str_has_suffix(lower, extension))
      return g_steal_pointer(&exporter);
  }
  return NULL;
}

/**
 * qc_exporter_find:
 * @format: (nullable): a registered name, or %NULL to go by the extension
 * @location: (nullable) (type filename): the file that will be written
 * @error: return location for an error, which lists the formats
 *
 * Returns: (transfer full): a new exporter
 */
QcExporter *
qc_exporter_find(const char *format, const char *location, GError **error)
{
  g_return_val_if_fail(format != NULL || location != NULL, NULL);

  if (format)
    return (QcExporter *)qc_registry_create(QC_TYPE_EXPORTER, format, error);

  g_auto(GStrv) loaded = qc_registry_list_loaded(QC_TYPE_EXPORTER);
  QcExporter *exporter = find_by_extension(loaded, location);
  if (exporter)
    return exporter;

  g_auto(GStrv) names = qc_registry_list(QC_TYPE_EXPORTER);
  exporter = find_by_extension(names, location);
  if (exporter)
    return exporter;

  g_autofree char *known = g_strjoinv(", ", names);
  g_set_error(
      error, QC_ERROR, QC_ERROR_INVALID_OPTION,
      "%s: its extension does not tell the format; end it in .onnx, or set format to one of %s",
      location, known);
  return NULL;
}

/**
 * qc_exporter_write: (virtual write)
 * @self: an exporter
 * @model: what to write; it does not change
 * @location: (type filename): the main file
 * @config_location: (nullable) (type filename): a second file, for formats that have one
 * @error: return location for an error
 *
 * Returns: whether all was written
 */
gboolean
qc_exporter_write(QcExporter *self, QcModel *model, const char *location,
                  const char *config_location, GError **error)
{
  g_return_val_if_fail(QC_IS_EXPORTER(self) && QC_IS_MODEL(model) && location != NULL, FALSE);

  const QcExporterClass *klass = QC_EXPORTER_GET_CLASS(self);
  gboolean written = klass->write && klass->write(self, model, location, config_location, error);

  /* An exception in a binding's subclass sets no error. */
  if (!written && error && !*error)
    g_set_error(error, QC_ERROR, QC_ERROR_FAILED, "%s: exporter %s failed", location,
                G_OBJECT_TYPE_NAME(self));
  return written;
}

/**
 * qc_exporter_get_extension: (virtual get_extension)
 * @self: an exporter
 *
 * Returns: (nullable): the ending, in lower case, that chooses this format when none is named
 */
const char *
qc_exporter_get_extension(QcExporter *self)
{
  const QcExporterClass *klass = QC_EXPORTER_GET_CLASS(self);

  return klass->get_extension ? klass->get_extension(self) : NULL;
}

/**
 * qc_exporter_get_needs: (virtual get_needs)
 * @self: an exporter
 *
 * Returns: what calibration must record for this format
 */
QcNeeds
qc_exporter_get_needs(QcExporter *self)
{
  const QcExporterClass *klass = QC_EXPORTER_GET_CLASS(self);

  return klass->get_needs ? klass->get_needs(self) : QC_NEEDS_USUAL;
}
