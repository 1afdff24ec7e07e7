#include "qc-options.h"

#include <getopt.h>
#include <stdio.h>

#include "qcore-gst.h"

/* getopt_long() returns this plus twice the option's index, plus one for its --no- form. */
#define FIRST_CODE 256

typedef struct {
  QcOptionGroups group;
  gboolean on_by_default;
  const char *name;
  const char *argument; /* NULL for a flag */
  const char *help;
} Option;

static const Option own_options[] = {
    {QC_OPTIONS_OUTPUT, FALSE, "output", "PATH", "Where to write; also -o"},
    {QC_OPTIONS_FORMAT, FALSE, "format", "NAME", "The output's format; by default, by its ending"},
    {QC_OPTIONS_FORMAT, FALSE, "config-location", "PATH",
     "Where a format of two files writes its scales"},
    {QC_OPTIONS_FORMAT, FALSE, "options", "KEY=VALUE",
     "The format's own options; repeat it, or use commas"},
    {QC_OPTIONS_CALIBRATION, FALSE, "calibration", "FILE",
     "Saved statistics, or a glob of them, in place of DATA; repeat it to merge"},
    {QC_OPTIONS_CALIBRATION, FALSE, "keep-samples", "N",
     "How many samples to keep for --effort high and --max-flips"},
    {QC_OPTIONS_CLASSES, FALSE, "top", "N", "How many classes to print (5)"},
    {QC_OPTIONS_CLASSES, FALSE, "labels-file", "FILE", "The names of the classes, one on a line"},
    {QC_OPTIONS_EVAL, FALSE, "reference", "MODEL", "The float model to compare with"},
    {QC_OPTIONS_EVAL, FALSE, "label-offset", "N",
     "Added to each label; 1 for a model whose class 0 is the background"},
    {QC_OPTIONS_ANALYSIS, FALSE, "effect-samples", "N",
     "How many samples each layer's own effect is measured on (16)"},
    {QC_OPTIONS_ANALYSIS, FALSE, "dump-dir", "FOLDER",
     "Write the first sample's tensors and scales, for analyze-dumps"},
    {QC_OPTIONS_DUMPS, FALSE, "scale-file", "FILE", "The JSON of the ops' scales; also -s"},
    {QC_OPTIONS_DUMPS, FALSE, "normal-output", "FOLDER", "The float model's tensors; also -n"},
    {QC_OPTIONS_DUMPS, FALSE, "quant-output", "FOLDER", "The quantized model's tensors; also -q"},
    {QC_OPTIONS_BENCH, FALSE, "runs", "N", "How many runs to time (100)"},
    {QC_OPTIONS_BENCH, FALSE, "profile", NULL, "Time each step too"},
    {QC_OPTIONS_DATA, FALSE, "num-buffers", "N", "Read only the first N samples"},
    {QC_OPTIONS_DATA, FALSE, "frames", "N",
     "How many frames to take across a video; 0 for all (300)"},
    {QC_OPTIONS_DATA, FALSE, "root", "FOLDER",
     "Where a list's paths start; by default, its folder"},
    {QC_OPTIONS_DATA, FALSE, "shard", "I/N", "Read one part of the images, such as 1/8 to 8/8"},
    {QC_OPTIONS_DATA, FALSE, "shuffle", NULL, "Read the images in a random order"},
    {QC_OPTIONS_DATA, FALSE, "seed", "N", "Fixes that order (0)"},
    {QC_OPTIONS_DATA, FALSE, "on-error", "ACTION", "skip or fail, for an unreadable image (skip)"},
    {QC_OPTIONS_DATA, TRUE, "autorotate", NULL, "Apply the EXIF orientation"},
    {QC_OPTIONS_BACKEND, FALSE, "backend", "NAME",
     "What runs the model: auto, cpu, vulkan or cuda (auto)"},
    {QC_OPTIONS_BACKEND, FALSE, "threads", "N", "Threads to use (one per core)"},
    {QC_OPTIONS_BATCH, FALSE, "batch-size", "N", "Samples to run at once, for a GPU (1)"},
    {QC_OPTIONS_PIPELINE, FALSE, "print-pipeline", NULL, "Print the gst-launch-1.0 line, and stop"},
    {QC_OPTIONS_PIPELINE, FALSE, "quiet", NULL, "Show no progress; also -q"},
    {QC_OPTIONS_COMMON, FALSE, "input-shape", "SHAPE", "Fixes a dynamic input, as in 1x3x48x192"},
    {QC_OPTIONS_COMMON, FALSE, "json", NULL, "Print the result as one JSON object"},
    {QC_OPTIONS_COMMON, FALSE, "help", NULL, "Print this help; also -h"},
};

