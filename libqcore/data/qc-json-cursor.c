#include "data/qc-json-cursor.h"

#include "base/qc-limits.h"

#include <json-glib/json-glib.h>
#include <math.h>

static const char *
skip_space(const char *text)
{
  while (g_ascii_isspace(*text))
    text++;
  return text;
}

/* Each of these moves `text` past one thing, or to the fault in it. */
static gboolean
skip_string(const char **text)
{
  const char *at = *text;

  if (*at != '"')
    return FALSE;
  for (at++; *at && *at != '"'; at++)
    at += at[0] == '\\' && at[1];
  if (*at)
    *text = at + 1;
  return *at == '"';
}

static gboolean
skip_mark(const char **text, char mark)
{
  *text = skip_space(*text);
  if (**text != mark)
    return FALSE;
  *text = skip_space(*text + 1);
  return TRUE;
}

static gboolean
skip_value(const char **text, int depth)
{
  const char *start = *text;
  char closing = *start == '{' ? '}' : ']';

  if (*start == '"')
    return skip_string(text);
  if (*start != '{' && *start != '[') {
    while (g_ascii_isalnum(**text) || **text == '.' || **text == '-' || **text == '+')
      (*text)++;
    return *text > start;
  }
  if (depth == QC_MAX_JSON_DEPTH)
    return FALSE;
  skip_mark(text, *start);
  if (skip_mark(text, closing))
    return TRUE;
  do {
    if (*start == '{' && !(skip_string(text) && skip_mark(text, ':')))
      return FALSE;
    if (!skip_value(text, depth + 1))
      return FALSE;
  } while (skip_mark(text, ','));
  return skip_mark(text, closing);
}

const char *
qc_json_find_fault(const char *text)
{
  text = skip_space(text);
  return skip_value(&text, 0) && !*skip_space(text) ? NULL : text;
}

const char *
qc_json_member(const char *value, const char *key)
{
  gsize length = strlen(key);

  if (!value || !skip_mark(&value, '{'))
    return NULL;
  while (*value == '"') {
    gboolean found = strncmp(value + 1, key, length) == 0 && value[length + 1] == '"';

    skip_string(&value);
    skip_mark(&value, ':');
    if (found)
      return value;
    skip_value(&value, 0);
    skip_mark(&value, ',');
  }
  return NULL;
}

const char *
qc_json_first_item(const char *value)
{
  return value && skip_mark(&value, '[') && *value != ']' ? value : NULL;
}

const char *
qc_json_next_item(const char *item)
{
  skip_value(&item, 0);
  return skip_mark(&item, ',') ? item : NULL;
}

gboolean
qc_json_read_number(const char *value, double *number)
{
  char *end;

  if (!value)
    return FALSE;
  if (strncmp(value, "true", 4) == 0 || strncmp(value, "false", 5) == 0) {
    *number = *value == 't';
    return TRUE;
  }

  gboolean quoted = *value == '"';
  *number = g_ascii_strtod(value + quoted, &end);

  gboolean whole = quoted ? *end == '"' : g_ascii_isspace(*end) || strchr(",]}", *end);
  return end > value + quoted && whole && isfinite(*number);
}

char *
qc_json_read_string(const char *value)
{
  const char *end = value;

  if (!value || !skip_string(&end))
    return NULL;
  if (!memchr(value, '\\', end - value))
    return g_strndup(value + 1, end - value - 2);

  g_autofree char *quoted = g_strndup(value, end - value);
  g_autoptr(JsonNode) node = json_from_string(quoted, NULL);
  return node && json_node_get_string(node) ? g_utf8_make_valid(json_node_get_string(node), -1)
                                            : NULL;
}
