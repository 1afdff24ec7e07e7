/* The built-in importer and exporters. */
#pragma once

#include "model/qc-exporter.h"
#include "model/qc-importer.h"

G_DECLARE_FINAL_TYPE(QcOnnxImporter, qc_onnx_importer, QC, ONNX_IMPORTER, QcImporter)
G_DECLARE_FINAL_TYPE(QcOnnxExporter, qc_onnx_exporter, QC, ONNX_EXPORTER, QcExporter)
G_DECLARE_FINAL_TYPE(QcQcalExporter, qc_qcal_exporter, QC, QCAL_EXPORTER, QcExporter)
