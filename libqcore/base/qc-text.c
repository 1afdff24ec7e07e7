/* From what people type to the values of options. */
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

static gboolean
parse_boolean(const char *text, GValue *value)
{
  static const char *const yes[] = {"true", "t", "yes", "y", "on", "1", NULL};
  static const char *const no[] = {"false", "f", "no", "n", "off", "0", NULL};
  g_autofree char *word = g_ascii_strdown(text, -1);

  g_value_set_boolean(value, g_strv_contains(yes, word));
  return g_strv_contains(yes, word) || g_strv_contains(no, word);
}

static gboolean
parse_choice(GParamSpec *spec, const char *choices, const char *text, GValue *value)
{
  g_auto(GStrv) names = qc_split_list(choices);

  for (guint i = 0; names[i]; i++) {
    if (g_ascii_strcasecmp(text, names[i]) != 0)
      continue;
    if (G_IS_PARAM_SPEC_ENUM(spec))
      g_value_set_enum(value, G_PARAM_SPEC_ENUM(spec)->enum_class->values[i].value);
    else
      g_value_set_string(value, names[i]);
    return TRUE;
  }
  return FALSE;
}

static gboolean
is_whole(const GParamSpec *spec)
{
  return spec->value_type != G_TYPE_DOUBLE && spec->value_type != G_TYPE_FLOAT;
}

/* For a number of any type. One that the type cannot hold changes on its way there and back. */
static gboolean
parse_number(GParamSpec *spec, const char *text, GValue *value)
{
  GValue given = G_VALUE_INIT, kept = G_VALUE_INIT;
  char *end;
  double number = g_ascii_strtod(text, &end);

  if (end == text || *end || !isfinite(number))
    return FALSE;
  g_value_set_double(g_value_init(&given, G_TYPE_DOUBLE), number);
  if (!g_value_transform(&given, value) || g_param_value_validate(spec, value))
    return FALSE;
  g_value_transform(value, g_value_init(&kept, G_TYPE_DOUBLE));
  return !is_whole(spec) || g_value_get_double(&kept) == number;
}

static char *
describe_range(GParamSpec *spec)
{
  if (G_IS_PARAM_SPEC_INT(spec))
    return g_strdup_printf("from %d to %d", G_PARAM_SPEC_INT(spec)->minimum,
                           G_PARAM_SPEC_INT(spec)->maximum);
  if (G_IS_PARAM_SPEC_UINT(spec))
    return g_strdup_printf("from %u to %u", G_PARAM_SPEC_UINT(spec)->minimum,
                           G_PARAM_SPEC_UINT(spec)->maximum);
  if (G_IS_PARAM_SPEC_DOUBLE(spec))
    return g_strdup_printf("from %g to %g", G_PARAM_SPEC_DOUBLE(spec)->minimum,
                           G_PARAM_SPEC_DOUBLE(spec)->maximum);
  return g_strdup("in its range");
}

gboolean
qc_param_spec_parse(GParamSpec *spec, const char *subject, const char *text, GValue *value,
                    GError **error)
{
  g_autofree char *choices = qc_param_spec_list_choices(spec);

  g_value_init(value, spec->value_type);
  if (choices) {
    if (!parse_choice(spec, choices, text, value))
      return qc_fail(error, QC_ERROR_INVALID_OPTION, "%s is '%s'; it can be %s", subject, text,
                     choices);
  } else if (G_VALUE_HOLDS_STRING(value)) {
    g_value_set_string(value, text);
  } else if (G_VALUE_HOLDS_BOOLEAN(value)) {
    if (!parse_boolean(text, value))
      return qc_fail(error, QC_ERROR_INVALID_OPTION, "%s is '%s'; it can be true or false", subject,
                     text);
  } else if (!parse_number(spec, text, value)) {
    g_autofree char *range = describe_range(spec);
    return qc_fail(error, QC_ERROR_INVALID_OPTION, "%s is '%s'; it must be a %s %s", subject, text,
                   is_whole(spec) ? "whole number" : "number", range);
  }
  return TRUE;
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
  g_autofree char *subject = g_strdup_printf("key '%s'", key);
  g_auto(GValue) value = G_VALUE_INIT;

  if (!spec || !is_settable(spec))
    return fail_on_key(object, key, error);
  if (!qc_param_spec_parse(spec, subject, text, &value, error))
    return FALSE;
  g_object_set_property(object, spec->name, &value);
  return TRUE;
}
