/* Names to types, for every kind of extension. */
#include "base/qc-error.h"
#include "base/qc-registry-private.h"

typedef struct {
  char *name;
  GType type;
} Entry;

static GRecMutex lock;
static GArray *entries;
static GStrv module_failures;

static GRecMutexLocker *
lock_entries(void)
{
  GRecMutexLocker *locker = g_rec_mutex_locker_new(&lock);

  if (!entries) {
    entries = g_array_new(FALSE, FALSE, sizeof(Entry));
    qc_register_builtins();
  }
  return locker;
}

static void
load_modules(void)
{
  G_GNUC_UNUSED g_autoptr(GRecMutexLocker) locker = lock_entries();
  static gboolean begun;

  /* A module may itself look a name up. */
  if (!begun) {
    begun = TRUE;
    module_failures = qc_load_modules();
  }
}

static GType
find(GType base, const char *name)
{
  G_GNUC_UNUSED g_autoptr(GRecMutexLocker) locker = lock_entries();

  for (guint i = 0; i < entries->len; i++) {
    const Entry *entry = &g_array_index(entries, Entry, i);
    if (g_type_is_a(entry->type, base) && g_str_equal(entry->name, name))
      return entry->type;
  }
  return G_TYPE_INVALID;
}

/* What users call an extension of this kind. */
static const char *
noun_for(GType base)
{
  static const char *const nouns[][2] = {
      {"QcBackend", "backend"}, {"QcExporter", "format"},   {"QcImporter", "importer"},
      {"QcObserver", "method"}, {"QcPlatform", "platform"}, {"QcTensorDecoder", "decoder"},
  };

  for (gsize i = 0; i < G_N_ELEMENTS(nouns); i++)
    if (g_strcmp0(nouns[i][0], g_type_name(base)) == 0)
      return nouns[i][1];
  return NULL;
}

/**
 * qc_registry_add:
 * @name: what users type to choose it
 * @type: a subclass of QcPlatform, QcObserver, QcExporter, QcImporter, QcBackend or QcTensorDecoder
 * @error: return location for an error
 *
 * Makes an extension known to the whole process. If @type has a "name" property, each instance
 * is constructed with @name in it, so one type can serve several names.
 *
 * Returns: %FALSE if the name is taken or the type is of no known kind
 */
gboolean
qc_registry_add(const char *name, GType type, GError **error)
{
  g_return_val_if_fail(name != NULL, FALSE);

  G_GNUC_UNUSED g_autoptr(GRecMutexLocker) locker = lock_entries();
  GType base = g_type_next_base(type, G_TYPE_OBJECT);
  if (!noun_for(base) || G_TYPE_IS_ABSTRACT(type))
    return qc_fail(error, QC_ERROR_INVALID_OPTION,
                   "'%s' is not a platform, observer, exporter, importer, backend or decoder that "
                   "can be created",
                   name);
  if (g_str_equal(noun_for(base), "backend") && !qc_module_check_backend(error))
    return FALSE;
  if (find(base, name))
    return qc_fail(error, QC_ERROR_INVALID_OPTION, "there is a %s named '%s' already",
                   noun_for(base), name);

  Entry entry = {g_strdup(name), type};
  g_array_append_val(entries, entry);
  return TRUE;
}

GStrv
qc_registry_list_loaded(GType base)
{
  G_GNUC_UNUSED g_autoptr(GRecMutexLocker) locker = lock_entries();
  g_autoptr(GStrvBuilder) names = g_strv_builder_new();

  for (guint i = 0; i < entries->len; i++)
    if (g_type_is_a(g_array_index(entries, Entry, i).type, base))
      g_strv_builder_add(names, g_array_index(entries, Entry, i).name);
  return g_strv_builder_end(names);
}

/**
 * qc_registry_list:
 * @base: the kind of extension, such as the type of QcPlatform
 *
 * Returns: (transfer full): their names, in the order in which they were added
 */
GStrv
qc_registry_list(GType base)
{
  load_modules();
  return qc_registry_list_loaded(base);
}

/**
 * qc_registry_list_failures:
 *
 * Returns: (transfer full): a message for each module that did not load
 */
GStrv
qc_registry_list_failures(void)
{
  G_GNUC_UNUSED g_autoptr(GRecMutexLocker) locker = lock_entries();

  load_modules();
  return module_failures ? g_strdupv(module_failures) : g_new0(char *, 1);
}

static void
fail_on_name(GType base, const char *name, GError **error)
{
  g_auto(GStrv) names = qc_registry_list(base);
  g_auto(GStrv) failures = qc_registry_list_failures();
  g_autofree char *known = g_strjoinv(", ", names);
  g_autofree char *failed = g_strjoinv("; ", failures);

  g_set_error(error, QC_ERROR, QC_ERROR_INVALID_OPTION,
              "unknown %s '%s'; the known ones are %s%s%s", noun_for(base), name, known,
              *failed ? "; " : "", failed);
}

/**
 * qc_registry_create:
 * @base: the kind of extension, such as the type of QcPlatform
 * @name: the name that it was added with
 * @error: return location for an error, which lists the known names
 *
 * Returns: (transfer full): a new instance
 */
GObject *
qc_registry_create(GType base, const char *name, GError **error)
{
  g_return_val_if_fail(name != NULL && noun_for(base), NULL);

  GType type = find(base, name);
  if (!type) {
    load_modules();
    type = find(base, name);
  }
  if (!type) {
    fail_on_name(base, name, error);
    return NULL;
  }

  g_autoptr(GTypeClass) klass = g_type_class_ref(type);
  gboolean named = g_object_class_find_property(G_OBJECT_CLASS(klass), "name") != NULL;
  return g_object_new(type, named ? "name" : NULL, name, NULL);
}
