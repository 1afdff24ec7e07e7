/* A format of two files: four lines for each port, and the float graph. */
#include "example.h"

#include <base/qc-file.h>

struct _ExampleExporter {
  QcExporter parent;
};

G_DEFINE_FINAL_TYPE(ExampleExporter, example_exporter, QC_TYPE_EXPORTER)

static void
describe(GString *text, QcPortConfig *port)
{
  gsize count;
  const float *scales = qc_port_config_get_scales(port, &count);
  const gint32 *offsets = qc_port_config_get_zero_points(port, &count);
  char number[G_ASCII_DTOSTR_BUF_SIZE];

  g_string_append_printf(text, "%s: %s\nQuant State: %s\nScale:%s", qc_port_config_get_node(port),
                         qc_port_config_get_tensor(port), count ? "ACTIVATED" : "FP32",
                         count ? "" : " None");
  for (gsize i = 0; i < count; i++)
    g_string_append_printf(text, " %s", g_ascii_formatd(number, sizeof number, "%.9g", scales[i]));
  g_string_append(text, count ? "\nOffset:" : "\nOffset: None");
  for (gsize i = 0; i < count; i++)
    g_string_append_printf(text, " %d", offsets[i]);
  g_string_append_c(text, '\n');
}

static gboolean
check(QcExporter *self, QcModel *model, const char *location, const char *config_location,
      GError **error)
{
  if (!config_location)
    return qc_fail(error, QC_ERROR_INVALID_OPTION, "%s: this format needs a config-location too",
                   location);
  return TRUE;
}

static gboolean
write_files(QcExporter *self, QcModel *model, const char *location, const char *config_location,
            GError **error)
{
  g_autoptr(GPtrArray) ports = qc_model_list_ports(model);
  g_autoptr(GString) text = g_string_new(NULL);
  g_autoptr(QcExporter) graph_exporter = qc_exporter_find("onnx-float", NULL, error);

  for (guint i = 0; i < ports->len; i++)
    describe(text, ports->pdata[i]);
  return graph_exporter && qc_file_write(config_location, text->str, text->len, error) &&
         qc_exporter_write(graph_exporter, model, location, NULL, error);
}

static const char *
get_platform(QcExporter *self)
{
  return "example";
}

static void
example_exporter_class_init(ExampleExporterClass *klass)
{
  QC_EXPORTER_CLASS(klass)->check = check;
  QC_EXPORTER_CLASS(klass)->write = write_files;
  QC_EXPORTER_CLASS(klass)->get_platform = get_platform;
}

static void
example_exporter_init(ExampleExporter *self)
{
}
