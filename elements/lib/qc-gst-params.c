#include "qc-gst-params.h"

#include <gst/gst.h>

#include "base/qc-properties.h"
#include "image/qc-preprocess-options.h"
#include "model/qc-quantizer.h"

/**
 * qc_gst_params_new_preprocess:
 *
 * Returns: (transfer container) (element-type GParamSpec): a property for each setting of a
 *   #QcPreprocess; %NULL and -1 mean unset
 */
GPtrArray *
qc_gst_params_new_preprocess(void)
{
  return qc_type_copy_properties(QC_TYPE_PREPROCESS_OPTIONS, GST_PARAM_MUTABLE_READY);
}

/**
 * qc_gst_params_new_quantizer:
 *
 * Returns: (transfer container) (element-type GParamSpec): copies of the properties of #QcQuantizer
 */
GPtrArray *
qc_gst_params_new_quantizer(void)
{
  return qc_type_copy_properties(QC_TYPE_QUANTIZER, GST_PARAM_MUTABLE_READY);
}
