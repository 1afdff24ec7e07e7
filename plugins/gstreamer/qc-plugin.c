#include "qc-elements.h"

#define PACKAGE "qcore"

static gboolean
register_elements(GstPlugin *plugin)
{
  gboolean registered = TRUE;

  registered &= GST_ELEMENT_REGISTER(qanalyze, plugin);
  registered &= GST_ELEMENT_REGISTER(qeval, plugin);
  registered &= GST_ELEMENT_REGISTER(qexec, plugin);
  registered &= GST_ELEMENT_REGISTER(qexport, plugin);
  registered &= GST_ELEMENT_REGISTER(qimagedec, plugin);
  registered &= GST_ELEMENT_REGISTER(qimagesink, plugin);
  registered &= GST_ELEMENT_REGISTER(qimagesrc, plugin);
  registered &= GST_ELEMENT_REGISTER(qinfer, plugin);
  registered &= GST_ELEMENT_REGISTER(qmodelsrc, plugin);
  registered &= GST_ELEMENT_REGISTER(qobserve, plugin);
  registered &= GST_ELEMENT_REGISTER(qpreprocess, plugin);
  registered &= GST_ELEMENT_REGISTER(qquantize, plugin);
  registered &= GST_ELEMENT_REGISTER(qresultsink, plugin);
  registered &= GST_ELEMENT_REGISTER(qtensorsink, plugin);
  registered &= GST_ELEMENT_REGISTER(qtensorsrc, plugin);
  registered &= GST_ELEMENT_REGISTER(qtensorvideo, plugin);
  return registered;
}

GST_PLUGIN_DEFINE(GST_VERSION_MAJOR, GST_VERSION_MINOR, qcore,
                  "Post-training quantization and int8 execution of vision networks",
                  register_elements, QC_VERSION, "MIT/X11", PACKAGE, "Unknown package origin")
