#include "base/qc-text-lines.h"

#include "base/qc-data-error.h"
#include "base/qc-file.h"
#include "base/qc-limits.h"

static gboolean
check_lines(const char *text, const char *ending, GError **error)
{
  for (gsize line = 1; *text; line++) {
    gsize length = strcspn(text, ending);
    if (length > QC_MAX_LINE_BYTES)
      return qc_fail(error, QC_ERROR_LIMIT, "line %zu has %zu bytes; the limit is %d", line, length,
                     QC_MAX_LINE_BYTES);
    if (line > QC_MAX_LINES)
      return qc_fail(error, QC_ERROR_LIMIT, "it is over the limit of %d lines", QC_MAX_LINES);
    text += length + (text[length] != '\0');
  }
  return TRUE;
}

GStrv
qc_text_read_lines(const char *path, const char *what_it_is_not, GError **error)
{
  g_autoptr(GError) cause = NULL;
  g_autofree char *text = qc_file_read_text(path, &cause);

  if (g_error_matches(cause, QC_ERROR, QC_ERROR_INVALID_DATA))
    qc_data_invalid(path, error, "is %s in UTF-8; save a list as UTF-8", what_it_is_not);
  else if (cause)
    g_propagate_error(error, g_steal_pointer(&cause));
  if (!text)
    return NULL;

  const char *ending = strchr(text, '\n') ? "\n" : "\r";
  if (!check_lines(text, ending, error)) {
    g_prefix_error(error, "%s: ", path);
    return NULL;
  }
  GStrv lines = g_strsplit(text, ending, -1);
  for (char **line = lines; *line; line++)
    g_strchomp(*line);
  return lines;
}
