#include "base/qc-text.h"

#include "base/qc-error.h"

#include <math.h>

GStrv
qc_split_list(const char *text)
{
  g_auto(GStrv) items = g_strsplit(text ? text : "", ",", -1);
  g_autoptr(GStrvBuilder) kept = g_strv_builder_new();

  for (char **item = items; *item; item++)
    if (*g_strstrip(*item))
      g_strv_builder_add(kept, *item);
  return g_strv_builder_end(kept);
}

/* Each of these adds to `choices` what it would have taken. */
static gboolean
parse_boolean(const char *text, GValue *value, GString *choices)
{
  static const char *const words[] = {"false", "true", "no", "yes", "0", "1"};

  for (gsize i = 0; i < G_N_ELEMENTS(words); i++) {
    if (g_ascii_strcasecmp(text, words[i]) == 0) {
      g_value_set_boolean(value, i % 2);
      return TRUE;
    }
  }
  g_string_append(choices, "true or false");
  return FALSE;
}

static gboolean
parse_enum(const GEnumClass *klass, const char *text, GValue *value, GString *choices)
{
  for (guint i = 0; i < klass->n_values; i++) {
    if (g_ascii_strcasecmp(text, klass->values[i].value_nick) == 0) {
      g_value_set_enum(value, klass->values[i].value);
      return TRUE;
    }
    g_string_append_printf(choices, "%s%s", i ? ", " : "one of ", klass->values[i].value_nick);
  }
  return FALSE;
}

/* For a number of any type: the property's own limits say what fits. */
static gboolean
parse_number(GParamSpec *spec, const char *text, GValue *value, GString *choices)
{
  gboolean whole = !G_VALUE_HOLDS_DOUBLE(value) && !G_VALUE_HOLDS_FLOAT(value);
  GValue given = G_VALUE_INIT, kept = G_VALUE_INIT;
  char *end;
  double number = g_ascii_strtod(text, &end);

  g_string_append(choices, whole ? "a whole number" : "a number");
  if (G_IS_PARAM_SPEC_INT(spec))
    g_string_append_printf(choices, " from %d to %d", G_PARAM_SPEC_INT(spec)->minimum,
                           G_PARAM_SPEC_INT(spec)->maximum);
  else
    g_string_append(choices, " in its range");
  if (end == text || *end || !isfinite(number))
    return FALSE;

  g_value_set_double(g_value_init(&given, G_TYPE_DOUBLE), number);
  return g_value_transform(&given, value) && !g_param_value_validate(spec, value) &&
         g_value_transform(value, g_value_init(&kept, G_TYPE_DOUBLE)) &&
         (!whole || g_value_get_double(&kept) == number);
}

static gboolean
is_settable(const GParamSpec *spec)
{
  return (spec->flags & G_PARAM_WRITABLE) && !(spec->flags & G_PARAM_CONSTRUCT_ONLY);
}

static gboolean
fail_on_key(GObject *object, const char *key, GError **error)
{
  guint count;
  g_autofree GParamSpec **specs =
      g_object_class_list_properties(G_OBJECT_GET_CLASS(object), &count);
  g_autoptr(GString) known = g_string_new(NULL);

  for (guint i = 0; i < count; i++)
    if (is_settable(specs[i]))
      g_string_append_printf(known, "%s%s", known->len ? ", " : "", specs[i]->name);
  return qc_fail(error, QC_ERROR_INVALID_OPTION, "key '%s' is unknown; %s%s", key,
                 known->len ? "the known ones are " : "there are none", known->str);
}

gboolean
qc_object_set_text(GObject *object, const char *key, const char *text, GError **error)
{
  GParamSpec *spec = g_object_class_find_property(G_OBJECT_GET_CLASS(object), key);
  g_autoptr(GString) choices = g_string_new(NULL);
  g_auto(GValue) value = G_VALUE_INIT;
  gboolean valid = TRUE;

  if (!spec || !is_settable(spec))
    return fail_on_key(object, key, error);

  g_value_init(&value, spec->value_type);
  if (G_IS_PARAM_SPEC_BOOLEAN(spec))
    valid = parse_boolean(text, &value, choices);
  else if (G_IS_PARAM_SPEC_ENUM(spec))
    valid = parse_enum(G_PARAM_SPEC_ENUM(spec)->enum_class, text, &value, choices);
  else if (G_IS_PARAM_SPEC_STRING(spec))
    g_value_set_string(&value, text);
  else
    valid = parse_number(spec, text, &value, choices);
  if (!valid)
    return qc_fail(error, QC_ERROR_INVALID_OPTION, "key '%s' is '%s', but must be %s", key, text,
                   choices->str);
  g_object_set_property(object, spec->name, &value);
  return TRUE;
}
