/* Reads the command line, and prints the help. GOptionContext would refuse spellings that are in
 * use: -oFILE, abbreviations, and the single dash of Paddle-Lite's flags. */
#include "qc-options.h"

#include <getopt.h>
#include <stdio.h>

#include "base/qc-properties.h"
#include "qcore-gst.h"

/* getopt_long() returns this plus twice the option's index, plus one for its --no- form. */
#define FIRST_CODE 256
#define HELP_INDENT 26
#define HELP_WIDTH 100
#define KEY_PATTERN "[A-Za-z][A-Za-z0-9_-]*="

QcOptions *
qc_options_new(QcOptionGroups groups)
{
  QcOptions *self = g_new0(QcOptions, 1);

  self->groups = groups == QC_OPTIONS_OPT ? groups : groups | QC_OPTIONS_COMMON;
  self->known = qc_option_table_new(self->groups);
  self->values = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
  self->data = g_ptr_array_new_null_terminated(1, NULL, TRUE);
  return self;
}

void
qc_options_free(QcOptions *self)
{
  g_array_unref(self->known);
  g_hash_table_unref(self->values);
  g_ptr_array_unref(self->data);
  g_free(self);
}

static const QcOption *
option_at(const QcOptions *self, guint index)
{
  return &g_array_index(self->known, QcOption, index);
}

static struct option *
list_long_options(const QcOptions *self)
{
  struct option *list = g_new0(struct option, 2 * self->known->len + 1), *next = list;

  for (guint i = 0; i < self->known->len; i++) {
    const QcOption *option = option_at(self, i);
    g_autofree char *negation = g_strconcat("no-", option->name, NULL);
    int code = FIRST_CODE + 2 * i;

    *next++ = (struct option){option->name,
                              option->argument ? required_argument : optional_argument, NULL, code};
    if (!option->argument)
      *next++ = (struct option){g_intern_string(negation), no_argument, NULL, code + 1};
  }
  return list;
}

/* A comma belongs to a value, such as a path, unless a key follows it. */
static gboolean
parse_pairs(const char *name, const char *text, GValue *value, GError **error)
{
  if (!g_utf8_validate(text, -1, NULL) || !g_regex_match_simple("^" KEY_PATTERN, text, 0, 0))
    return qc_misuse(error, "--%s is '%s'; it must be KEY=VALUE, in UTF-8", name, text);

  g_auto(GStrv) pairs = g_regex_split_simple(",(?=" KEY_PATTERN ")", text, 0, 0);
  GstStructure *fields = gst_structure_new_empty(name);
  for (char **pair = pairs; *pair; pair++) {
    g_auto(GStrv) parts = g_strsplit(*pair, "=", 2);
    gst_structure_set(fields, parts[0], G_TYPE_STRING, parts[1], NULL);
  }
  g_value_take_boxed(g_value_init(value, GST_TYPE_STRUCTURE), fields);
  return TRUE;
}

char *
qc_option_parse(GParamSpec *spec, const char *name, const char *text, GValue *value, GError **error)
{
  g_autofree char *flag = g_strconcat("--", name, NULL);

  if (spec->value_type == GST_TYPE_STRUCTURE)
    return parse_pairs(name, text, value, error) ? gst_structure_to_string(g_value_get_boxed(value))
                                                 : NULL;
  if (spec->value_type == GST_TYPE_CAPS) {
    g_value_take_boxed(g_value_init(value, GST_TYPE_CAPS), gst_caps_from_string(text));
    return g_strdup(text);
  }
  if (!qc_param_spec_parse(spec, flag, text, value, error))
    return NULL;
  if (G_VALUE_HOLDS_STRING(value))
    return g_value_dup_string(value);
  if (G_VALUE_HOLDS_ENUM(value))
    return g_ascii_strdown(text, -1);
  if (G_VALUE_HOLDS_BOOLEAN(value))
    return g_strdup(g_value_get_boolean(value) ? "true" : "false");
  return G_VALUE_HOLDS_DOUBLE(value) ? g_strdup(text) : g_strdup_value_contents(value);
}

