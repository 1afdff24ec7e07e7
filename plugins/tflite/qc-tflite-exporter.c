/* The format tflite. */
#include "qc-tflite.h"

#include "base/qc-file.h"
#include "base/qc-properties.h"
#include "export/qc-tflite-ends.h"
#include "export/qc-tflite-export.h"
#include "model/qc-model-graph.h"
#include "model/qc-model-ports.h"
#include "qc-tflite-metadata.h"
#include "qgraph/qc-quantized-graph.h"

#define PLATFORM "litert"

struct _TflExporter {
  QcExporter parent;
  QcDType io;
};

GType tfl_io_get_type(void);
G_DEFINE_ENUM_TYPE(TflIo, tfl_io, G_DEFINE_ENUM_VALUE(QC_DTYPE_FLOAT32, "float"),
                   G_DEFINE_ENUM_VALUE(QC_DTYPE_INT8, "int8"),
                   G_DEFINE_ENUM_VALUE(QC_DTYPE_UINT8, "uint8"))
G_DEFINE_FINAL_TYPE(TflExporter, tfl_exporter, QC_TYPE_EXPORTER)

/* Fixing the shapes cuts a graph where sizes start to depend on the data. */
static gboolean
check_whole(const QcGraph *graph, const QcGraph *sized, GError **error)
{
  for (guint i = 0; i < graph->outputs->len; i++) {
    const QcValue *output = graph->outputs->pdata[i];
    if (!qc_graph_is_output(sized, qc_graph_find_value(sized, output->name)))
      return qc_fail(error, QC_ERROR_UNSUPPORTED,
                     "output '%s' cannot be written as " TFL_EXTENSION ", since it follows a node "
                     "whose size depends on the data, such as NonMaxSuppression; end the model "
                     "ahead of that with the option outputs",
                     output->name);
  }
  return TRUE;
}

/* Quantizing can change the letters of a tensor that is read in several ways. The ports keep those
 * that the user was shown. */
static void
restore_layout(QcValue *port, const QcTensorInfo *info)
{
  if (qc_tensor_info_get_layout(info))
    g_strlcpy(port->layout, qc_tensor_info_get_layout(info), sizeof port->layout);
}

static QcGraph *
lift(QcModel *model, const QcGraph *sized, GError **error)
{
  QcGraph *graph =
      check_whole(qc_model_get_graph(model), sized, error) ? qc_graph_lift(sized, error) : NULL;

  if (!graph)
    return NULL;
  for (guint i = 0; i < graph->inputs->len; i++)
    restore_layout(graph->inputs->pdata[i], qc_model_get_input(model, i));
  for (guint i = 0; i < graph->outputs->len; i++)
    restore_layout(graph->outputs->pdata[i], qc_model_get_output(model, i));
  tfl_graph_prepare_ends(graph);
  return graph;
}

static gboolean
has_quantized_activation(const QcGraph *graph)
{
  for (guint i = 0; i < graph->values->len; i++) {
    const QcValue *value = graph->values->pdata[i];
    if (value->quantization && !value->constant)
      return TRUE;
  }
  return FALSE;
}

G_GNUC_PRINTF(2, 3)
static void
warn(TflExporter *self, const char *format, ...)
{
  va_list arguments;

  va_start(arguments, format);
  g_autofree char *message = g_strdup_vprintf(format, arguments);
  va_end(arguments);
  qc_exporter_warn(QC_EXPORTER(self), message);
}

static void
warn_of_float_operators(TflExporter *self, const TflFile *file)
{
  const TflOperator *first = NULL;
  guint count = 0;

  for (guint i = 0; i < file->operators->len; i++) {
    const TflOperator *op = file->operators->pdata[i];
    if (op->code != TFL_DEQUANTIZE && tfl_operator_result(op)->dtype == QC_DTYPE_FLOAT32 &&
        count++ == 0)
      first = op;
  }
  if (first)
    warn(self,
         "the %s that gives '%s' stays in float (%u such in all), so an NPU leaves it to the CPU",
         tfl_schema_get(first->code)->name, tfl_operator_result(first)->name, count);
}

static gboolean
store_decoding(TflExporter *self, TflFile *file, const QcGraph *decoding, GError **error)
{
  g_autoptr(TflFile) rest = tfl_graph_export(decoding, QC_DTYPE_FLOAT32, NULL, error);
  GBytes *bytes = rest ? tfl_file_serialize(rest, error) : NULL;

  if (!bytes)
    return FALSE;
  tfl_file_set_metadata(file, TFL_KEY_DECODING, bytes);
  warn(self,
       "the file's outputs are those of the last layers, %u in all, since one scale cannot hold "
       "what is decoded from them. The metadata " TFL_KEY_DECODING " holds the rest as a float "
       "model, which qcore runs with the file",
       file->outputs->len);
  return TRUE;
}

