#include "results/decoders/qc-decoders.h"

#include "model/qc-model-metadata.h"

/* Ultralytics stores a Python dictionary: {0: 'person', 1: "fireman's axe"}. */
static GStrv
parse_python_names(const char *text)
{
  g_autoptr(GRegex) entry =
      g_regex_new("(\\d+)['\"]?: *(['\"])((?:\\\\.|(?!\\2).)*+)\\2", 0, 0, NULL);
  g_autoptr(GRegex) escape = g_regex_new("\\\\(['\"\\\\])", 0, 0, NULL);
  g_autoptr(GStrvBuilder) names = g_strv_builder_new();
  g_autoptr(GMatchInfo) match = NULL;
  guint64 count = 0;

  g_regex_match(entry, text, 0, &match);
  for (; g_match_info_matches(match); g_match_info_next(match, NULL), count++) {
    g_autofree char *number = g_match_info_fetch(match, 1), *quoted = g_match_info_fetch(match, 3);
    g_autofree char *name = g_regex_replace(escape, quoted, -1, 0, "\\1", 0, NULL);

    if (!name || g_ascii_strtoull(number, NULL, 10) != count)
      return NULL;
    g_strv_builder_add(names, name);
  }
  return count > 0 ? g_strv_builder_end(names) : NULL;
}

GStrv
qc_read_stored_labels(QcModel *model)
{
  const char *own = qc_model_get_metadata(model, QC_METADATA_LABELS);
  const char *stored = own ? own : qc_model_get_metadata(model, "names");
  g_autofree char *valid = stored ? g_utf8_make_valid(stored, -1) : NULL;

  if (!valid)
    return NULL;
  return own ? g_strsplit(valid, "\n", -1) : parse_python_names(valid);
}
