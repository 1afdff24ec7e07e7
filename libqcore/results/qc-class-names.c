#include "results/qc-class-names.h"

#include "base/qc-error.h"
#include "base/qc-text-lines.h"

/* `blank_line` is the first that lies ahead of a name, counted from 1; or 0. */
static GStrv
read_names(const char *path, guint *blank_line, GError **error)
{
  g_auto(GStrv) lines = qc_text_read_lines(path, "not a list", error);
  g_autoptr(GStrvBuilder) names = g_strv_builder_new();
  guint first_blank = 0;

  if (!lines)
    return NULL;
  *blank_line = 0;
  for (guint i = 0; lines[i]; i++) {
    if (*g_strchug(lines[i])) {
      g_strv_builder_add(names, lines[i]);
      *blank_line = first_blank;
    } else if (first_blank == 0) {
      first_blank = i + 1;
    }
  }
  return g_strv_builder_end(names);
}

/**
 * qc_class_names_load:
 * @path: (type filename): a text file with the name of one class on each line
 * @error: set when it cannot be read
 *
 * Blank lines are left out. qc_class_names_load_for() also checks the number of names.
 *
 * Returns: (transfer full) (array zero-terminated=1): the names, from class 0
 */
char **
qc_class_names_load(const char *path, GError **error)
{
  guint blank_line;

  return read_names(path, &blank_line, error);
}

/**
 * qc_class_names_load_for:
 * @path: (type filename): a text file with the name of one class on each line
 * @n_classes: how many classes the model has
 * @error: set when it cannot be read, or has another number of names
 *
 * Returns: (transfer full) (array zero-terminated=1): the names, from class 0
 */
char **
qc_class_names_load_for(const char *path, guint n_classes, GError **error)
{
  guint blank_line;
  g_auto(GStrv) names = read_names(path, &blank_line, error);

  if (!names || g_strv_length(names) == n_classes)
    return g_steal_pointer(&names);

  g_autofree char *name = g_filename_display_name(path);
  g_autofree char *blank = g_strdup_printf("line %u is blank, so ", blank_line);
  g_set_error(error, QC_ERROR, QC_ERROR_MISMATCH,
              "%s: has %u names, but the model has %u classes; %sgive one on each line", name,
              g_strv_length(names), n_classes,
              blank_line && g_strv_length(names) < n_classes ? blank : "");
  return NULL;
}
