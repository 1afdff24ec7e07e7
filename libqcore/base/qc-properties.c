/* Options that are plain fields of a struct. */
#include "base/qc-properties.h"

/* A property's id is its offset plus 1, since 0 is no id. */
void
qc_install_field(GObjectClass *klass, GParamSpec *spec, gsize offset)
{
  g_object_class_install_property(klass, offset + 1, spec);
}

void
qc_set_field(gpointer fields, guint id, const GValue *value)
{
  gpointer field = G_STRUCT_MEMBER_P(fields, id - 1);

  if (G_VALUE_HOLDS_STRING(value)) {
    g_free(*(char **)field);
    *(char **)field = g_value_dup_string(value);
  } else if (G_VALUE_HOLDS_DOUBLE(value)) {
    *(double *)field = g_value_get_double(value);
  } else if (G_VALUE_HOLDS_ENUM(value)) {
    *(int *)field = g_value_get_enum(value);
  } else if (G_VALUE_HOLDS_INT(value)) {
    *(int *)field = g_value_get_int(value);
  } else if (G_VALUE_HOLDS_UINT(value)) {
    *(guint *)field = g_value_get_uint(value);
  } else {
    *(gboolean *)field = g_value_get_boolean(value);
  }
}

void
qc_get_field(gconstpointer fields, guint id, GValue *value)
{
  gconstpointer field = G_STRUCT_MEMBER_P(fields, id - 1);

  if (G_VALUE_HOLDS_STRING(value))
    g_value_set_string(value, *(char *const *)field);
  else if (G_VALUE_HOLDS_DOUBLE(value))
    g_value_set_double(value, *(const double *)field);
  else if (G_VALUE_HOLDS_ENUM(value))
    g_value_set_enum(value, *(const int *)field);
  else if (G_VALUE_HOLDS_INT(value))
    g_value_set_int(value, *(const int *)field);
  else if (G_VALUE_HOLDS_UINT(value))
    g_value_set_uint(value, *(const guint *)field);
  else
    g_value_set_boolean(value, *(const gboolean *)field);
}

static void
set_own_field(GObject *object, guint id, const GValue *value, GParamSpec *spec)
{
  qc_set_field(object, id, value);
}

static void
get_own_field(GObject *object, guint id, GValue *value, GParamSpec *spec)
{
  qc_get_field(object, id, value);
}

void
qc_class_use_fields(GObjectClass *klass)
{
  klass->set_property = set_own_field;
  klass->get_property = get_own_field;
}
