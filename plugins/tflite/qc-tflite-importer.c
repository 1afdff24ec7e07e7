#include "qc-tflite.h"

#include "base/qc-file.h"
#include "import/qc-tflite-import.h"
#include "model/qc-model-graph.h"
#include "qc-tflite-metadata.h"

struct _TflImporter {
  QcImporter parent;
};

G_DEFINE_FINAL_TYPE(TflImporter, tfl_importer, QC_TYPE_IMPORTER)

static gboolean
accepts(QcImporter *self, const char *path)
{
  g_autofree char *lower = g_ascii_strdown(path, -1);

  return g_str_has_suffix(lower, TFL_EXTENSION);
}

static QcModel *
read_model(QcImporter *self, const char *path, GError **error)
{
  g_autoptr(GBytes) bytes = qc_file_read(path, error);

  if (!bytes)
    return NULL;
  g_autoptr(TflFile) file = tfl_file_parse(bytes, error);
  g_autoptr(QcGraph) graph = file ? tfl_file_import(file, error) : NULL;
  if (!graph) {
    g_prefix_error(error, "%s: ", path);
    return NULL;
  }

  tfl_metadata_import(file, bytes, graph);
  g_autoptr(QcModel) model = qc_model_new(path, graph, error);
  return model ? tfl_metadata_add_normalization(file, model) : NULL;
}

static void
tfl_importer_class_init(TflImporterClass *klass)
{
  QC_IMPORTER_CLASS(klass)->accepts = accepts;
  QC_IMPORTER_CLASS(klass)->read = read_model;
}

static void
tfl_importer_init(TflImporter *self)
{
}
