#include "qc-gst-text.h"

/**
 * qc_gst_paths_join:
 * @paths: (array zero-terminated=1) (element-type filename): paths
 *
 * Returns: (type filename): the value for a property that takes several paths: commas between them,
 *   and a backslash before a comma or backslash of their own
 */
char *
qc_gst_paths_join(const char *const *paths)
{
  GString *text = g_string_new(NULL);

  for (gsize i = 0; paths[i]; i++) {
    if (i > 0)
      g_string_append_c(text, ',');
    for (const char *c = paths[i]; *c; c++) {
      if (*c == ',' || *c == '\\')
        g_string_append_c(text, '\\');
      g_string_append_c(text, *c);
    }
  }
  return g_string_free(text, FALSE);
}

/**
 * qc_gst_paths_split:
 * @text: (type filename): what qc_gst_paths_join() returns, or the plain path of one existing file
 *
 * Returns: (transfer full) (array zero-terminated=1) (element-type filename): one path or more
 */
char **
qc_gst_paths_split(const char *text)
{
  g_autoptr(GStrvBuilder) paths = g_strv_builder_new();
  g_autoptr(GString) path = g_string_new(NULL);
  gboolean literal = g_file_test(text, G_FILE_TEST_EXISTS);

  for (const char *c = text; *c; c++) {
    if (!literal && *c == ',') {
      g_strv_builder_add(paths, path->str);
      g_string_truncate(path, 0);
      continue;
    }
    if (!literal && *c == '\\' && (c[1] == ',' || c[1] == '\\'))
      c++;
    g_string_append_c(path, *c);
  }
  g_strv_builder_add(paths, path->str);
  return g_strv_builder_end(paths);
}

/**
 * qc_gst_printable:
 * @text: (type filename): a name or message that may hold anything
 *
 * Returns: one line of UTF-8 that cannot steer a terminal: control characters become `\xNN`
 */
char *
qc_gst_printable(const char *text)
{
  g_autofree char *valid = g_utf8_make_valid(text, -1);
  GString *safe = g_string_new(NULL);

  for (const char *c = valid; *c; c = g_utf8_next_char(c)) {
    gunichar character = g_utf8_get_char(c);
    if (g_unichar_iscntrl(character))
      g_string_append_printf(safe, "\\x%02x", character);
    else
      g_string_append_unichar(safe, character);
  }
  return g_string_free(safe, FALSE);
}
