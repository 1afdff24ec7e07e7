#include "analyze/qc-dumps-private.h"
#include "base/qc-file-parse.h"
#include "base/qc-file.h"
#include "base/qc-limits.h"

#include <json-glib/json-glib.h>
#include <math.h>

#define SPACES " \t\r\n\f\v"
#define SHOWN_BYTES 24
#define LIMIT 127

char *
qc_dump_file_name(const char *op, guint output)
{
  return g_strdelimit(g_strdup_printf("%s_%u", op, output), "/", '_');
}

gboolean
qc_fail_on_folder(const char *path, int code, GError **error)
{
  g_set_error(error, G_FILE_ERROR, g_file_error_from_errno(code),
              "%s: the folder cannot be made: %s", path, g_strerror(code));
  return FALSE;
}

GArray *
qc_dump_read_tensor(const char *path, guint *width, GError **error)
{
  g_autofree char *text = qc_file_read_text(path, error);
  g_autoptr(GArray) values = g_array_new(FALSE, FALSE, sizeof(double));
  guint line = 1;

  if (!text)
    return NULL;
  *width = 0;
  for (char *at = text, *end; *at; at = end) {
    end = at + 1;
    if (*at == '\n' || (*at == '\r' && *end != '\n')) {
      line++;
      *width = *width ? *width : values->len;
    } else if (!strchr(SPACES, *at)) {
      double value = g_ascii_strtod(at, &end);
      if (end == at || !strchr(SPACES, *end) || !isfinite(value)) {
        g_autofree char *word = g_utf8_make_valid(at, MIN(strcspn(at, SPACES), SHOWN_BYTES));
        g_set_error(error, QC_ERROR, QC_ERROR_INVALID_DATA,
                    "%s: line %u: '%s' is not a finite number; a dump has numbers such as -1.5, "
                    "with tabs or spaces between",
                    path, line, word);
        return NULL;
      }
      g_array_append_val(values, value);
    }
  }
  *width = *width ? *width : values->len;
  return g_steal_pointer(&values);
}

/* NULL when it is absent or null, or `node` is no object. */
static JsonNode *
get_member(JsonNode *node, const char *key)
{
  JsonNode *member =
      JSON_NODE_HOLDS_OBJECT(node) ? json_object_get_member(json_node_get_object(node), key) : NULL;

  return member && !JSON_NODE_HOLDS_NULL(member) ? member : NULL;
}

static gboolean
read_number(JsonNode *node, const char *key, double *number, GError **error)
{
  GType type = json_node_get_value_type(node);

  if ((type != G_TYPE_DOUBLE && type != G_TYPE_INT64) || !isfinite(json_node_get_double(node))) {
    g_autofree char *shown = json_to_string(node, FALSE);
    return qc_fail(error, QC_ERROR_INVALID_DATA, "\"%s\" has %.40s in place of a number", key,
                   shown);
  }
  *number = json_node_get_double(node);
  return TRUE;
}

static gboolean
read_numbers(JsonNode *output, const char *key, GArray *numbers, GError **error)
{
  JsonNode *node = get_member(output, key);
  JsonArray *list = node && JSON_NODE_HOLDS_ARRAY(node) ? json_node_get_array(node) : NULL;

  g_array_set_size(numbers, list ? json_array_get_length(list) : node != NULL);
  for (guint i = 0; i < numbers->len; i++)
    if (!read_number(list ? json_array_get_element(list, i) : node, key,
                     &g_array_index(numbers, double, i), error))
      return FALSE;
  return TRUE;
}

static gboolean
read_entry(JsonNode *output, QcDumpEntry *entry, GError **error)
{
  JsonNode *min = get_member(output, "clampMin"), *max = get_member(output, "clampMax");
  GArray *zeros = entry->zero_points;

  if (!JSON_NODE_HOLDS_OBJECT(output))
    return qc_fail(error, QC_ERROR_INVALID_DATA, "an output is not an object with \"scales\"");
  if (!read_numbers(output, "scales", entry->scales, error) ||
      !read_numbers(output, "zeropoint", zeros, error) ||
      (min && !read_number(min, "clampMin", &entry->min, error)) ||
      (max && !read_number(max, "clampMax", &entry->max, error)))
    return FALSE;
  if (zeros->len > 1 && entry->scales->len > 0 && zeros->len != entry->scales->len)
    return qc_fail(error, QC_ERROR_INVALID_DATA, "it has %u scales, but %u zero points",
                   entry->scales->len, zeros->len);

  double shared = zeros->len ? g_array_index(zeros, double, 0) : 0;
  while (zeros->len < entry->scales->len)
    g_array_append_val(zeros, shared);
  return TRUE;
}

static gboolean
read_op(JsonNode *op, GArray *entries, GError **error)
{
  JsonNode *name = get_member(op, "name"), *outputs = get_member(op, "outputs");

  if (!name || json_node_get_value_type(name) != G_TYPE_STRING)
    return qc_fail(error, QC_ERROR_INVALID_DATA, "it has no \"name\" that is a string");
  if (outputs && !JSON_NODE_HOLDS_ARRAY(outputs))
    return qc_fail(error, QC_ERROR_INVALID_DATA, "its \"outputs\" are not a list");

  g_autofree char *trimmed = g_strstrip(g_strdup(json_node_get_string(name)));
  for (guint i = 0; outputs && i < json_array_get_length(json_node_get_array(outputs)); i++) {
    QcDumpEntry entry = {
        .file = qc_dump_file_name(json_node_get_string(name), i),
        .trimmed_file = qc_dump_file_name(trimmed, i),
        .scales = g_array_new(FALSE, TRUE, sizeof(double)),
        .zero_points = g_array_new(FALSE, TRUE, sizeof(double)),
        .min = -LIMIT,
        .max = LIMIT,
    };
    gboolean read =
        read_entry(json_array_get_element(json_node_get_array(outputs), i), &entry, error);
    g_array_append_val(entries, entry);
    if (!read)
      return FALSE;
    if (entry.scales->len == 0)
      g_array_remove_index(entries, entries->len - 1);
  }
  return TRUE;
}

static void
clear_entry(gpointer data)
{
  QcDumpEntry *entry = data;

  g_free(entry->file);
  g_free(entry->trimmed_file);
  g_array_unref(entry->scales);
  g_array_unref(entry->zero_points);
}

GArray *
qc_dump_read_scales(const char *path, GError **error)
{
  g_autoptr(JsonNode) root = qc_file_read_json(path, error);

  if (!root)
    return NULL;
  if (!JSON_NODE_HOLDS_ARRAY(root)) {
    g_set_error(error, QC_ERROR, QC_ERROR_INVALID_DATA, "%s: is not a JSON list of ops", path);
    return NULL;
  }

  g_autoptr(GArray) entries = g_array_new(FALSE, FALSE, sizeof(QcDumpEntry));
  JsonArray *ops = json_node_get_array(root);
  g_array_set_clear_func(entries, clear_entry);
  for (guint i = 0; i < json_array_get_length(ops); i++) {
    if (!read_op(json_array_get_element(ops, i), entries, error)) {
      g_prefix_error(error, "%s: op %u: ", path, i + 1);
      return NULL;
    }
  }
  return g_steal_pointer(&entries);
}