/* An element's option is checked when it is set on the element. */
static gboolean
store(QcOptions *self, const QcOption *option, const char *text, GError **error)
{
  static const char *const lists[] = {"calibration", "keep-float", "force-int8", "options", NULL};
  const char *name = option->name;
  const char *before = g_strv_contains(lists, name) ? qc_options_get(self, name) : NULL;
  g_auto(GValue) value = G_VALUE_INIT;
  g_autofree char *entry = NULL;

  if (option->spec)
    entry = qc_option_parse(option->spec, name, text, &value, error);
  else if (g_str_equal(name, "calibration"))
    entry = qc_gst_paths_join((const char *[]){text, NULL});
  else
    entry = g_strdup(text);
  if (!entry)
    return FALSE;
  g_hash_table_insert(self->values, (gpointer)name,
                      before ? g_strconcat(before, ",", entry, NULL) : g_steal_pointer(&entry));
  return TRUE;
}

/* A flag may have its value in the next word. Only `opt` has no argument that this could be. */
static const char *
take_value(const QcOptions *self, const QcOption *option, char **argv)
{
  const char *next = argv[optind];

  if (optarg || option->argument)
    return optarg;
  if (g_strcmp0(next, "true") == 0 || g_strcmp0(next, "false") == 0 ||
      (self->groups == QC_OPTIONS_OPT && next && *next != '-'))
    return argv[optind++];
  return "true";
}

static gboolean
store_code(QcOptions *self, int code, char **argv, GError **error)
{
  if (code >= FIRST_CODE) {
    const QcOption *option = option_at(self, (code - FIRST_CODE) / 2);
    return store(self, option, code % 2 ? "false" : take_value(self, option, argv), error);
  }

  const QcOption *option = option_at(self, 0);
  while (option->letter != code)
    option++;
  return store(self, option, option->argument ? optarg : "true", error);
}

static void
add_argument(QcOptions *self, char *argument)
{
  if (self->model)
    g_ptr_array_add(self->data, argument);
  else
    self->model = argument;
}

gboolean
qc_options_parse(QcOptions *self, int argc, char **argv, GError **error)
{
  g_autofree struct option *long_options = list_long_options(self);
  g_autoptr(GString) letters = g_string_new("-:");
  gboolean is_opt = self->groups == QC_OPTIONS_OPT;

  for (guint i = 0; i < self->known->len; i++) {
    const QcOption *option = option_at(self, i);
    if (option->letter)
      g_string_append_printf(letters, "%c%s", option->letter, option->argument ? ":" : "");
  }
  while (TRUE) {
    const char *word = argv[optind];
    int code = is_opt ? getopt_long_only(argc, argv, letters->str, long_options, NULL)
                      : getopt_long(argc, argv, letters->str, long_options, NULL);

    if (code == -1)
      break;
    if (code == ':')
      return qc_misuse(error, "%s needs a value", word);
    if (code == '?')
      return qc_misuse(error, "%s has no %s %s; see 'qcore %s --help'", argv[0],
                       is_opt ? "flag" : "option", word, argv[0]);
    if (code == 1)
      add_argument(self, optarg);
    else if (!store_code(self, code, argv, error))
      return FALSE;
  }
  while (optind < argc)
    add_argument(self, argv[optind++]);
  return TRUE;
}

static void
print_wrapped(const char *text)
{
  g_auto(GStrv) words = g_strsplit(text, " ", -1);
  int column = HELP_INDENT;

  for (char **word = words; *word; word++) {
    if (column > HELP_INDENT && column + (int)strlen(*word) >= HELP_WIDTH)
      column = printf("\n%*s", HELP_INDENT, "") - 1;
    column += printf(" %s", *word);
  }
  putchar('\n');
}