static gboolean
is_for_litert(QcModel *model)
{
  return g_strcmp0(qc_model_get_metadata(model, QC_KEY_PLATFORM), PLATFORM) == 0;
}

static GBytes *
translate(TflExporter *self, QcModel *model, const QcGraph *sized, GError **error)
{
  gboolean integer_ends = self->io != QC_DTYPE_FLOAT32;
  g_autoptr(QcGraph) graph = lift(model, sized, error), decoding = NULL;
  g_autofree char *float_layer = NULL;

  if (graph && integer_ends && !has_quantized_activation(graph)) {
    g_set_error(error, QC_ERROR, QC_ERROR_INVALID_OPTION,
                "io=%s needs quantized activations; quantize the model on data",
                qc_dtype_name(self->io));
    return NULL;
  }
  if (!graph || (integer_ends &&
                 !tfl_graph_quantize_ends(graph, qc_model_get_statistics(model), &decoding, error)))
    return NULL;

  g_autoptr(TflFile) file = tfl_graph_export(graph, self->io, &float_layer, error);
  if (!file || (decoding && !store_decoding(self, file, decoding, error)))
    return NULL;
  if (float_layer)
    warn(self,
         "LiteRT has no int8 layer with a float result, so node '%s' and any others like it run in "
         "float%s",
         float_layer, is_for_litert(model) ? "" : "; quantize for platform " PLATFORM);
  else if (integer_ends)
    warn_of_float_operators(self, file);
  tfl_metadata_export(file, model, tfl_port_is_reordered(graph->inputs->pdata[0]));
  return tfl_file_serialize(file, error);
}

static gboolean
write_model(QcExporter *self, QcModel *model, const char *location, const char *config_location,
            GError **error)
{
  g_autoptr(QcGraph) sized = qc_model_fix_shapes(model, error);

  if (!sized)
    return FALSE;
  g_autoptr(GBytes) bytes = translate(TFL_EXPORTER(self), model, sized, error);
  if (!bytes) {
    g_prefix_error(error, "%s: ", qc_model_get_name(model));
    return FALSE;
  }
  return qc_file_write(location, g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes), error);
}

/* Finds the operators that LiteRT lacks before calibration starts. That may yet fix a free size. */
static gboolean
try_float_model(QcModel *model, GError **error)
{
  g_autoptr(QcGraph) sized = qc_model_is_quantized(model) ? NULL : qc_model_fix_shapes(model, NULL);

  if (!sized)
    return TRUE;
  g_autoptr(QcGraph) graph = lift(model, sized, error);
  g_autoptr(TflFile) file = graph ? tfl_graph_export(graph, QC_DTYPE_FLOAT32, NULL, error) : NULL;
  if (!file)
    g_prefix_error(error, "%s: ", qc_model_get_name(model));
  return file != NULL;
}

static gboolean
check(QcExporter *self, QcModel *model, const char *location, const char *config_location,
      GError **error)
{
  if (config_location)
    return qc_fail(error, QC_ERROR_INVALID_OPTION,
                   "%s: holds its scales itself; leave config-location out", location);
  if (qc_model_get_n_inputs(model) == 0)
    return qc_fail(error, QC_ERROR_UNSUPPORTED, "%s: has no input", qc_model_get_name(model));
  return try_float_model(model, error);
}

static const char *
get_extension(QcExporter *self)
{
  return TFL_EXTENSION;
}

static const char *
get_platform(QcExporter *self)
{
  return PLATFORM;
}

static void
tfl_exporter_class_init(TflExporterClass *klass)
{
  QC_EXPORTER_CLASS(klass)->check = check;
  QC_EXPORTER_CLASS(klass)->write = write_model;
  QC_EXPORTER_CLASS(klass)->get_extension = get_extension;
  QC_EXPORTER_CLASS(klass)->get_platform = get_platform;
  qc_class_use_fields(G_OBJECT_CLASS(klass));
  qc_install_field(G_OBJECT_CLASS(klass),
                   g_param_spec_enum("io", NULL, "The type of the inputs and outputs",
                                     tfl_io_get_type(), QC_DTYPE_FLOAT32, QC_FIELD_FLAGS),
                   offsetof(TflExporter, io));
}

static void
tfl_exporter_init(TflExporter *self)
{
  self->io = QC_DTYPE_FLOAT32;
}