/* Takes `params`. */
static void
add_properties(QcOptions *self, QcOptionGroups group, GPtrArray *params)
{
  for (guint i = 0; i < params->len; i++) {
    GParamSpec *pspec = params->pdata[i];
    gboolean flag = G_IS_PARAM_SPEC_BOOLEAN(pspec);
    Option option = {group, flag && G_PARAM_SPEC_BOOLEAN(pspec)->default_value,
                     g_intern_string(pspec->name), flag ? NULL : "VALUE",
                     g_intern_string(g_param_spec_get_blurb(pspec))};
    g_array_append_val(self->known, option);
  }
  g_ptr_array_unref(params);
}

static int
compare_groups(gconstpointer a, gconstpointer b)
{
  return (int)((const Option *)a)->group - (int)((const Option *)b)->group;
}

QcOptions *
qc_options_new(QcOptionGroups groups)
{
  QcOptions *self = g_new0(QcOptions, 1);

  self->groups = groups | QC_OPTIONS_COMMON;
  self->known = g_array_new(FALSE, FALSE, sizeof(Option));
  self->values = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
  self->data = g_ptr_array_new_null_terminated(1, NULL, TRUE);
  for (guint i = 0; i < G_N_ELEMENTS(own_options); i++)
    if (own_options[i].group & self->groups)
      g_array_append_val(self->known, own_options[i]);
  if (groups & QC_OPTIONS_QUANTIZER)
    add_properties(self, QC_OPTIONS_QUANTIZER, qc_gst_params_new_quantizer());
  if (groups & QC_OPTIONS_PREPROCESS)
    add_properties(self, QC_OPTIONS_PREPROCESS, qc_gst_params_new_preprocess());
  g_array_sort(self->known, compare_groups);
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

static const Option *
option_at(const QcOptions *self, guint index)
{
  return &g_array_index(self->known, Option, index);
}

static struct option *
list_long_options(const QcOptions *self)
{
  struct option *list = g_new0(struct option, 2 * self->known->len + 1), *next = list;

  for (guint i = 0; i < self->known->len; i++) {
    const Option *option = option_at(self, i);
    g_autofree char *negation = g_strconcat("no-", option->name, NULL);
    int code = FIRST_CODE + 2 * i;

    *next++ = (struct option){option->name,
                              option->argument ? required_argument : optional_argument, NULL, code};
    if (!option->argument)
      *next++ = (struct option){g_intern_string(negation), no_argument, NULL, code + 1};
  }
  return list;
}

static void
store(QcOptions *self, const char *name, const char *text)
{
  static const char *const lists[] = {"calibration", "keep-float", "force-int8", "options", NULL};
  const char *before = g_strv_contains(lists, name) ? qc_options_get(self, name) : NULL;
  g_autofree char *entry = g_str_equal(name, "calibration")
                               ? qc_gst_paths_join((const char *[]){text, NULL})
                               : g_strdup(text);

  g_hash_table_insert(self->values, (gpointer)name,
                      before ? g_strconcat(before, ",", entry, NULL) : g_steal_pointer(&entry));
}

static gboolean
store_flag(QcOptions *self, const char *name, const char *text, GError **error)
{
  static const char *const yes[] = {"true", "yes", "on", "1", NULL};
  static const char *const no[] = {"false", "no", "off", "0", NULL};
  g_autofree char *word = g_ascii_strdown(text ? text : "true", -1);

  if (!g_strv_contains(yes, word) && !g_strv_contains(no, word))
    return qc_misuse(error, "--%s is '%s'; it can be true or false", name, text);
  store(self, name, g_strv_contains(yes, word) ? "true" : "false");
  return TRUE;
}

static gboolean
store_long(QcOptions *self, int code, char **argv, GError **error)
{
  const Option *option = option_at(self, (code - FIRST_CODE) / 2);
  const char *text = code % 2 ? "false" : optarg, *next = argv[optind];

  if (option->argument) {
    store(self, option->name, text);
    return TRUE;
  }
  if (!text && (g_strcmp0(next, "true") == 0 || g_strcmp0(next, "false") == 0))
    text = argv[optind++];
  return store_flag(self, option->name, text, error);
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
  gboolean reads_dumps = (self->groups & QC_OPTIONS_DUMPS) != 0;
  const char *short_options = reads_dumps                        ? "-:hs:n:q:"
                              : self->groups & QC_OPTIONS_OUTPUT ? "-:hqo:"
                                                                 : "-:hq";

  for (int code, at = 1; (code = getopt_long(argc, argv, short_options, long_options, NULL)) != -1;
       at = optind) {
    if (code == 1)
      add_argument(self, optarg);
    else if (code == 'o')
      store(self, "output", optarg);
    else if (reads_dumps && (code == 's' || code == 'n' || code == 'q'))
      store(self,
            code == 's'   ? "scale-file"
            : code == 'n' ? "normal-output"
                          : "quant-output",
            optarg);
    else if (code == 'h' || code == 'q')
      store(self, code == 'h' ? "help" : "quiet", "true");
    else if (code == ':')
      return qc_misuse(error, "%s needs a value", argv[at]);
    else if (code < FIRST_CODE)
      return qc_misuse(error, "%s has no option %s; see 'qcore %s --help'", argv[0], argv[at],
                       argv[0]);
    else if (!store_long(self, code, argv, error))
      return FALSE;
  }
  while (optind < argc)
    add_argument(self, argv[optind++]);
  return TRUE;
}

static void
print_wrapped(const char *text, int indent)
{
  enum {
    WIDTH = 100
  };
  g_auto(GStrv) words = g_strsplit(text ? text : "", " ", -1);
  int column = indent;

  for (char **word = words; *word; word++) {
    if (column > indent && column + (int)strlen(*word) >= WIDTH)
      column = printf("\n%*s", indent, "") - 1;
    column += printf(" %s", *word);
  }
  putchar('\n');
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
  enum {
    INDENT = 26
  };
  const char *heading = NULL;

  for (guint i = 0; i < self->known->len; i++) {
    const Option *option = option_at(self, i);
    g_autofree char *usage = g_strconcat("  --", option->on_by_default ? "[no-]" : "", option->name,
                                         " ", option->argument, NULL);

    if (g_strcmp0(heading, heading_of(option->group)) != 0)
      printf("\n%s:\n", heading = heading_of(option->group));
    printf("%-*s", INDENT, usage);
    print_wrapped(option->help, INDENT);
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
qc_options_get_number(const QcOptions *self, const char *name, int min, int max, int *number,
                      GError **error)
{
  const char *text = qc_options_get(self, name);
  gint64 parsed;

  if (!text)
    return TRUE;
  if (!g_ascii_string_to_signed(text, 10, min, max, &parsed, NULL))
    return qc_misuse(error, "--%s is '%s'; it must be a whole number from %d to %d", name, text,
                     min, max);
  *number = parsed;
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
