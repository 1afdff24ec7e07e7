/* Paddle-Lite's opt, with its flags. It has no data to stream, so it calls the library directly. */
#include "qc-commands.h"

#include <getopt.h>
#include <stdio.h>

#include "qc-console.h"
#include "qcore.h"

#define EXTENSION ".nb"

typedef enum {
  MODEL_DIR,
  MODEL_FILE,
  PARAM_FILE,
  OPTIMIZE_OUT,
  OPTIMIZE_OUT_TYPE,
  VALID_TARGETS,
  QUANT_TYPE,
  /* The rest are true or false. */
  QUANT_MODEL,
  PREFER_INT8_KERNEL,
  ENABLE_FP16,
  SPARSE_MODEL,
  RECORD_TAILORING_INFO,
  HELP,
  N_FLAGS
} Flag;

/* Those without help are taken only when they are false. */
static const struct {
  const char *name, *fallback, *help;
} flags[N_FLAGS] = {
    {"model_dir", NULL, "The model's folder"},
    {"model_file", NULL, "Or its graph"},
    {"param_file", NULL, "And the file of all its parameters"},
    {"optimize_out", NULL, "What to write, without " EXTENSION},
    {"optimize_out_type", "naive_buffer", "naive_buffer (default), or protobuf for a folder"},
    {"valid_targets", "arm", "arm (default) or x86"},
    {"quant_type", "QUANT_INT16", "QUANT_INT16 (default) or QUANT_INT8"},
    {"quant_model", NULL, "true stores the weights as quant_type says"},
    {"prefer_int8_kernel", NULL, "Changes nothing: a quantized model always gets int8 kernels"},
    {"enable_fp16", NULL, NULL},
    {"sparse_model", NULL, NULL},
    {"record_tailoring_info", NULL, NULL},
    {"help", NULL, "Print this help"},
};

static const char other_route[] =
    "write a Paddle model with 'qcore quantize' or 'qcore convert' and --format paddle, and give "
    "that to Paddle-Lite's own opt";

/* A flag that is false is NULL. */
static gboolean
store_switch(const char **values, Flag flag, const char *text, GError **error)
{
  static const char *const yes[] = {"true", "t", "yes", "y", "1", NULL};
  static const char *const no[] = {"false", "f", "no", "n", "0", NULL};
  g_autofree char *word = g_ascii_strdown(text ? text : "true", -1);

  values[flag] = g_strv_contains(yes, word) ? "true" : NULL;
  if (!values[flag] && !g_strv_contains(no, word))
    return qc_misuse(error, "--%s is '%s'; it can be true or false", flags[flag].name, text);
  return !values[flag] || flags[flag].help ||
         qc_misuse(error, "--%s is not supported; %s", flags[flag].name, other_route);
}

static gboolean
parse_flags(int argc, char **argv, const char **values, GError **error)
{
  struct option options[N_FLAGS + 1] = {0};

  for (int i = 0; i < N_FLAGS; i++) {
    options[i] = (struct option){flags[i].name,
                                 i < QUANT_MODEL ? required_argument : optional_argument, NULL, 0};
    values[i] = flags[i].fallback;
  }
  for (int code, flag, at = 1; (code = getopt_long_only(argc, argv, "-:", options, &flag)) != -1;
       at = optind) {
    if (code == ':')
      return qc_misuse(error, "%s needs a value", argv[at]);
    if (code != 0)
      return qc_misuse(error, "opt has no flag %s; see 'qcore opt --help'", argv[at]);
    if (flag < QUANT_MODEL) {
      values[flag] = *optarg ? optarg : flags[flag].fallback;
      continue;
    }
    /* The opt that comes with the Python package takes a value after a space. */
    const char *text = !optarg && optind < argc && argv[optind][0] != '-' ? argv[optind++] : optarg;
    if (!store_switch(values, flag, text, error))
      return FALSE;
  }
  return TRUE;
}

static gboolean
check_choice(const char **values, Flag flag, const char *other, GError **error)
{
  return g_str_equal(values[flag], flags[flag].fallback) || g_str_equal(values[flag], other) ||
         qc_misuse(error, "--%s is '%s'; it can be %s or %s", flags[flag].name, values[flag],
                   flags[flag].fallback, other);
}

