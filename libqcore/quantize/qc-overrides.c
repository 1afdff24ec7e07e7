/* keep-float and force-int8. */
#include "base/qc-error.h"
#include "base/qc-text.h"
#include "quantize/qc-scheme.h"

typedef struct {
  QcScheme *scheme;
  QcPlatform *platform;
  guint8 *named; /* by node id: its override came from its own name, not from a glob */
} Reader;

static gboolean
is_glob(const char *pattern)
{
  return strpbrk(pattern, "*?") != NULL;
}

static gboolean
matches(const QcNode *node, const char *pattern)
{
  if (g_pattern_match_simple(pattern, node->name))
    return TRUE;
  for (guint i = 0; i < node->n_outputs; i++)
    if (node->outputs[i] && g_pattern_match_simple(pattern, node->outputs[i]->name))
      return TRUE;
  return FALSE;
}

/* A name beats a glob. Between globs, float wins. */
static gboolean
grant(Reader *reader, const QcNode *node, QcOverride override, gboolean by_name, GError **error)
{
  QcOverride *granted = &reader->scheme->nodes[node->id].override;

  if (by_name && reader->named[node->id] && *granted != override)
    return qc_fail(error, QC_ERROR_INVALID_OPTION, "node '%s' is in both keep-float and force-int8",
                   node->name);
  if (by_name || *granted == QC_OVERRIDE_NONE)
    *granted = override;
  reader->named[node->id] |= by_name;
  return TRUE;
}

static gboolean
read_pattern(Reader *reader, const char *pattern, QcOverride override, GError **error)
{
  const GPtrArray *nodes = reader->scheme->graph->nodes;
  const QcNode *refused = NULL;
  gboolean granted = FALSE;

  for (guint i = 0; i < nodes->len; i++) {
    const QcNode *node = nodes->pdata[i];
    if (!matches(node, pattern))
      continue;
    if (override == QC_OVERRIDE_INTEGER &&
        !qc_scheme_can_quantize(reader->scheme, reader->platform, node))
      refused = node;
    else if (grant(reader, node, override, !is_glob(pattern), error))
      granted = TRUE;
    else
      return FALSE;
  }

  if (granted)
    return TRUE;
  if (refused)
    return qc_fail(error, QC_ERROR_INVALID_OPTION,
                   "force-int8: platform %s cannot quantize node '%s' (%s)",
                   reader->scheme->platform_name, refused->name, refused->op->name);
  return qc_fail(error, QC_ERROR_INVALID_OPTION,
                 "%s: no node matches '%s'; `qcore inspect` lists their names",
                 override == QC_OVERRIDE_FLOAT ? "keep-float" : "force-int8", pattern);
}

static gboolean
read_list(Reader *reader, const char *list, QcOverride override, GError **error)
{
  g_auto(GStrv) patterns = qc_split_list(list);

  for (char **pattern = patterns; *pattern; pattern++)
    if (!read_pattern(reader, *pattern, override, error))
      return FALSE;
  return TRUE;
}

gboolean
qc_scheme_read_overrides(QcScheme *self, QcPlatform *platform, const char *keep_float,
                         const char *force_int8, GError **error)
{
  g_autofree guint8 *named = g_new0(guint8, self->graph->nodes->len);
  Reader reader = {self, platform, named};

  return read_list(&reader, keep_float, QC_OVERRIDE_FLOAT, error) &&
         read_list(&reader, force_int8, QC_OVERRIDE_INTEGER, error);
}
