/* Paddle-Lite's opt, with its flags. It has no data to stream, so it calls the library directly. */
#include "qc-commands.h"

#include "qc-console.h"
#include "qcore.h"

#define EXTENSION ".nb"

static const char other_route[] =
    "write a Paddle model with 'qcore quantize' or 'qcore convert' and --format paddle, and give "
    "that to Paddle-Lite's own opt";

/* As in Paddle-Lite, an empty value is the default. */
static const char *
get(const QcOptions *options, const char *name, const char *fallback)
{
  const char *text = qc_options_get(options, name);

  return text && *text ? text : fallback;
}

static gboolean
check_choice(const QcOptions *options, const char *name, const char *fallback, const char *other,
             GError **error)
{
  const char *text = get(options, name, fallback);

  if (!g_str_equal(text, fallback) && !g_str_equal(text, other))
    return qc_misuse(error, "--%s is '%s'; it can be %s or %s", name, text, fallback, other);
  return TRUE;
}

static gboolean
check_flags(const QcOptions *options, GError **error)
{
  static const char *const unsupported[] = {"enable_fp16", "sparse_model", "record_tailoring_info"};
  gboolean has_graph = get(options, "model_file", NULL) != NULL;
  gboolean has_parameters = get(options, "param_file", NULL) != NULL;

  for (guint i = 0; i < G_N_ELEMENTS(unsupported); i++)
    if (qc_options_get_flag(options, unsupported[i]))
      return qc_misuse(error, "--%s is not supported; %s", unsupported[i], other_route);
  if (has_graph != has_parameters)
    return qc_misuse(error, "--model_file and --param_file go together");
  if (!has_graph && !get(options, "model_dir", NULL))
    return qc_misuse(error, "--model_dir is missing, or --model_file with --param_file");
  if (!get(options, "optimize_out", NULL))
    return qc_misuse(error, "--optimize_out is missing");
  return check_choice(options, "optimize_out_type", "naive_buffer", "protobuf", error) &&
         check_choice(options, "quant_type", "QUANT_INT16", "QUANT_INT8", error);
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
load_model(const QcOptions *options, GError **error)
{
  if (!get(options, "model_file", NULL))
    return qc_model_load(get(options, "model_dir", NULL), error);

  g_autoptr(GObject) importer = qc_registry_create(QC_TYPE_IMPORTER, "paddle", error);
  if (!importer)
    return NULL;
  g_object_set(importer, "parameters", get(options, "param_file", NULL), NULL);
  return qc_importer_read(QC_IMPORTER(importer), get(options, "model_file", NULL), error);
}

static QcModel *
make_model(const QcOptions *options, GError **error)
{
  g_autoptr(QcModel) model = load_model(options, error);
  g_autoptr(QcQuantizer) quantizer = qc_quantizer_new();

  if (model && qc_options_get_flag(options, "prefer_int8_kernel") && !qc_model_is_quantized(model))
    qc_print_problem("warning", "the model is not quantized, so its kernels stay float; for int8 "
                                "ones, start with 'qcore quantize MODEL DATA --format paddle'");
  if (!model || !qc_options_get_flag(options, "quant_model"))
    return g_steal_pointer(&model);
  g_object_set(quantizer, "platform", "paddle", "weights-only",
               g_str_equal(get(options, "quant_type", ""), "QUANT_INT8") ? QC_WEIGHTS_ONLY_INT8
                                                                         : QC_WEIGHTS_ONLY_INT16,
               NULL);
  return qc_quantizer_run(quantizer, model, error);
}

gboolean
qc_command_opt(const QcOptions *options, QcModel *unused, GError **error)
{
  if (!check_flags(options, error))
    return FALSE;
  g_autoptr(QcExporter) exporter = qc_exporter_find("paddle-lite", NULL, error);
  if (!exporter || !set_target(exporter, get(options, "valid_targets", "arm"), error))
    return FALSE;

  gboolean protobuf = g_str_equal(get(options, "optimize_out_type", ""), "protobuf");
  const char *name = get(options, "optimize_out", NULL);
  g_autofree char *location =
      g_strconcat(name, protobuf || g_str_has_suffix(name, EXTENSION) ? "" : EXTENSION, NULL);
  g_autoptr(QcModel) model = make_model(options, error);
  g_object_set(exporter, "protobuf", protobuf, NULL);
  if (!model || !qc_exporter_write(exporter, model, location, NULL, error))
    return FALSE;
  qc_print("Wrote %s", location);
  return TRUE;
}
