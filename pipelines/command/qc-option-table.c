/* Where each option is declared: on an element, on a library object, or here. */
#include "base/qc-properties.h"
#include "image/qc-preprocess-options.h"
#include "model/qc-quantizer.h"
#include "qc-job.h"

#define MAX_TOP 100000
#define MAX_RUNS 10000000

static const QcOption element_options[] = {
    {QC_OPTIONS_FORMAT, "format", "NAME", .element = "qexport"},
    {QC_OPTIONS_FORMAT, "config-location", "PATH", .element = "qexport"},
    {QC_OPTIONS_CALIBRATION, "calibration", "FILE", .element = "qmodelsrc"},
    {QC_OPTIONS_CALIBRATION, "keep-samples", "N", .element = "qobserve"},
    {QC_OPTIONS_COMMON, "input-shape", "SHAPE", .element = "qexec"},
    {QC_OPTIONS_COMMON, "outputs", "NAMES", .element = "qexec"},
    {QC_OPTIONS_RESULTS, "threshold", "SCORE", .element = "qinfer"},
    {QC_OPTIONS_RESULTS, "iou-threshold", "IOU", .element = "qinfer"},
    {QC_OPTIONS_EVAL, "reference", "MODEL", .element = "qeval"},
    {QC_OPTIONS_EVAL, "label-offset", "N", .element = "qeval"},
    {QC_OPTIONS_QUANTIZER, "check", .element = "qquantize"},
    {QC_OPTIONS_DECODER, "decoder", "NAME", .element = "qeval"},
    {QC_OPTIONS_DECODER, "labels-file", "FILE", .element = "qeval"},
    {QC_OPTIONS_DATA, "num-buffers", "N", .element = "qpreprocess"},
    {QC_OPTIONS_DATA, "frames", "N", .element = "qpreprocess"},
    {QC_OPTIONS_DATA, "root", "FOLDER", .element = "qimagesrc"},
    {QC_OPTIONS_DATA, "split", "NAME", .element = "qimagesrc"},
    {QC_OPTIONS_DATA, "shard", "I/N", .element = "qimagesrc"},
    {QC_OPTIONS_DATA, "shuffle", .element = "qimagesrc"},
    {QC_OPTIONS_DATA, "seed", "N", .element = "qimagesrc"},
    {QC_OPTIONS_DATA, "on-error", "CHOICE", .element = "qimagedec"},
    {QC_OPTIONS_DATA, "autorotate", .element = "qimagedec"},
    {QC_OPTIONS_BACKEND, "backend", "NAME", .element = "qexec"},
    {QC_OPTIONS_BACKEND, "threads", "N", .element = "qexec"},
    {QC_OPTIONS_BATCH, "batch-size", "N", .element = "qexec"},
    {QC_OPTIONS_ANALYSIS, "effect-samples", "N", .element = "qanalyze"},
    {QC_OPTIONS_ANALYSIS, "dump-dir", "FOLDER", .element = "qanalyze"},
};

/* The command's own options that are a text, or a flag if they have no argument. */
static const struct {
  QcOption option;
  const char *help; /* NULL hides it */
} own_options[] = {
    {{QC_OPTIONS_OUTPUT, "output", "PATH", .letter = 'o'}, "Where to write"},
    {{QC_OPTIONS_FORMAT, "options", .argument = "KEY=VALUE"},
     "The format's own options; repeat it, or use commas"},
    {{QC_OPTIONS_RESULTS, "draw", .argument = "PATH"},
     "Write the picture with its results drawn, as a .jpg or .png file; or several, into a folder"},
    {{QC_OPTIONS_EVAL, .name = "per-class"}, "Print each class's measures too"},
    {{QC_OPTIONS_BENCH, .name = "profile"}, "Time each step too"},
    {{QC_OPTIONS_PIPELINE, .name = "print-pipeline"}, "Print the gst-launch-1.0 line, and stop"},
    {{QC_OPTIONS_PIPELINE, "quiet", .letter = 'q'}, "Show no progress"},
    {{QC_OPTIONS_COMMON, .name = "json"}, "Print the result as one JSON object"},
    {{QC_OPTIONS_COMMON, "help", .letter = 'h'}, "Print this help"},
    {{QC_OPTIONS_DUMPS, "scale-file", "FILE", .letter = 's'}, "The JSON of the ops' scales"},
    {{QC_OPTIONS_DUMPS, "normal-output", "FOLDER", .letter = 'n'}, "The float model's tensors"},
    {{QC_OPTIONS_DUMPS, "quant-output", "FOLDER", .letter = 'q'}, "The quantized model's tensors"},
    {{QC_OPTIONS_OPT, "model_dir", .argument = "FOLDER"}, "The model's folder"},
    {{QC_OPTIONS_OPT, "model_file", .argument = "FILE"}, "Or its graph"},
    {{QC_OPTIONS_OPT, "param_file", .argument = "FILE"}, "And the file of all its parameters"},
    {{QC_OPTIONS_OPT, "optimize_out", .argument = "NAME"}, "What to write, without .nb"},
    {{QC_OPTIONS_OPT, "optimize_out_type", .argument = "TYPE"},
     "naive_buffer (default), or protobuf for a folder"},
    {{QC_OPTIONS_OPT, "valid_targets", .argument = "LIST"}, "arm (default) or x86"},
    {{QC_OPTIONS_OPT, "quant_type", .argument = "TYPE"}, "QUANT_INT16 (default) or QUANT_INT8"},
    {{QC_OPTIONS_OPT, .name = "quant_model"}, "Store the weights as quant_type says"},
    {{QC_OPTIONS_OPT, .name = "prefer_int8_kernel"},
     "Changes nothing: a quantized model always gets int8 kernels"},
    {{QC_OPTIONS_OPT, .name = "enable_fp16"}, NULL},
    {{QC_OPTIONS_OPT, .name = "sparse_model"}, NULL},
    {{QC_OPTIONS_OPT, .name = "record_tailoring_info"}, NULL},
    {{QC_OPTIONS_OPT, .name = "help"}, "Print this help"},
};

