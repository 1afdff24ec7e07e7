#include "qc-tflite.h"

#include "base/qc-module.h"

gboolean
qc_module_register_v1(GError **error)
{
  return qc_registry_add("tflite", tfl_importer_get_type(), error) &&
         qc_registry_add("tflite", tfl_exporter_get_type(), error) &&
         qc_registry_add("ssd", tfl_ssd_decoder_get_type(), error);
}
