/* The formats paddle and paddle-lite. */
#include "qc-paddle.h"

#include "base/qc-file.h"
#include "base/qc-properties.h"
#include "export/qc-paddle-export.h"
#include "program/qc-paddle-files.h"

/* What Paddle's PostTrainingQuantization and Paddle-Lite's opt call the graph in a folder. */
#define PADDLE_GRAPH "model" PD_GRAPH_EXTENSION
#define LITE_GRAPH "model"

struct _PdExporter {
  QcExporter parent;
  gboolean onnx_format;
};

struct _PdLiteExporter {
  QcExporter parent;
  PdTarget target;
  gboolean protobuf;
};

GType pd_target_get_type(void);
G_DEFINE_ENUM_TYPE(PdTarget, pd_target, G_DEFINE_ENUM_VALUE(PD_TARGET_ARM, "arm"),
                   G_DEFINE_ENUM_VALUE(PD_TARGET_X86, "x86"))
G_DEFINE_FINAL_TYPE(PdExporter, pd_exporter, QC_TYPE_EXPORTER)
G_DEFINE_FINAL_TYPE(PdLiteExporter, pd_lite_exporter, QC_TYPE_EXPORTER)

static PdDialect
get_dialect(QcExporter *self)
{
  if (PD_IS_LITE_EXPORTER(self))
    return PD_DIALECT_LITE;
  return PD_EXPORTER(self)->onnx_format ? PD_DIALECT_LINEAR : PD_DIALECT_FAKE;
}

static PdProgram *
translate(QcExporter *self, QcModel *model, GError **error)
{
  gboolean is_lite = PD_IS_LITE_EXPORTER(self);
  g_autoptr(PdProgram) program = pd_model_export(model, get_dialect(self), error);

  if (program && (!is_lite || pd_program_lower(program, PD_LITE_EXPORTER(self)->target, error)))
    return g_steal_pointer(&program);
  g_prefix_error(error, "%s: ", qc_model_get_name(model));
  return NULL;
}

/* NULL for a format of one file. */
static const char *
graph_name(QcExporter *self)
{
  if (PD_IS_EXPORTER(self))
    return PADDLE_GRAPH;
  return PD_LITE_EXPORTER(self)->protobuf ? LITE_GRAPH : NULL;
}

static gboolean
takes_folder(QcExporter *self)
{
  return graph_name(self) != NULL;
}

static gboolean
check_location(QcExporter *self, const char *location, GError **error)
{
  return graph_name(self) ? pd_location_check(location, graph_name(self), error)
                          : qc_file_check_writable(location, error);
}

static gboolean
check(QcExporter *self, QcModel *model, const char *location, const char *config_location,
      GError **error)
{
  g_autofree char *graph = g_build_filename(location, graph_name(self), NULL);
  g_autofree char *source = pd_path_find_graph(qc_model_get_name(model), NULL);

  if (config_location)
    return qc_fail(error, QC_ERROR_INVALID_OPTION,
                   "%s: holds its scales itself; leave config-location out", location);
  if (source && (qc_file_is_same(source, location) || qc_file_is_same(source, graph)))
    return qc_fail(error, QC_ERROR_INVALID_OPTION,
                   "%s: is the model that is being read; choose another name", location);

  /* A trial finds the operators that Paddle lacks before calibration starts. */
  g_autoptr(PdProgram) trial =
      check_location(self, location, error) ? translate(self, model, error) : NULL;
  return trial != NULL;
}

static gboolean
write_model(QcExporter *self, QcModel *model, const char *location, const char *config_location,
            GError **error)
{
  g_autoptr(PdProgram) program = translate(self, model, error);

  if (!program)
    return FALSE;
  return graph_name(self) ? pd_program_save(program, location, graph_name(self), error)
                          : pd_program_save_lite(program, location, error);
}

static const char *
get_extension(QcExporter *self)
{
  return PD_IS_EXPORTER(self) ? PD_GRAPH_EXTENSION : PD_LITE_EXTENSION;
}

static const char *
get_platform(QcExporter *self)
{
  return PD_PLATFORM_NAME;
}

static void
set_methods(QcExporterClass *klass)
{
  qc_class_use_fields(G_OBJECT_CLASS(klass));
  klass->check = check;
  klass->takes_folder = takes_folder;
  klass->write = write_model;
  klass->get_extension = get_extension;
  klass->get_platform = get_platform;
}

static void
pd_exporter_class_init(PdExporterClass *klass)
{
  set_methods(QC_EXPORTER_CLASS(klass));
  qc_install_field(G_OBJECT_CLASS(klass),
                   g_param_spec_boolean("onnx-format", NULL,
                                        "Mark with quantize_linear, and store weights as int8",
                                        FALSE, QC_FIELD_FLAGS),
                   offsetof(PdExporter, onnx_format));
}

static void
pd_exporter_init(PdExporter *self)
{
}

static void
pd_lite_exporter_class_init(PdLiteExporterClass *klass)
{
  set_methods(QC_EXPORTER_CLASS(klass));
  qc_install_field(G_OBJECT_CLASS(klass),
                   g_param_spec_enum("target", NULL, "Whose kernels the file names",
                                     pd_target_get_type(), PD_TARGET_ARM, QC_FIELD_FLAGS),
                   offsetof(PdLiteExporter, target));
  qc_install_field(G_OBJECT_CLASS(klass),
                   g_param_spec_boolean("protobuf", NULL,
                                        "Write a folder with 'model' and 'params' instead", FALSE,
                                        QC_FIELD_FLAGS),
                   offsetof(PdLiteExporter, protobuf));
}

static void
pd_lite_exporter_init(PdLiteExporter *self)
{
}
