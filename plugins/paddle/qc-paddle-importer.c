#include "qc-paddle.h"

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

  g_autoptr(QcGraph) graph = pd_program_import(program, error);
  if (!graph)
    g_prefix_error(error, "%s: ", path);
  return graph ? qc_model_new(path, graph, error) : NULL;
}

static void
pd_importer_set_property(GObject *object, guint id, const GValue *value, GParamSpec *spec)
{
  g_free(PD_IMPORTER(object)->parameters);
  PD_IMPORTER(object)->parameters = g_value_dup_string(value);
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
  G_OBJECT_CLASS(klass)->set_property = pd_importer_set_property;
  G_OBJECT_CLASS(klass)->finalize = pd_importer_finalize;
  QC_IMPORTER_CLASS(klass)->accepts = accepts;
  QC_IMPORTER_CLASS(klass)->read = read_model;
  g_object_class_install_property(
      G_OBJECT_CLASS(klass), 1,
      g_param_spec_string("parameters", NULL, "The file of all parameters, if its name is unusual",
                          NULL, G_PARAM_WRITABLE | G_PARAM_STATIC_STRINGS));
}

static void
pd_importer_init(PdImporter *self)
{
}