/* NULL where the default is nothing, 0 or -1, whose meaning the blurb gives. */
static char *
describe_default(GParamSpec *spec)
{
  const GValue *value = g_param_spec_get_default_value(spec);

  if (g_str_equal(spec->name, "frames"))
    return g_strdup(QC_DEFAULT_VIDEO_FRAMES);
  if (G_VALUE_HOLDS_STRING(value))
    return g_value_dup_string(value);
  if (G_VALUE_HOLDS_ENUM(value))
    return g_strdup(
        g_enum_get_value(G_PARAM_SPEC_ENUM(spec)->enum_class, g_value_get_enum(value))->value_nick);

  GValue number = G_VALUE_INIT;
  g_value_transform(value, g_value_init(&number, G_TYPE_DOUBLE));
  return g_value_get_double(&number) > 0 ? g_strdup_printf("%g", g_value_get_double(&number))
                                         : NULL;
}

static void
print_option(const QcOption *option, GParamSpec *spec)
{
  gboolean on = G_IS_PARAM_SPEC_BOOLEAN(spec) && G_PARAM_SPEC_BOOLEAN(spec)->default_value;
  g_autofree char *usage =
      g_strconcat("  --", on ? "[no-]" : "", option->name, " ", option->argument, NULL);
  g_autofree char *choices = qc_param_spec_list_choices(spec), *fallback = describe_default(spec);
  g_autoptr(GString) help = g_string_new(g_param_spec_get_blurb(spec));

  if (G_IS_PARAM_SPEC_ENUM(spec))
    g_string_append_printf(help, ": %s", choices);
  if (fallback)
    g_string_append_printf(help, " (default %s)", fallback);
  if (option->letter)
    g_string_append_printf(help, "; also -%c", option->letter);
  printf("%-*s", HELP_INDENT, usage);
  print_wrapped(help->str);
}

static const char *
heading_of(QcOptionGroups group)
{
  switch (group) {
  case QC_OPTIONS_QUANTIZER:
    return "Quantization";
  case QC_OPTIONS_PREPROCESS:
    return "Preprocessing (by default, what the model stores)";
  case QC_OPTIONS_ANALYSIS:
  case QC_OPTIONS_DUMPS:
    return "Analysis";
  case QC_OPTIONS_DECODER:
    return "Outputs (by default, what the model stores)";
  case QC_OPTIONS_DATA:
    return "Data";
  case QC_OPTIONS_BACKEND:
  case QC_OPTIONS_BATCH:
    return "Execution";
  default:
    return "Options";
  }
}

void
qc_options_print_help(const QcOptions *self)
{
  const char *heading = NULL;

  for (guint i = 0; i < self->known->len; i++) {
    const QcOption *option = option_at(self, i);
    GParamSpec *spec = qc_option_get_spec(option);

    if (g_strcmp0(heading, heading_of(option->group)) != 0) {
      heading = heading_of(option->group);
      printf("\n%s:\n", heading);
    }
    if (g_param_spec_get_blurb(spec))
      print_option(option, spec);
  }
}

const char *
qc_options_get(const QcOptions *self, const char *name)
{
  return g_hash_table_lookup(self->values, name);
}

gboolean
qc_options_get_flag(const QcOptions *self, const char *name)
{
  return g_strcmp0(qc_options_get(self, name), "true") == 0;
}

gboolean
qc_options_get_number(const QcOptions *self, const char *name, double *number, GError **error)
{
  const QcOption *option = option_at(self, 0);
  const char *text = qc_options_get(self, name);
  GValue given = G_VALUE_INIT, converted = G_VALUE_INIT;

  while (!g_str_equal(option->name, name))
    option++;
  GParamSpec *spec = qc_option_get_spec(option);
  g_autofree char *checked = text ? qc_option_parse(spec, name, text, &given, error) : NULL;
  if (text && !checked)
    return FALSE;
  g_value_transform(text ? &given : g_param_spec_get_default_value(spec),
                    g_value_init(&converted, G_TYPE_DOUBLE));
  *number = g_value_get_double(&converted);
  return TRUE;
}

GPtrArray *
qc_options_list_given(const QcOptions *self, QcOptionGroups groups)
{
  GPtrArray *names = g_ptr_array_new();

  for (guint i = 0; i < self->known->len; i++)
    if (option_at(self, i)->group & groups && qc_options_get(self, option_at(self, i)->name))
      g_ptr_array_add(names, (gpointer)option_at(self, i)->name);
  return names;
}