static gboolean
check_flags(const char **values, GError **error)
{
  if (!values[MODEL_FILE] != !values[PARAM_FILE])
    return qc_misuse(error, "--model_file and --param_file go together");
  if (!values[MODEL_DIR] && !values[MODEL_FILE])
    return qc_misuse(error, "--model_dir is missing, or --model_file with --param_file");
  if (!values[OPTIMIZE_OUT])
    return qc_misuse(error, "--optimize_out is missing");
  return check_choice(values, OPTIMIZE_OUT_TYPE, "protobuf", error) &&
         check_choice(values, QUANT_TYPE, "QUANT_INT8", error);
}

/* The first CPU of the list runs everything. */
static gboolean
set_target(QcExporter *exporter, const char *list, GError **error)
{
  g_auto(GStrv) targets = g_strsplit(list, ",", -1);
  const char *first = NULL;

  for (char **target = targets; *target; target++) {
    if (g_str_equal(g_strstrip(*target), "arm") || g_str_equal(*target, "x86"))
      first = first ? first : *target;
    else if (!g_str_equal(*target, "host"))
      return qc_misuse(
          error, "--valid_targets has '%s', and qcore writes only arm and x86; for others, %s",
          *target, other_route);
  }
  return first ? qc_exporter_set_option(exporter, "target", first, error)
               : qc_misuse(error, "--valid_targets needs arm or x86");
}

static QcModel *
load_model(const char **values, GError **error)
{
  if (!values[MODEL_FILE])
    return qc_model_load(values[MODEL_DIR], error);

  g_autoptr(GObject) importer = qc_registry_create(QC_TYPE_IMPORTER, "paddle", error);
  if (!importer)
    return NULL;
  g_object_set(importer, "parameters", values[PARAM_FILE], NULL);
  return qc_importer_read(QC_IMPORTER(importer), values[MODEL_FILE], error);
}

static QcModel *
make_model(const char **values, GError **error)
{
  g_autoptr(QcModel) model = load_model(values, error);
  g_autoptr(QcQuantizer) quantizer = qc_quantizer_new();

  if (model && values[PREFER_INT8_KERNEL] && !qc_model_is_quantized(model))
    qc_print_problem("warning", "the model is not quantized, so its kernels stay float; for int8 "
                                "ones, start with 'qcore quantize MODEL DATA --format paddle'");
  if (!model || !values[QUANT_MODEL])
    return g_steal_pointer(&model);
  g_object_set(quantizer, "platform", "paddle", "weights-only",
               g_str_equal(values[QUANT_TYPE], "QUANT_INT8") ? QC_WEIGHTS_ONLY_INT8
                                                             : QC_WEIGHTS_ONLY_INT16,
               NULL);
  return qc_quantizer_run(quantizer, model, error);
}

static void
print_help(void)
{
  puts("Usage: qcore opt --model_dir=FOLDER --optimize_out=NAME [FLAGS]\n\n"
       "Write a model for Paddle-Lite, with the flags of its opt.\n");
  for (int i = 0; i < N_FLAGS; i++)
    if (flags[i].help)
      printf("  --%-20s %s\n", flags[i].name, flags[i].help);
}

gboolean
qc_command_opt(int argc, char **argv, GError **error)
{
  const char *values[N_FLAGS];

  if (!parse_flags(argc, argv, values, error))
    return FALSE;
  if (values[HELP]) {
    print_help();
    return TRUE;
  }
  g_autoptr(QcExporter) exporter =
      check_flags(values, error) ? qc_exporter_find("paddle-lite", NULL, error) : NULL;
  if (!exporter || !set_target(exporter, values[VALID_TARGETS], error))
    return FALSE;

  gboolean protobuf = g_str_equal(values[OPTIMIZE_OUT_TYPE], "protobuf");
  const char *name = values[OPTIMIZE_OUT];
  g_autofree char *location =
      g_strconcat(name, protobuf || g_str_has_suffix(name, EXTENSION) ? "" : EXTENSION, NULL);
  g_autoptr(QcModel) model = make_model(values, error);
  g_object_set(exporter, "protobuf", protobuf, NULL);
  if (!model || !qc_exporter_write(exporter, model, location, NULL, error))
    return FALSE;
  qc_print("Wrote %s", location);
  return TRUE;
}
