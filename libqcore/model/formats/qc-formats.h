/* The built-in importer and exporters. */
#pragma once

#include "model/formats/qc-scales-exporter.h"
#include "model/qc-importer.h"

G_DECLARE_FINAL_TYPE(QcOnnxImporter, qc_onnx_importer, QC, ONNX_IMPORTER, QcImporter)
G_DECLARE_FINAL_TYPE(QcOnnxExporter, qc_onnx_exporter, QC, ONNX_EXPORTER, QcExporter)
G_DECLARE_FINAL_TYPE(QcOnnxFloatExporter, qc_onnx_float_exporter, QC, ONNX_FLOAT_EXPORTER,
                     QcExporter)
G_DECLARE_FINAL_TYPE(QcQcalExporter, qc_qcal_exporter, QC, QCAL_EXPORTER, QcExporter)
G_DECLARE_FINAL_TYPE(QcTensorrtExporter, qc_tensorrt_exporter, QC, TENSORRT_EXPORTER,
                     QcScalesExporter)
G_DECLARE_FINAL_TYPE(QcNcnnExporter, qc_ncnn_exporter, QC, NCNN_EXPORTER, QcScalesExporter)
G_DECLARE_FINAL_TYPE(QcMnnScalesExporter, qc_mnn_scales_exporter, QC, MNN_SCALES_EXPORTER,
                     QcScalesExporter)
G_DECLARE_FINAL_TYPE(QcMnnCompressionExporter, qc_mnn_compression_exporter, QC,
                     MNN_COMPRESSION_EXPORTER, QcScalesExporter)
G_DECLARE_FINAL_TYPE(QcPpqExporter, qc_ppq_exporter, QC, PPQ_EXPORTER, QcScalesExporter)

/* QcExporterClass.check for a format that has no second file. */
gboolean qc_exporter_check_one_file(QcExporter *self, QcModel *model, const char *location,
                                    const char *config_location, GError **error);

/* Fails for a model that was loaded quantized. */
gboolean qc_model_write_float_onnx(QcModel *model, const char *location, GError **error);

/* qc-modelinfo.c: the text is for a model that passes the check. */
gboolean qc_modelinfo_check(QcModel *model, GError **error);
char *qc_modelinfo_render(QcModel *model, GError **error);
