/* What the library brings registers just as a module's types do. */
#include "base/qc-registry-private.h"
#include "calibrate/methods/qc-methods.h"
#include "cpu/qc-cpu-backend.h"
#include "model/formats/qc-formats.h"
#include "quantize/qc-builtin-platforms.h"
#include "quantize/qc-platform-private.h"
#include "results/decoders/qc-decoders.h"

static int
compare_names(gconstpointer a, gconstpointer b)
{
  return strcmp(*(char *const *)a, *(char *const *)b);
}

void
qc_register_builtins(void)
{
  qc_builtin_platforms_register_resource();
  g_auto(GStrv) platforms = qc_key_file_platform_list_builtins();
  qsort(platforms, g_strv_length(platforms), sizeof(char *), compare_names);
  for (char **name = platforms; *name; name++)
    qc_registry_add(*name, qc_key_file_platform_get_type(), NULL);

  qc_registry_add("auto", qc_auto_observer_get_type(), NULL);
  qc_registry_add("minmax", QC_TYPE_OBSERVER, NULL);
  qc_registry_add("percentile", qc_percentile_observer_get_type(), NULL);
  qc_registry_add("kl", qc_kl_observer_get_type(), NULL);
  qc_registry_add("mse", qc_mse_observer_get_type(), NULL);

  qc_registry_add("onnx", qc_onnx_importer_get_type(), NULL);
  qc_registry_add("onnx", qc_onnx_exporter_get_type(), NULL);
  qc_registry_add("onnx-float", qc_onnx_float_exporter_get_type(), NULL);
  qc_registry_add("qcal", qc_qcal_exporter_get_type(), NULL);
  qc_registry_add("tensorrt-cache", qc_tensorrt_exporter_get_type(), NULL);
  qc_registry_add("ncnn-table", qc_ncnn_exporter_get_type(), NULL);
  qc_registry_add("mnn-scales", qc_mnn_scales_exporter_get_type(), NULL);
  qc_registry_add("mnn-compression", qc_mnn_compression_exporter_get_type(), NULL);
  qc_registry_add("ppq-json", qc_ppq_exporter_get_type(), NULL);

  qc_register_decoders();
  qc_registry_add("cpu", qc_cpu_backend_get_type(), NULL);
}
