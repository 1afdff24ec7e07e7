/* An application of the installed libraries: main-job MODEL STATISTICS OUTPUT */
#include <qcore-gst.h>
#include <qcore.h>

static gboolean
quantize(char **paths, GError **error)
{
  g_autoptr(QcQuantizer) quantizer = qc_quantizer_new();
  g_autoptr(QcModel) model = qc_model_load(paths[0], error);
  g_autoptr(QcStatistics) statistics =
      model ? qc_statistics_load((const char *[]){paths[1], NULL}, error) : NULL;
  g_autoptr(QcModel) calibrated =
      statistics ? qc_model_with_statistics(model, statistics, error) : NULL;
  g_autoptr(QcModel) quantized = calibrated ? qc_quantizer_run(quantizer, calibrated, error) : NULL;
  g_autoptr(QcExporter) exporter = quantized ? qc_exporter_find("onnx", NULL, error) : NULL;
  g_autoptr(GstBuffer) buffer = exporter ? qc_gst_buffer_new_model(quantized) : NULL;

  return buffer &&
         qc_exporter_write(exporter, qc_gst_buffer_get_model(buffer), paths[2], NULL, error);
}

int
main(int argc, char **argv)
{
  g_autoptr(GError) error = NULL;

  gst_init(&argc, &argv);
  if (argc == 4 && quantize(argv + 1, &error))
    return 0;
  g_printerr("%s\n", error ? error->message : "usage: main-job MODEL STATISTICS OUTPUT");
  return 1;
}
