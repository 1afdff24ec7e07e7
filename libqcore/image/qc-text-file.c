/* Text files that people write: their lines, and the names of classes. */
#include "image/qc-dataset-private.h"

#include "base/qc-file.h"
#include "image/qc-data-error.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

GStrv
qc_text_read_lines(const char *path, const char *what_it_is_not, GError **error)
{
  g_autoptr(GBytes) bytes = qc_file_read(path, error);
  if (!bytes)
    return NULL;

  gsize size;
  const char *data = g_bytes_get_data(bytes, &size);
  if (!g_utf8_validate_len(data, size, NULL)) {
    qc_data_invalid(path, error, "is %s in UTF-8; save a list as UTF-8", what_it_is_not);
    return NULL;
  }
  g_autofree char *text = g_strndup(data, size);
  const char *start =
      g_str_has_prefix(text, BYTE_ORDER_MARK) ? text + strlen(BYTE_ORDER_MARK) : text;
  GStrv lines = g_strsplit(start, strchr(start, '\n') ? "\n" : "\r", -1);
  for (char **line = lines; *line; line++)
    g_strchomp(*line);
  return lines;
}

/**
 * qc_class_names_load:
 * @path: (type filename): a text file with the name of one class on each line
 * @error: set when it cannot be read
 *
 * Blank lines are left out, so compare the number of names with the model's number of classes.
 *
 * Returns: (transfer full) (array zero-terminated=1): the names, from class 0
 */
char **
qc_class_names_load(const char *path, GError **error)
{
  g_auto(GStrv) lines = qc_text_read_lines(path, "not a list", error);
  g_autoptr(GStrvBuilder) names = g_strv_builder_new();

  if (!lines)
    return NULL;
  for (char **line = lines; *line; line++)
    if (*g_strchug(*line))
      g_strv_builder_add(names, *line);
  return g_strv_builder_end(names);
}
