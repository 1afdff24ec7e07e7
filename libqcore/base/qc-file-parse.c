#include "base/qc-file-parse.h"

#include "base/qc-file.h"
#include "base/qc-limits.h"

#define MAX_YAML_BYTES (4 * QC_MIB)
#define MAX_YAML_ANCHORS 1024

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(yaml_parser_t, yaml_parser_delete)
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(yaml_event_t, yaml_event_delete)

/* json-glib recurses without a limit. It also takes comments and single quotes, which are not JSON,
 * and in which brackets could hide from this count. */
static gboolean
check_nesting(const char *text, GError **error)
{
  int depth = 0;
  gboolean quoted = FALSE;

  for (const char *at = text; *at; at++) {
    if (*at == '"')
      quoted = !quoted;
    else if (quoted && *at == '\\' && at[1])
      at++;
    else if (quoted)
      continue;
    else if (strchr("'/#", *at))
      return qc_fail(error, QC_ERROR_INVALID_DATA, "JSON has no comments and no single quotes");
    else if (strchr("[{", *at) && ++depth > QC_MAX_JSON_DEPTH)
      return qc_fail(error, QC_ERROR_LIMIT, "it is nested over %d deep", QC_MAX_JSON_DEPTH);
    else if (strchr("]}", *at) && depth > 0)
      depth--;
  }
  return TRUE;
}

JsonNode *
qc_file_read_json(const char *path, GError **error)
{
  g_autofree char *text = qc_file_read_text_up_to(path, QC_MAX_SETTINGS_BYTES, error);
  g_autoptr(GError) cause = NULL;

  if (!text)
    return NULL;
  JsonNode *root = check_nesting(text, &cause) ? json_from_string(text, &cause) : NULL;
  if (!root)
    g_set_error(error, QC_ERROR, QC_ERROR_INVALID_DATA, "%s: cannot be read as JSON: %s", path,
                cause ? cause->message : "it is empty");
  return root;
}

static gboolean
start_parser(yaml_parser_t *parser, const char *text)
{
  if (!yaml_parser_initialize(parser))
    return FALSE;
  yaml_parser_set_input_string(parser, (const guchar *)text, strlen(text));
  return TRUE;
}

static gboolean
has_anchor(const yaml_event_t *event)
{
  return (event->type == YAML_SCALAR_EVENT && event->data.scalar.anchor) ||
         (event->type == YAML_SEQUENCE_START_EVENT && event->data.sequence_start.anchor) ||
         (event->type == YAML_MAPPING_START_EVENT && event->data.mapping_start.anchor);
}

/* libyaml takes time with the square of the depth, and of the number of anchors. */
static gboolean
check_yaml_limits(const char *text, GError **error)
{
  g_auto(yaml_parser_t) parser = {0};
  int depth = 0, n_anchors = 0;

  if (!start_parser(&parser, text))
    return TRUE;
  while (depth <= QC_MAX_JSON_DEPTH && n_anchors <= MAX_YAML_ANCHORS) {
    g_auto(yaml_event_t) event = {0};
    /* Loading reports a fault of syntax. */
    if (!yaml_parser_parse(&parser, &event) || event.type == YAML_STREAM_END_EVENT)
      return TRUE;
    depth += event.type == YAML_SEQUENCE_START_EVENT || event.type == YAML_MAPPING_START_EVENT;
    depth -= event.type == YAML_SEQUENCE_END_EVENT || event.type == YAML_MAPPING_END_EVENT;
    n_anchors += has_anchor(&event);
  }
  return qc_fail(error, QC_ERROR_LIMIT, "is over the limit of %d levels or of %d anchors",
                 QC_MAX_JSON_DEPTH, MAX_YAML_ANCHORS);
}

gboolean
qc_file_read_yaml(const char *path, yaml_document_t *document, GError **error)
{
  g_autofree char *text = qc_file_read_text_up_to(path, MAX_YAML_BYTES, error);
  g_auto(yaml_parser_t) parser = {0};

  if (!text)
    return FALSE;
  if (!check_yaml_limits(text, error)) {
    g_prefix_error(error, "%s: ", path);
    return FALSE;
  }
  if (start_parser(&parser, text) && yaml_parser_load(&parser, document))
    return TRUE;
  return qc_fail(error, QC_ERROR_INVALID_DATA, "%s: line %zu: this is not YAML: %s", path,
                 parser.problem_mark.line + 1, parser.problem ? parser.problem : "out of memory");
}
