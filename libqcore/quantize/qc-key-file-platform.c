/* Platforms from key files, which docs/platforms.md describes. */
#include "base/qc-file.h"
#include "base/qc-limits.h"
#include "base/qc-text.h"
#include "calibrate/qc-observer.h"
#include "quantize/qc-platform-private.h"
#include "quantize/qc-port-config-private.h"

#include <gio/gio.h>

#define BUILTINS "/qcore/platforms/"
#define MAIN_GROUP "platform"
#define BASE_KEY "based-on"

struct _QcKeyFilePlatform {
  QcPlatform parent;
  GPtrArray *files; /* GKeyFile; each overrides those before it */
};

G_DEFINE_FINAL_TYPE(QcKeyFilePlatform, qc_key_file_platform, QC_TYPE_PLATFORM)

static gboolean
apply_keys(GKeyFile *file, const char *group, GObject *object, GError **error)
{
  g_auto(GStrv) keys = g_key_file_get_keys(file, group, NULL, NULL);

  for (char **key = keys; key && *key; key++) {
    g_autofree char *value = g_key_file_get_value(file, group, *key, NULL);
    if (!(QC_IS_PLATFORM(object) && g_str_equal(*key, BASE_KEY)) &&
        !qc_object_set_text(object, *key, g_strstrip(value), error))
      return FALSE;
  }
  return TRUE;
}

/* From general to particular: [activation], [output], [activation Conv] ... [output Conv 3x3]. */
static void
apply_groups(GKeyFile *file, const char *op, const char *form, QcPortConfig *port)
{
  static const char *const roles[] = {[QC_PORT_ROLE_INPUT] = "input",
                                      [QC_PORT_ROLE_WEIGHT] = "weight",
                                      [QC_PORT_ROLE_BIAS] = "bias",
                                      [QC_PORT_ROLE_OUTPUT] = "output",
                                      [QC_PORT_ROLE_OTHER] = "other"};
  gboolean is_activation = port->role == QC_PORT_ROLE_INPUT || port->role == QC_PORT_ROLE_OUTPUT;
  const char *const heads[] = {"activation", roles[port->role]};

  for (int words = 1; words <= 1 + !!op + !!form; words++) {
    for (int head = !is_activation; head < 2; head++) {
      g_autofree char *group =
          g_strjoin(" ", heads[head], words > 1 ? op : NULL, words > 2 ? form : NULL, NULL);
      if (g_key_file_has_group(file, group)) {
        port->state = QC_PORT_STATE_ACTIVE;
        /* An inherited range belongs to the inherited bits. */
        if (g_key_file_has_key(file, group, "bits", NULL))
          port->grid.min = port->grid.max = 0;
        apply_keys(file, group, G_OBJECT(port), NULL);
      }
    }
  }
}

static void
configure_as(QcKeyFilePlatform *self, const char *op, const char *form, QcPortConfig *port)
{
  for (guint i = 0; i < self->files->len; i++)
    apply_groups(self->files->pdata[i], op, form, port);
}

static void
configure(QcPlatform *platform, QcPortConfig *port)
{
  configure_as(QC_KEY_FILE_PLATFORM(platform), qc_port_config_get_operator(port),
               qc_port_config_get_form(port), port);
}

static gboolean
parse_role(const char *word, QcPortRole *role)
{
  g_autoptr(GEnumClass) roles = g_type_class_ref(QC_TYPE_PORT_ROLE);
  const GEnumValue *found =
      g_enum_get_value_by_nick(roles, g_str_equal(word, "activation") ? "output" : word);

  *role = found ? (QcPortRole)found->value : QC_PORT_ROLE_OTHER;
  return *role != QC_PORT_ROLE_OTHER;
}

static gboolean
check_port_group(QcKeyFilePlatform *self, GKeyFile *file, const char *group, GError **error)
{
  g_auto(GStrv) words = g_strsplit(group, " ", 3);
  const char *op = words[1], *form = op ? words[2] : NULL;
  QcPortRole role;

  if (!parse_role(words[0], &role))
    return qc_fail(
        error, QC_ERROR_INVALID_OPTION,
        "a group's name must be platform, or start with activation, input, output, weight or bias");
  if (op && !qc_op_find(op))
    return qc_fail(error, QC_ERROR_INVALID_OPTION, "'%s' is not an operator", op);
  if (form && !g_str_equal(form, "depthwise") && !g_str_equal(form, "3x3"))
    return qc_fail(error, QC_ERROR_INVALID_OPTION, "only depthwise or 3x3 may follow the operator");

  g_autoptr(QcPortConfig) port = qc_port_config_new(NULL, NULL, NULL, role);
  if (!apply_keys(file, group, G_OBJECT(port), error))
    return FALSE;
  g_autoptr(QcObserver) observer = port->method ? qc_observer_find(port->method, error) : NULL;
  if (port->method && !observer) {
    g_prefix_error(error, "key 'method': ");
    return FALSE;
  }
  configure_as(self, op, form, port);
  return qc_port_config_validate(port, error);
}

