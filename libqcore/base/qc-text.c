#include "base/qc-text.h"

#include "base/qc-error.h"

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

static gboolean
parse_int(const GParamSpecInt *spec, const char *text, GValue *value, GString *choices)
{
  gint64 number = 0;
  gboolean valid = g_ascii_string_to_signed(text, 10, spec->minimum, spec->maximum, &number, NULL);

  g_value_set_int(value, number);
  g_string_append_printf(choices, "a whole number from %d to %d", spec->minimum, spec->maximum);
  return valid;
}

static gboolean
fail_on_key(GObject *object, const char *key, GError **error)
{
  guint count;
  g_autofree GParamSpec **specs =
      g_object_class_list_properties(G_OBJECT_GET_CLASS(object), &count);
  g_autoptr(GString) known = g_string_new(NULL);

  for (guint i = 0; i < count; i++)
    if (!(specs[i]->flags & G_PARAM_CONSTRUCT_ONLY))
      g_string_append_printf(known, "%s%s", known->len ? ", " : "", specs[i]->name);
  return qc_fail(error, QC_ERROR_INVALID_OPTION, "key '%s' is unknown; the known ones are %s", key,
                 known->str);
}

gboolean
qc_object_set_text(GObject *object, const char *key, const char *text, GError **error)
{
  GParamSpec *spec = g_object_class_find_property(G_OBJECT_GET_CLASS(object), key);
  g_autoptr(GString) choices = g_string_new(NULL);
  g_auto(GValue) value = G_VALUE_INIT;
  gboolean valid = TRUE;

  if (!spec || (spec->flags & G_PARAM_CONSTRUCT_ONLY))
    return fail_on_key(object, key, error);

  g_value_init(&value, spec->value_type);
  if (G_IS_PARAM_SPEC_BOOLEAN(spec))
    valid = parse_boolean(text, &value, choices);
  else if (G_IS_PARAM_SPEC_ENUM(spec))
    valid = parse_enum(G_PARAM_SPEC_ENUM(spec)->enum_class, text, &value, choices);
  else if (G_IS_PARAM_SPEC_INT(spec))
    valid = parse_int(G_PARAM_SPEC_INT(spec), text, &value, choices);
  else
    g_value_set_string(&value, text);
  if (!valid)
    return qc_fail(error, QC_ERROR_INVALID_OPTION, "key '%s' is '%s', but must be %s", key, text,
                   choices->str);
  g_object_set_property(object, spec->name, &value);
  return TRUE;
}
