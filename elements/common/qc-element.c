#include "common/qc-element.h"

/* A table from the names of the properties that were set to their values. */
#define VALUES_KEY "qcore-values"

GST_DEBUG_CATEGORY(qc_debug);

void
qc_debug_init(void)
{
  GST_DEBUG_CATEGORY_INIT(qc_debug, "qcore", 0, "qcore's elements");
}

void
qc_element_class_describe(gpointer klass, const char *title, const char *category,
                          const char *description)
{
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

static void
free_value(gpointer value)
{
  g_value_unset(value);
  g_free(value);
}

/* Call with the object's lock held. */
static GHashTable *
values_of(GObject *object)
{
  GHashTable *values = g_object_get_data(object, VALUES_KEY);

  if (!values) {
    values = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, free_value);
    g_object_set_data_full(object, VALUES_KEY, values, (GDestroyNotify)g_hash_table_unref);
  }
  return values;
}

static void
set_property(GObject *object, guint id, const GValue *value, GParamSpec *pspec)
{
  GST_OBJECT_LOCK(object);
  if (g_value_fits_pointer(value) && !g_value_peek_pointer(value)) {
    g_hash_table_remove(values_of(object), pspec->name);
  } else {
    GValue *kept = g_value_init(g_new0(GValue, 1), G_VALUE_TYPE(value));
    g_value_copy(value, kept);
    g_hash_table_insert(values_of(object), (gpointer)pspec->name, kept);
  }
  GST_OBJECT_UNLOCK(object);
}

static void
get_property(GObject *object, guint id, GValue *value, GParamSpec *pspec)
{
  GST_OBJECT_LOCK(object);
  const GValue *kept = g_hash_table_lookup(values_of(object), pspec->name);
  g_value_copy(kept ? kept : g_param_spec_get_default_value(pspec), value);
  GST_OBJECT_UNLOCK(object);
}

void
qc_element_class_add_property(gpointer klass, GParamSpec *pspec)
{
  G_OBJECT_CLASS(klass)->set_property = set_property;
  G_OBJECT_CLASS(klass)->get_property = get_property;
  /* Values are kept by name, so one id serves for all. */
  g_object_class_install_property(klass, 1, pspec);
}

void
qc_element_class_add_properties(gpointer klass, GPtrArray *pspecs)
{
  for (guint i = 0; i < pspecs->len; i++)
    qc_element_class_add_property(klass, pspecs->pdata[i]);
  g_ptr_array_unref(pspecs);
}

void
qc_element_class_add_string(gpointer klass, const char *name, const char *nick, const char *blurb)
{
  qc_element_class_add_property(klass,
                                g_param_spec_string(name, nick, blurb, NULL, QC_PARAM_FLAGS));
}

void
qc_element_class_allow_playing(gpointer klass, const char *property)
{
  GParamSpec *pspec = g_object_class_find_property(klass, property);

  pspec->flags = (pspec->flags & ~GST_PARAM_MUTABLE_READY) | GST_PARAM_MUTABLE_PLAYING;
}

gboolean
qc_element_is_set(gpointer element, const char *property)
{
  GST_OBJECT_LOCK(element);
  gboolean set = g_hash_table_contains(values_of(element), property);
  GST_OBJECT_UNLOCK(element);
  return set;
}

char *
qc_element_require(gpointer element, const char *property, GError **error)
{
  g_autofree char *value = NULL;

  g_object_get(element, property, &value, NULL);
  if (value && *value)
    return g_steal_pointer(&value);
  g_set_error(error, QC_ERROR, QC_ERROR_INVALID_OPTION, "%s needs its '%s' property",
              GST_OBJECT_NAME(gst_element_get_factory(element)), property);
  return NULL;
}

static void
post_problem(GstElement *element, GstMessageType type, GQuark domain, int code, const char *text)
{
  g_autofree char *safe = qc_gst_printable(text);
  g_autoptr(GError) problem = g_error_new_literal(domain, code, safe);
  GstObject *source = GST_OBJECT(element);

  GST_WARNING_OBJECT(element, "%s", safe);
  gst_element_post_message(element, type == GST_MESSAGE_ERROR
                                        ? gst_message_new_error(source, problem, NULL)
                                        : gst_message_new_warning(source, problem, NULL));
}

/* gst-launch-1.0 prints an error that comes before its main loop runs, and then waits for ever.
 * EOS on its bus ends it, and it keeps the exit status of the error. */
static void
wake_gst_launch(GstElement *element)
{
  if (g_strcmp0(g_get_prgname(), "gst-launch-1.0") != 0)
    return;

  g_autoptr(GstObject) top = gst_object_ref(element);
  for (GstObject *parent; (parent = gst_object_get_parent(top)); top = parent)
    gst_object_unref(top);
  gst_element_post_message(GST_ELEMENT(top), gst_message_new_eos(top));
}

void
qc_element_post_error(gpointer element, const GError *error)
{
  /* A method written in a binding can fail without saying why. */
  if (error)
    post_problem(element, GST_MESSAGE_ERROR, error->domain, error->code, error->message);
  else
    post_problem(element, GST_MESSAGE_ERROR, QC_ERROR, QC_ERROR_FAILED, "failed, with no cause");
  wake_gst_launch(element);
}

void
qc_element_post_warning(gpointer element, const char *format, ...)
{
  va_list arguments;

  va_start(arguments, format);
  g_autofree char *text = g_strdup_vprintf(format, arguments);
  va_end(arguments);
  post_problem(element, GST_MESSAGE_WARNING, QC_ERROR, QC_ERROR_FAILED, text);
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

GstStateChangeReturn
qc_element_change_state(GstElement *element, GstStateChange transition, GstElementClass *parent,
                        QcStartFunc start, QcStopFunc stop)
{
  gboolean starting = transition == GST_STATE_CHANGE_READY_TO_PAUSED;
  GstStateChangeReturn result = GST_STATE_CHANGE_FAILURE;
  g_autoptr(GError) error = NULL;

  if (starting && !start(element, &error))
    qc_element_post_error(element, error);
  else
    result = parent->change_state(element, transition);

  if (transition == GST_STATE_CHANGE_PAUSED_TO_READY ||
      (starting && result == GST_STATE_CHANGE_FAILURE))
    stop(element);
  return result;
}

void
qc_element_publish(gpointer element, gpointer location, gpointer object)
{
  GST_OBJECT_LOCK(element);
  GObject *previous = *(GObject **)location;
  *(GObject **)location = object;
  GST_OBJECT_UNLOCK(element);
  g_clear_object(&previous);
}

gpointer
qc_element_acquire(gpointer element, gconstpointer location)
{
  GObject *object = NULL;

  GST_OBJECT_LOCK(element);
  g_set_object(&object, *(GObject *const *)location);
  GST_OBJECT_UNLOCK(element);
  return object;
}
