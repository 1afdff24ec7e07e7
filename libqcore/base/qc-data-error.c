#include "base/qc-data-error.h"

#include "base/qc-error.h"

gboolean
qc_data_unreadable(const char *path, int code, GError **error)
{
  g_autofree char *name = g_filename_display_name(path);

  g_set_error(error, G_FILE_ERROR, g_file_error_from_errno(code), "%s: cannot be read: %s", name,
              g_strerror(code));
  return FALSE;
}

gboolean
qc_data_invalid(const char *path, GError **error, const char *format, ...)
{
  g_autofree char *name = g_filename_display_name(path);
  va_list arguments;

  va_start(arguments, format);
  g_autofree char *cause = g_strdup_vprintf(format, arguments);
  va_end(arguments);
  return qc_fail(error, QC_ERROR_INVALID_DATA, "%s: %s", name, cause);
}
