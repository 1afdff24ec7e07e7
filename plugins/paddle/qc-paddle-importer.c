#include "qc-paddle.h"

#include "base/qc-properties.h"
#include "import/qc-paddle-config.h"
#include "import/qc-paddle-import.h"
#include "model/qc-model-graph.h"
#include "program/qc-paddle-files.h"

struct _PdImporter {
  QcImporter parent;
  char *parameters;
};

G_DEFINE_FINAL_TYPE(PdImporter, pd_importer, QC_TYPE_IMPORTER)

static gboolean
accepts(QcImporter *self, const char *path)
{
  return pd_path_is_model(path);
}

static QcModel *
read_model(QcImporter *self, const char *path, GError **error)
{
  g_autoptr(PdProgram) program = g_str_has_suffix(path, PD_LITE_EXTENSION)
                                     ? pd_program_load_lite(path, error)
                                     : pd_program_load(path, PD_IMPORTER(self)->parameters, error);
  if (!program)
    return NULL;

  gboolean has_free_size;
  g_autoptr(QcGraph) graph = pd_program_import(program, &has_free_size, error);
  if (!graph) {
    g_prefix_error(error, "%s: ", path);
    return NULL;
  }

  g_autofree char *config = pd_path_find_config(path);
  if (config && !pd_config_read(config, graph, error))
    return NULL;

  QcModel *model = qc_model_new(path, graph, error);
  if (model && has_free_size)
    qc_model_note_rule(model, "free-input-size",
                       "the declared height and width are ignored, since the model pools whatever "
                       "it gets, as PP-OCR's do",
                       ((QcValue *)graph->inputs->pdata[0])->name);
  return model;
}

static void
pd_importer_finalize(GObject *object)
{
  g_free(PD_IMPORTER(object)->parameters);
  G_OBJECT_CLASS(pd_importer_parent_class)->finalize(object);
}

static void
pd_importer_class_init(PdImporterClass *klass)
{
  G_OBJECT_CLASS(klass)->finalize = pd_importer_finalize;
  QC_IMPORTER_CLASS(klass)->accepts = accepts;
  QC_IMPORTER_CLASS(klass)->read = read_model;
  qc_class_use_fields(G_OBJECT_CLASS(klass));
  qc_install_field(G_OBJECT_CLASS(klass),
                   g_param_spec_string("parameters", NULL,
                                       "The file of all parameters, if its name is unusual", NULL,
                                       QC_FIELD_FLAGS),
                   offsetof(PdImporter, parameters));
}

static void
pd_importer_init(PdImporter *self)
{
}
