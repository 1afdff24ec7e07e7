#include "model/qc-json.h"

#include <math.h>

JsonBuilder *
qc_json_new_object(void)
{
  return json_builder_begin_object(json_builder_new());
}

void
qc_json_add_text(JsonBuilder *json, const char *text)
{
  g_autofree char *valid = text ? g_utf8_make_valid(text, -1) : NULL;

  if (valid)
    json_builder_add_string_value(json, valid);
  else
    json_builder_add_null_value(json);
}

static JsonBuilder *
member(JsonBuilder *json, const char *key)
{
  g_autofree char *valid = g_utf8_make_valid(key, -1);

  return json_builder_set_member_name(json, valid);
}

void
qc_json_set_text(JsonBuilder *json, const char *key, const char *text)
{
  qc_json_add_text(member(json, key), text);
}

void
qc_json_set_int(JsonBuilder *json, const char *key, gint64 value)
{
  json_builder_add_int_value(member(json, key), value);
}

void
qc_json_set_number(JsonBuilder *json, const char *key, double value)
{
  if (isfinite(value))
    json_builder_add_double_value(member(json, key), value);
  else
    json_builder_add_null_value(member(json, key));
}

void
qc_json_set_boolean(JsonBuilder *json, const char *key, gboolean value)
{
  json_builder_add_boolean_value(member(json, key), value);
}

void
qc_json_set_shape(JsonBuilder *json, const char *key, const QcShape *shape)
{
  if (shape->rank < 0) {
    qc_json_set_text(json, key, NULL);
    return;
  }
  qc_json_begin_array(json, key);
  for (int axis = 0; axis < shape->rank; axis++)
    json_builder_add_int_value(json, shape->dims[axis]);
  json_builder_end_array(json);
}

void
qc_json_begin_array(JsonBuilder *json, const char *key)
{
  json_builder_begin_array(member(json, key));
}

void
qc_json_begin_object(JsonBuilder *json, const char *key)
{
  json_builder_begin_object(member(json, key));
}

char *
qc_json_to_text(JsonBuilder *json, gboolean pretty)
{
  g_autoptr(JsonNode) root = json_builder_get_root(json);
  g_autofree char *plain = json_to_string(root, pretty);
  GString *text = g_string_new(plain);

  /* json-glib leaves U+001F as it is, which JSON forbids. */
  g_string_replace(text, "\x1f", "\\u001f", 0);
  return g_string_free(text, FALSE);
}

void
qc_json_append_file(JsonBuilder *json, GString *text)
{
  g_autofree char *body = qc_json_to_text(json, TRUE);

  g_string_append_c(g_string_append(text, body), '\n');
}
