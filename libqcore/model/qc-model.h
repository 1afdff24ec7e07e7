#pragma once

#include "base/qc-tensor-info.h"
#include "calibrate/qc-statistics.h"
#include "image/qc-preprocess.h"
#include "quantize/qc-port-config.h"

G_BEGIN_DECLS

#define QC_TYPE_MODEL (qc_model_get_type())
QC_API
G_DECLARE_FINAL_TYPE(QcModel, qc_model, QC, MODEL, GObject)

QC_API QcModel *qc_model_load(const char *path, GError **error);

/* A model never changes: each of these returns a new one that shares the rest. */
QC_API QcModel *qc_model_with_input_shape(QcModel *self, const char *shapes, GError **error);
QC_API QcModel *qc_model_with_outputs(QcModel *self, const char *names, GError **error);
QC_API QcModel *qc_model_with_preprocess(QcModel *self, QcPreprocess *preprocess);
QC_API QcModel *qc_model_with_statistics(QcModel *self, QcStatistics *statistics, GError **error);

QC_API const char *qc_model_get_name(QcModel *self);
QC_API const char *const *qc_model_get_files(QcModel *self);
QC_API guint qc_model_get_n_inputs(QcModel *self);
QC_API guint qc_model_get_n_outputs(QcModel *self);
QC_API QcTensorInfo *qc_model_get_input(QcModel *self, guint index);
QC_API QcTensorInfo *qc_model_get_output(QcModel *self, guint index);
QC_API QcPreprocess *qc_model_get_preprocess(QcModel *self);
QC_API QcStatistics *qc_model_get_statistics(QcModel *self);
QC_API guint64 qc_model_get_n_samples(QcModel *self);
QC_API gboolean qc_model_is_quantized(QcModel *self);
QC_API gboolean qc_model_check_replaces(QcModel *self, QcModel *previous, GError **error);
QC_API GPtrArray *qc_model_list_ports(QcModel *self);
QC_API const char *const *qc_model_get_warnings(QcModel *self);
QC_API char *qc_model_describe(QcModel *self, GError **error);

G_END_DECLS
