/* The kinds of option that GLib lacks, and copies of options for another class. */
#include "base/qc-properties.h"

#define CHOICES_QUARK g_quark_from_static_string("qcore-choices")

GParamSpec *
qc_param_spec_choice(const char *name, const char *nick, const char *blurb,
                     const char *const *choices, const char *default_value, GParamFlags flags)
{
  char *list = g_strjoinv(", ", (char **)choices);
  g_autofree char *full_blurb = g_strdup_printf("%s: %s", blurb, list);
  GParamSpec *spec =
      g_param_spec_string(name, nick, full_blurb, default_value, flags & ~G_PARAM_STATIC_BLURB);

  g_param_spec_set_qdata_full(spec, CHOICES_QUARK, list, g_free);
  return spec;
}

char *
qc_param_spec_list_choices(GParamSpec *spec)
{
  if (!G_IS_PARAM_SPEC_ENUM(spec))
    return g_strdup(g_param_spec_get_qdata(spec, CHOICES_QUARK));

  const GEnumClass *choices = G_PARAM_SPEC_ENUM(spec)->enum_class;
  GString *list = g_string_new(NULL);
  for (guint i = 0; i < choices->n_values; i++)
    g_string_append_printf(list, "%s%s", i > 0 ? ", " : "", choices->values[i].value_nick);
  return g_string_free(list, FALSE);
}

typedef GParamSpecInt QcParamOptionalInt;
typedef GParamSpecClass QcParamOptionalIntClass;
GType qc_param_optional_int_get_type(void);
G_DEFINE_TYPE(QcParamOptionalInt, qc_param_optional_int, G_TYPE_PARAM_INT)

static void
qc_param_optional_int_class_init(QcParamOptionalIntClass *klass)
{
  klass->value_validate = NULL;
  klass->value_is_valid = NULL;
}

static void
qc_param_optional_int_init(QcParamOptionalInt *self)
{
  self->minimum = self->default_value = -1;
}

GParamSpec *
qc_param_spec_optional_int(const char *name, const char *nick, const char *blurb, int maximum,
                           GParamFlags flags)
{
  GParamSpecInt *spec =
      g_param_spec_internal(qc_param_optional_int_get_type(), name, nick, blurb, flags);

  spec->maximum = maximum;
  return G_PARAM_SPEC(spec);
}

/* A GParamSpec belongs to one class, and GObject has no way to copy one. */
static GParamSpec *
copy_spec(GParamSpec *spec, GParamFlags flags)
{
  const char *name = spec->name, *nick = g_param_spec_get_nick(spec);
  const char *blurb = g_param_spec_get_blurb(spec);
  const GValue *fallback = g_param_spec_get_default_value(spec);

  if (G_PARAM_SPEC_TYPE(spec) == qc_param_optional_int_get_type())
    return qc_param_spec_optional_int(name, nick, blurb, G_PARAM_SPEC_INT(spec)->maximum, flags);
  switch (G_TYPE_FUNDAMENTAL(spec->value_type)) {
  case G_TYPE_STRING:
    return g_param_spec_string(name, nick, blurb, g_value_get_string(fallback), flags);
  case G_TYPE_BOOLEAN:
    return g_param_spec_boolean(name, nick, blurb, g_value_get_boolean(fallback), flags);
  case G_TYPE_ENUM:
    return g_param_spec_enum(name, nick, blurb, spec->value_type, g_value_get_enum(fallback),
                             flags);
  case G_TYPE_INT:
    return g_param_spec_int(name, nick, blurb, G_PARAM_SPEC_INT(spec)->minimum,
                            G_PARAM_SPEC_INT(spec)->maximum, g_value_get_int(fallback), flags);
  case G_TYPE_UINT:
    return g_param_spec_uint(name, nick, blurb, G_PARAM_SPEC_UINT(spec)->minimum,
                             G_PARAM_SPEC_UINT(spec)->maximum, g_value_get_uint(fallback), flags);
  case G_TYPE_DOUBLE:
    return g_param_spec_double(name, nick, blurb, G_PARAM_SPEC_DOUBLE(spec)->minimum,
                               G_PARAM_SPEC_DOUBLE(spec)->maximum, g_value_get_double(fallback),
                               flags);
  default:
    return NULL;
  }
}

GPtrArray *
qc_type_copy_properties(GType type, GParamFlags flags)
{
  g_autoptr(GTypeClass) klass = g_type_class_ref(type);
  guint count;
  g_autofree GParamSpec **specs = g_object_class_list_properties(G_OBJECT_CLASS(klass), &count);
  GPtrArray *copies = g_ptr_array_new_with_free_func((GDestroyNotify)g_param_spec_unref);

  for (guint i = 0; i < count; i++) {
    GParamSpec *spec = specs[i];
    GParamSpec *copy =
        spec->flags & G_PARAM_WRITABLE ? copy_spec(spec, G_PARAM_READWRITE | flags) : NULL;

    if (!copy)
      continue;
    g_param_spec_set_qdata(copy, CHOICES_QUARK, g_param_spec_get_qdata(spec, CHOICES_QUARK));
    g_ptr_array_add(copies, g_param_spec_ref_sink(copy));
  }
  return copies;
}

void
qc_class_mirror_properties(GObjectClass *klass, guint id, GType type, GParamFlags flags)
{
  g_autoptr(GPtrArray) copies = qc_type_copy_properties(type, flags);

  for (guint i = 0; i < copies->len; i++)
    g_object_class_install_property(klass, id, copies->pdata[i]);
}
