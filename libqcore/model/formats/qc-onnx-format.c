#include "model/formats/qc-formats.h"
#include "model/qc-model-graph.h"
#include "model/qc-model-private.h"
#include "onnx/qc-onnx.h"

#define EXTENSION ".onnx"

struct _QcOnnxImporter {
  QcImporter parent;
};

struct _QcOnnxExporter {
  QcExporter parent;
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
write_model(QcExporter *self, QcModel *model, const char *location, const char *config_location,
            GError **error)
{
  return qc_model_write_onnx(model, model->graph, location, error);
}

static const char *
get_extension(QcExporter *self)
{
  return EXTENSION;
}

static void
qc_onnx_exporter_class_init(QcOnnxExporterClass *klass)
{
  QC_EXPORTER_CLASS(klass)->check = qc_exporter_check_one_file;
  QC_EXPORTER_CLASS(klass)->write = write_model;
  QC_EXPORTER_CLASS(klass)->get_extension = get_extension;
}

static void
qc_onnx_exporter_init(QcOnnxExporter *self)
{
}

/* A file's Q/DQ nodes cannot just be taken out: they also stand for the clamps that they absorbed.
 */
static gboolean
write_float_model(QcExporter *self, QcModel *model, const char *location,
                  const char *config_location, GError **error)
{
  return (model->scheme || qc_model_check_float(model, error)) &&
         qc_model_write_onnx(model, qc_model_get_float_graph(model), location, error);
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