static void
add_spec(GArray *table, QcOptionGroups group, GParamSpec *spec)
{
  g_autofree char *choices = qc_param_spec_list_choices(spec);
  QcOption option = {group, spec->name, "VALUE", .spec = g_param_spec_ref_sink(spec)};

  if (G_IS_PARAM_SPEC_BOOLEAN(spec))
    option.argument = NULL;
  else if (G_IS_PARAM_SPEC_INT(spec) || G_IS_PARAM_SPEC_UINT(spec))
    option.argument = "N";
  else if (choices)
    option.argument = "CHOICE";
  g_array_append_val(table, option);
}

static gboolean
is_listed(const GArray *table, const char *name)
{
  for (guint i = 0; i < table->len; i++)
    if (g_str_equal(g_array_index(table, QcOption, i).name, name))
      return TRUE;
  return FALSE;
}

/* One flag, such as --threads, sets the property of that name on every element. */
static void
add_properties(GArray *table, QcOptionGroups group, GType type)
{
  g_autoptr(GPtrArray) specs = qc_type_copy_properties(type, 0);

  for (guint i = 0; i < specs->len; i++)
    if (!is_listed(table, g_param_spec_get_name(specs->pdata[i])))
      add_spec(table, group, specs->pdata[i]);
}

static void
add_own_options(GArray *table)
{
  add_spec(table, QC_OPTIONS_RESULTS,
           g_param_spec_int("top", NULL, "How many classes to print", 1, MAX_TOP, 5, 0));
  add_spec(table, QC_OPTIONS_BENCH,
           g_param_spec_int("runs", NULL, "How many runs to time", 1, MAX_RUNS, 100, 0));
  for (guint i = 0; i < G_N_ELEMENTS(own_options); i++) {
    QcOption option = own_options[i].option;
    const char *help = own_options[i].help;

    option.spec = g_param_spec_ref_sink(
        option.argument ? g_param_spec_string(option.name, NULL, help, NULL, 0)
                        : g_param_spec_boolean(option.name, NULL, help, FALSE, 0));
    g_array_append_val(table, option);
  }
}

static void
clear_option(gpointer option)
{
  g_clear_pointer(&((QcOption *)option)->spec, g_param_spec_unref);
}

static int
compare_groups(gconstpointer a, gconstpointer b)
{
  return (int)((const QcOption *)a)->group - (int)((const QcOption *)b)->group;
}

GArray *
qc_option_table_new(QcOptionGroups groups)
{
  GArray *table = g_array_new(FALSE, FALSE, sizeof(QcOption));

  g_array_set_clear_func(table, clear_option);
  g_array_append_vals(table, element_options, G_N_ELEMENTS(element_options));
  add_own_options(table);
  add_properties(table, QC_OPTIONS_QUANTIZER, QC_TYPE_QUANTIZER);
  add_properties(table, QC_OPTIONS_PREPROCESS, QC_TYPE_PREPROCESS_OPTIONS);
  for (guint i = table->len; i-- > 0;)
    if (!(g_array_index(table, QcOption, i).group & groups))
      g_array_remove_index(table, i);
  g_array_sort(table, compare_groups);
  return table;
}

GParamSpec *
qc_option_get_spec(const QcOption *self)
{
  if (self->spec)
    return self->spec;
  qc_start_gstreamer(FALSE);
  g_autoptr(GstElement) element =
      gst_object_ref_sink(gst_element_factory_make(self->element, NULL));
  return g_object_class_find_property(G_OBJECT_GET_CLASS(element), self->name);
}