static gboolean
check_operators(const char *key, const char *list, GError **error)
{
  g_auto(GStrv) names = qc_split_list(list);

  for (char **name = names; *name; name++)
    if (!qc_op_find(*name) && !g_str_equal(*name, QC_ANY_ACTIVATION))
      return qc_fail(error, QC_ERROR_INVALID_OPTION,
                     "key '%s' has '%s', which is not an operator; separate names with commas", key,
                     *name);
  return TRUE;
}

static gboolean
read_main_group(QcKeyFilePlatform *self, GKeyFile *file, GError **error)
{
  const QcPlatformRules *rules = qc_platform_get_rules(QC_PLATFORM(self));

  if (!apply_keys(file, MAIN_GROUP, G_OBJECT(self), error))
    return FALSE;
  if (!rules->operators || !*rules->operators)
    return qc_fail(error, QC_ERROR_INVALID_OPTION, "key 'operators' is missing or empty");
  return check_operators("operators", rules->operators, error) &&
         check_operators("fusable", rules->fusable, error);
}

static gboolean add_file(QcKeyFilePlatform *self, const char *text, GError **error);

static gboolean
add_builtin(QcKeyFilePlatform *self, const char *name, GError **error)
{
  g_autofree char *path = g_strconcat(BUILTINS, name, ".ini", NULL);
  g_autoptr(GBytes) bytes = g_resources_lookup_data(path, 0, NULL);

  if (!bytes)
    return qc_fail(error, QC_ERROR_INVALID_OPTION,
                   "group [" MAIN_GROUP "]: key '" BASE_KEY
                   "' is '%s', which is not a built-in platform",
                   name);
  return add_file(self, g_bytes_get_data(bytes, NULL), error);
}

static gboolean
add_file(QcKeyFilePlatform *self, const char *text, GError **error)
{
  g_autoptr(GKeyFile) file = g_key_file_new();

  if (!g_key_file_load_from_data(file, text, -1, G_KEY_FILE_NONE, error))
    return FALSE;

  g_autofree char *base = g_key_file_get_value(file, MAIN_GROUP, BASE_KEY, NULL);
  if (base && !add_builtin(self, g_strstrip(base), error))
    return FALSE;
  g_ptr_array_add(self->files, g_key_file_ref(file));

  g_auto(GStrv) groups = g_key_file_get_groups(file, NULL);
  for (char **group = groups; *group; group++) {
    if (!g_str_equal(*group, MAIN_GROUP) && !check_port_group(self, file, *group, error)) {
      g_prefix_error(error, "group [%s]: ", *group);
      return FALSE;
    }
  }
  if (read_main_group(self, file, error))
    return TRUE;
  g_prefix_error(error, "group [" MAIN_GROUP "]: ");
  return FALSE;
}

QcPlatform *
qc_key_file_platform_load(const char *path, GError **error)
{
  g_autofree char *text = qc_file_read_text_up_to(path, QC_MAX_SETTINGS_BYTES, error);

  if (!text)
    return NULL;
  g_autofree char *base = g_filename_display_basename(path);
  g_autofree char *name = g_strconcat("./", base, NULL);
  g_autoptr(QcKeyFilePlatform) self =
      g_object_new(qc_key_file_platform_get_type(), "name", name, NULL);
  if (add_file(self, text, error))
    return QC_PLATFORM(g_steal_pointer(&self));
  g_prefix_error(error, "%s: ", path);
  return NULL;
}

GStrv
qc_key_file_platform_list_builtins(void)
{
  GStrv names = g_resources_enumerate_children(BUILTINS, 0, NULL);

  for (char **name = names; *name; name++)
    *strrchr(*name, '.') = '\0';
  return names;
}

/* A built-in platform reads its file here; a user's comes later. */
static void
qc_key_file_platform_constructed(GObject *object)
{
  G_OBJECT_CLASS(qc_key_file_platform_parent_class)->constructed(object);
  add_builtin(QC_KEY_FILE_PLATFORM(object), qc_platform_get_rules(QC_PLATFORM(object))->name, NULL);
}

static void
qc_key_file_platform_finalize(GObject *object)
{
  g_ptr_array_unref(QC_KEY_FILE_PLATFORM(object)->files);
  G_OBJECT_CLASS(qc_key_file_platform_parent_class)->finalize(object);
}

static void
qc_key_file_platform_class_init(QcKeyFilePlatformClass *klass)
{
  G_OBJECT_CLASS(klass)->constructed = qc_key_file_platform_constructed;
  G_OBJECT_CLASS(klass)->finalize = qc_key_file_platform_finalize;
  QC_PLATFORM_CLASS(klass)->configure = configure;
}

static void
qc_key_file_platform_init(QcKeyFilePlatform *self)
{
  self->files = g_ptr_array_new_with_free_func((GDestroyNotify)g_key_file_unref);
}
