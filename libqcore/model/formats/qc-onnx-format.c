#include "base/qc-file.h"
#include "base/qc-properties.h"
#include "model/formats/qc-formats.h"
#include "model/qc-model-graph.h"
#include "model/qc-model-private.h"
#include "onnx/qc-onnx.h"

#define EXTENSION ".onnx"
#define MODELINFO_EXTENSION ".modelinfo"

struct _QcOnnxImporter {
  QcImporter parent;
};

struct _QcOnnxExporter {
  QcExporter parent;
  gboolean modelinfo;
};

struct _QcOnnxFloatExporter {
  QcExporter parent;
};

G_DEFINE_FINAL_TYPE(QcOnnxImporter, qc_onnx_importer, QC_TYPE_IMPORTER)
G_DEFINE_FINAL_TYPE(QcOnnxExporter, qc_onnx_exporter, QC_TYPE_EXPORTER)
G_DEFINE_FINAL_TYPE(QcOnnxFloatExporter, qc_onnx_float_exporter, QC_TYPE_EXPORTER)

static gboolean
accepts(QcImporter *self, const char *path)
{
  return g_str_has_suffix(path, EXTENSION);
}

static QcModel *
read_model(QcImporter *self, const char *path, GError **error)
{
  g_autoptr(QcGraph) graph = qc_onnx_read(path, error);

  return graph ? qc_model_new(path, graph, error) : NULL;
}

static void
qc_onnx_importer_class_init(QcOnnxImporterClass *klass)
{
  QC_IMPORTER_CLASS(klass)->accepts = accepts;
  QC_IMPORTER_CLASS(klass)->read = read_model;
}

static void
qc_onnx_importer_init(QcOnnxImporter *self)
{
}

static gboolean
check(QcExporter *self, QcModel *model, const char *location, const char *config_location,
      GError **error)
{
  g_autofree char *companion = g_strconcat(location, MODELINFO_EXTENSION, NULL);

  return qc_exporter_check_one_file(self, model, location, config_location, error) &&
         (!QC_ONNX_EXPORTER(self)->modelinfo ||
          (qc_modelinfo_check(model, error) && qc_file_check_writable(companion, error)));
}

static gboolean
write_with_modelinfo(QcExporter *self, QcModel *model, const char *location, GError **error)
{
  g_autofree char *path = g_strconcat(location, MODELINFO_EXTENSION, NULL);
  g_autofree char *text = qc_modelinfo_render(model, error);
  g_autoptr(QcOutput) companion = text ? qc_output_open(path, error) : NULL;

  if (!companion || !qc_output_append(companion, text, strlen(text), error) ||
      !qc_model_write_onnx(model, model->graph, location, error))
    return FALSE;

  g_autofree char *bgr = qc_preprocess_get(model->preprocess, "bgr");
  if (g_strcmp0(bgr, "true") == 0)
    qc_exporter_warn(self, "the model takes blue first, which a .modelinfo file cannot say");
  return qc_output_commit(companion, error);
}

static gboolean
write_model(QcExporter *self, QcModel *model, const char *location, const char *config_location,
            GError **error)
{
  return QC_ONNX_EXPORTER(self)->modelinfo
             ? write_with_modelinfo(self, model, location, error)
             : qc_model_write_onnx(model, model->graph, location, error);
}

static const char *
get_extension(QcExporter *self)
{
  return EXTENSION;
}

static void
qc_onnx_exporter_class_init(QcOnnxExporterClass *klass)
{
  qc_class_use_fields(G_OBJECT_CLASS(klass));
  qc_install_field(G_OBJECT_CLASS(klass),
                   g_param_spec_boolean("modelinfo", NULL,
                                        "Also writes FILE.modelinfo, for GStreamer's onnxinference",
                                        FALSE, QC_FIELD_FLAGS),
                   offsetof(QcOnnxExporter, modelinfo));
  QC_EXPORTER_CLASS(klass)->check = check;
  QC_EXPORTER_CLASS(klass)->write = write_model;
  QC_EXPORTER_CLASS(klass)->get_extension = get_extension;
}

static void
qc_onnx_exporter_init(QcOnnxExporter *self)
{
}

/* A file's Q/DQ nodes cannot just be taken out: they also stand for the clamps that they absorbed.
 */
gboolean
qc_model_write_float_onnx(QcModel *model, const char *location, GError **error)
{
  if (!model->scheme && !qc_model_check_float(model, error))
    return FALSE;
  return qc_model_write_onnx(model, qc_model_get_float_graph(model), location, error);
}

static gboolean
write_float_model(QcExporter *self, QcModel *model, const char *location,
                  const char *config_location, GError **error)
{
  return qc_model_write_float_onnx(model, location, error);
}

static void
qc_onnx_float_exporter_class_init(QcOnnxFloatExporterClass *klass)
{
  QC_EXPORTER_CLASS(klass)->check = qc_exporter_check_one_file;
  QC_EXPORTER_CLASS(klass)->write = write_float_model;
}

static void
qc_onnx_float_exporter_init(QcOnnxFloatExporter *self)
{
}
