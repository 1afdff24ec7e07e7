#include "qc-elements.h"

#define PACKAGE "qcore"

static gboolean
register_elements(GstPlugin *plugin)
{
  const struct {
    const char *name;
    GType type;
  } elements[] = {
      {"qanalyze", qc_analyze_get_type()},
      {"qexec", qc_exec_get_type()},
      {"qexport", qc_export_get_type()},
      {"qimagedec", qc_image_dec_get_type()},
      {"qimagesrc", qc_image_src_get_type()},
      {"qinfer", qc_infer_get_type()},
      {"qmodelsrc", qc_model_src_get_type()},
      {"qobserve", qc_observe_get_type()},
      {"qpreprocess", qc_preprocess_stage_get_type()},
      {"qquantize", qc_quantize_get_type()},
      {"qtensorsink", qc_tensor_sink_get_type()},
      {"qtensorsrc", qc_tensor_src_get_type()},
  };

  qc_debug_init();
  for (guint i = 0; i < G_N_ELEMENTS(elements); i++)
    if (!gst_element_register(plugin, elements[i].name, GST_RANK_NONE, elements[i].type))
      return FALSE;
  return TRUE;
}

GST_PLUGIN_DEFINE(GST_VERSION_MAJOR, GST_VERSION_MINOR, qcore,
                  "Post-training quantization and int8 execution of vision networks",
                  register_elements, QC_VERSION, "MIT/X11", PACKAGE, "Unknown package origin")
