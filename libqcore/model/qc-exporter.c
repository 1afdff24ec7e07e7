#include "model/qc-exporter.h"

#include "base/qc-error.h"
#include "base/qc-file.h"
#include "base/qc-registry-private.h"
#include "base/qc-text.h"
#include "model/formats/qc-formats.h"

/**
 * QcExporter:
 *
 * Writes models in one format. Derive from it and call qc_registry_add() to add one. Its
 * properties are the format's options.
 */
G_DEFINE_ABSTRACT_TYPE(QcExporter, qc_exporter, G_TYPE_OBJECT)

static guint warning_signal;

static void
qc_exporter_class_init(QcExporterClass *klass)
{
  /**
   * QcExporter::warning:
   * @self: the exporter
   * @message: what the user should know about the file that is being written
   */
  warning_signal = g_signal_new("warning", G_TYPE_FROM_CLASS(klass), G_SIGNAL_RUN_LAST, 0, NULL,
                                NULL, NULL, G_TYPE_NONE, 1, G_TYPE_STRING);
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
 * qc_exporter_set_option:
 * @self: an exporter
 * @key: the name of one of its properties
 * @text: the value, as a user types it
 * @error: return location for an error, which says what would have been valid
 *
 * Returns: whether the option was set
 */
gboolean
qc_exporter_set_option(QcExporter *self, const char *key, const char *text, GError **error)
{
  g_return_val_if_fail(QC_IS_EXPORTER(self) && key != NULL && text != NULL, FALSE);

  if (qc_object_set_text(G_OBJECT(self), key, text, error))
    return TRUE;
  g_prefix_error(error, "the format's options: ");
  return FALSE;
}

/* The virtual methods' paths are annotated as text, since PyGObject cannot hand an override a file
 * name. */

/* An exception in a binding's subclass sets no error. */
static gboolean
explain_failure(QcExporter *self, const char *location, GError **error)
{
  if (error && !*error)
    g_set_error(error, QC_ERROR, QC_ERROR_FAILED, "%s: exporter %s failed", location,
                G_OBJECT_TYPE_NAME(self));
  return FALSE;
}

/**
 * qc_exporter_check: (virtual check)
 * @self: an exporter
 * @model: what will be written; it need not be calibrated or quantized yet
 * @location: the main file
 * @config_location: (nullable): a second file, for formats that have one
 * @error: return location for an error
 *
 * Finds wrong options before time is spent on calibration.
 *
 * Returns: whether the options are valid, and fit @model
 */
gboolean
qc_exporter_check(QcExporter *self, QcModel *model, const char *location,
                  const char *config_location, GError **error)
{
  g_return_val_if_fail(QC_IS_EXPORTER(self) && QC_IS_MODEL(model) && location != NULL, FALSE);

  const QcExporterClass *klass = QC_EXPORTER_GET_CLASS(self);
  if (config_location && qc_file_is_same(location, config_location))
    return qc_fail(error, QC_ERROR_INVALID_OPTION,
                   "%s: is the config-location too; give each a file of its own", location);
  return !klass->check || klass->check(self, model, location, config_location, error) ||
         explain_failure(self, location, error);
}

gboolean
qc_exporter_check_one_file(QcExporter *self, QcModel *model, const char *location,
                           const char *config_location, GError **error)
{
  if (!config_location)
    return TRUE;
  return qc_fail(error, QC_ERROR_INVALID_OPTION,
                 "%s: its format has no second file; leave config-location out, or set format",
                 location);
}

/**
 * qc_exporter_write: (virtual write)
 * @self: an exporter
 * @model: what to write; it does not change
 * @location: the main file
 * @config_location: (nullable): a second file, for formats that have one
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
  if (!qc_exporter_check(self, model, location, config_location, error))
    return FALSE;
  return (klass->write && klass->write(self, model, location, config_location, error)) ||
         explain_failure(self, location, error);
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

/**
 * qc_exporter_get_platform: (virtual get_platform)
 * @self: an exporter
 *
 * Returns: (nullable): the platform that this format implies; %NULL if it holds any
 */
const char *
qc_exporter_get_platform(QcExporter *self)
{
  const QcExporterClass *klass = QC_EXPORTER_GET_CLASS(self);

  return klass->get_platform ? klass->get_platform(self) : NULL;
}

/**
 * qc_exporter_takes_folder: (virtual takes_folder)
 * @self: an exporter
 *
 * Returns: whether the location may be a folder
 */
gboolean
qc_exporter_takes_folder(QcExporter *self)
{
  const QcExporterClass *klass = QC_EXPORTER_GET_CLASS(self);

  return klass->takes_folder && klass->takes_folder(self);
}

/**
 * qc_exporter_warn:
 * @self: an exporter
 * @message: what the user should know
 *
 * Emits #QcExporter::warning. For subclasses, while they write.
 */
void
qc_exporter_warn(QcExporter *self, const char *message)
{
  g_signal_emit(self, warning_signal, 0, message);
}
