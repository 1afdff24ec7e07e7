/* The clamp and the quantization that a step applies to its result. */
#include "runtime/qc-lowering.h"

#include <math.h>

int
qc_unsigned_zero_point(const QcQuantParams *params)
{
  if (!params)
    return 0;
  return params->zero_points[0] + (params->dtype == QC_DTYPE_INT8 ? 128 : 0);
}

guint8
qc_epilogue_quantize(const QcEpilogue *epilogue, float value)
{
  const QcSaturation *saturation = &epilogue->saturation;
  float quantized =
      nearbyintf(value / epilogue->quantization->scales[0]) + (float)saturation->zero_point;

  return fminf(fmaxf(quantized, saturation->min), saturation->max);
}

QcEpilogue
qc_epilogue_store(QcValue *value)
{
  QcEpilogue epilogue = {.value = value, .clamp = {-INFINITY, INFINITY}};

  if (value->quantization && value->dtype == QC_DTYPE_FLOAT32) {
    epilogue.quantization = value->quantization;
    epilogue.saturation = (QcSaturation){qc_unsigned_zero_point(value->quantization), 0, 255};
  }
  return epilogue;
}

QcEpilogue
qc_lowering_find_epilogue(QcLowering *self, QcValue *value, gboolean can_quantize)
{
  QcNode *clamp = qc_fusion_find_clamp(self->fusion, value);
  QcEpilogue epilogue = qc_epilogue_store(clamp ? clamp->outputs[0] : value);

  epilogue.clamp_node = clamp;
  if (clamp)
    qc_node_get_clamp(clamp, &epilogue.clamp.min, &epilogue.clamp.max);
  if (!can_quantize) {
    epilogue.quantization = NULL;
    epilogue.saturation = (QcSaturation){0};
  } else if (epilogue.quantization) {
    epilogue.saturation.min = qc_epilogue_quantize(&epilogue, epilogue.clamp.min);
    epilogue.saturation.max = qc_epilogue_quantize(&epilogue, epilogue.clamp.max);
  }
  return epilogue;
}

gboolean
qc_epilogue_keeps(const QcEpilogue *epilogue, const QcQuantParams *params)
{
  if (!epilogue->quantization || !params)
    return epilogue->quantization == params;
  return epilogue->quantization->scales[0] == params->scales[0] &&
         epilogue->saturation.zero_point == qc_unsigned_zero_point(params) &&
         epilogue->saturation.min == 0 && epilogue->saturation.max == 255;
}
