/* The types of the elements, for the plugin that registers them. */
#pragma once

#include <gst/base/gstbasetransform.h>

#include "common/qc-sink.h"
#include "common/qc-source.h"
#include "common/qc-stage.h"

G_DECLARE_FINAL_TYPE(QcAnalyze, qc_analyze, QC, ANALYZE, QcSink)
G_DECLARE_FINAL_TYPE(QcExec, qc_exec, QC, EXEC, QcStage)
G_DECLARE_FINAL_TYPE(QcExport, qc_export, QC, EXPORT, QcSink)
G_DECLARE_FINAL_TYPE(QcImageDec, qc_image_dec, QC, IMAGE_DEC, QcStage)
G_DECLARE_FINAL_TYPE(QcImageSrc, qc_image_src, QC, IMAGE_SRC, QcSource)
G_DECLARE_FINAL_TYPE(QcInfer, qc_infer, QC, INFER, GstBaseTransform)
G_DECLARE_FINAL_TYPE(QcModelSrc, qc_model_src, QC, MODEL_SRC, QcSource)
G_DECLARE_FINAL_TYPE(QcObserve, qc_observe, QC, OBSERVE, QcStage)
G_DECLARE_FINAL_TYPE(QcPreprocessStage, qc_preprocess_stage, QC, PREPROCESS_STAGE, QcStage)
G_DECLARE_FINAL_TYPE(QcQuantize, qc_quantize, QC, QUANTIZE, QcStage)
G_DECLARE_FINAL_TYPE(QcTensorSink, qc_tensor_sink, QC, TENSOR_SINK, QcSink)
G_DECLARE_FINAL_TYPE(QcTensorSrc, qc_tensor_src, QC, TENSOR_SRC, QcSource)
