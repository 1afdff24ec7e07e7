#include "common/qc-element.h"

/* Added to the id of a property that an inner object keeps. */
#define MIRRORED (1u << 16)

GST_DEBUG_CATEGORY(qc_debug);
#define GST_CAT_DEFAULT qc_debug

void
qc_element_class_describe(gpointer klass, const char *title, const char *category,
                          const char *description)
{
  GST_DEBUG_CATEGORY_INIT(qc_debug, "qcore", 0, "What qcore's elements share");
  gst_element_class_set_static_metadata(klass, title, category, description, "The qcore authors");
}

void
qc_element_class_add_pad(gpointer klass, GstPadDirection direction, const char *caps)
{
  g_autoptr(GstCaps) parsed = gst_caps_from_string(caps);

  gst_element_class_add_pad_template(klass,
                                     gst_pad_template_new(direction == GST_PAD_SRC ? "src" : "sink",
                                                          direction, GST_PAD_ALWAYS, parsed));
}

static gpointer *
find_pointer_field(GObject *element, guint id)
{
  return G_STRUCT_MEMBER_P(element, (id & ~MIRRORED) - 1);
}

void
qc_element_set_field(GObject *element, guint id, const GValue *value, GParamSpec *pspec)
{
  gpointer *field = find_pointer_field(element, id);

  GST_OBJECT_LOCK(element);
  if (id & MIRRORED) {
    g_object_set_property(*field, pspec->name, value);
  } else if (G_VALUE_HOLDS_OBJECT(value)) {
    g_set_object(field, g_value_get_object(value));
  } else if (GST_VALUE_HOLDS_STRUCTURE(value)) {
    g_clear_pointer(field, gst_structure_free);
    *field = g_value_dup_boxed(value);
  } else {
    qc_set_field(element, id, value);
  }
  GST_OBJECT_UNLOCK(element);
}

static void
get_field(GObject *element, guint id, GValue *value, GParamSpec *pspec)
{
  gpointer *field = find_pointer_field(element, id);

  GST_OBJECT_LOCK(element);
  if (id & MIRRORED)
    g_object_get_property(*field, pspec->name, value);
  else if (G_VALUE_HOLDS_OBJECT(value))
    g_value_set_object(value, *field);
  else if (GST_VALUE_HOLDS_STRUCTURE(value))
    g_value_set_boxed(value, *field);
  else
    qc_get_field(element, id, value);
  GST_OBJECT_UNLOCK(element);
}

void
qc_element_clear_fields(GObject *element)
{
  guint count;
  g_autofree GParamSpec **all = g_object_class_list_properties(G_OBJECT_GET_CLASS(element), &count);

  for (guint i = 0; i < count; i++) {
    GObjectClass *owner = g_type_class_peek(all[i]->owner_type);
    guint id = all[i]->param_id;
    g_auto(GValue) nothing = G_VALUE_INIT;

    if (owner->get_property != get_field)
      continue;
    if (id & MIRRORED)
      g_clear_object(find_pointer_field(element, id));
    else
      qc_element_set_field(element, id, g_value_init(&nothing, all[i]->value_type), all[i]);
  }
}

static void
use_fields(GObjectClass *klass)
{
  klass->set_property = qc_element_set_field;
  klass->get_property = get_field;
}

void
qc_element_class_add_field(gpointer klass, gsize offset, GParamSpec *pspec)
{
  use_fields(klass);
  qc_install_field(klass, pspec, offset);
}

void
qc_element_class_add_string(gpointer klass, gsize offset, const char *name, const char *nick,
                            const char *blurb)
{
  qc_element_class_add_field(klass, offset,
                             g_param_spec_string(name, nick, blurb, NULL, QC_PARAM_READY));
}

void
qc_element_class_mirror(gpointer klass, gsize offset, GType type)
{
  use_fields(klass);
  qc_class_mirror_properties(klass, MIRRORED | (offset + 1), type, GST_PARAM_MUTABLE_READY);
}

char *
qc_element_dup_string(gpointer element, char *const *field)
{
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(GST_OBJECT_GET_LOCK(element));

  return g_strdup(*field);
}

gpointer
qc_element_dup_object(gpointer element, gconstpointer field)
{
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(GST_OBJECT_GET_LOCK(element));
  GObject *object = *(GObject *const *)field;

  return object ? g_object_ref(object) : NULL;
}

void
qc_element_take_object(gpointer element, gpointer field, gpointer object)
{
  GST_OBJECT_LOCK(element);
  GObject *previous = *(GObject **)field;
  *(GObject **)field = object;
  GST_OBJECT_UNLOCK(element);
  g_clear_object(&previous);
}

gboolean
qc_element_require(gpointer element, const char *property, const char *value, GError **error)
{
  if (value && *value)
    return TRUE;
  return qc_fail(error, QC_ERROR_INVALID_OPTION, "%s needs its '%s' property",
                 GST_OBJECT_NAME(gst_element_get_factory(element)), property);
}

void
qc_element_post_problem(gpointer element, GstMessageType type, const GError *problem,
                        const char *file, const char *function, int line)
{
  /* A method written in a binding can fail without saying why. */
  static char no_cause[] = "failed, with no cause";
  const GError unknown = {.domain = QC_ERROR, .code = QC_ERROR_FAILED, .message = no_cause};

  if (!problem)
    problem = &unknown;
  gst_element_message_full(
      element, type, problem->domain, problem->code, qc_gst_printable(problem->message),
      g_strdup_printf("%s %d", g_quark_to_string(problem->domain), problem->code), file, function,
      line);
}

void
qc_element_post(gpointer element, const char *name, const char *field, ...)
{
  va_list arguments;

  va_start(arguments, field);
  GstStructure *fields = gst_structure_new_valist(name, field, arguments);
  va_end(arguments);
  GST_INFO_OBJECT(element, "%" GST_PTR_FORMAT, fields);
  gst_element_post_message(element, gst_message_new_element(element, fields));
}

void
qc_error_name_sample(GError **error, GstBuffer *sample)
{
  g_autofree char *name = qc_gst_buffer_name_sample(sample);

  if (name)
    g_prefix_error(error, "%s: ", name);
}
