#pragma once

#include "model/qc-model.h"

G_BEGIN_DECLS

#define QC_TYPE_CALIBRATOR (qc_calibrator_get_type())
QC_API
G_DECLARE_FINAL_TYPE(QcCalibrator, qc_calibrator, QC, CALIBRATOR, GObject)

QC_API QcCalibrator *qc_calibrator_new(QcModel *model, const char *backend, guint threads,
                                       QcNeeds needs, GError **error);
QC_API void qc_calibrator_keep_samples(QcCalibrator *self, guint count);
QC_API void qc_calibrator_set_window(QcCalibrator *self, guint count);
QC_API gboolean qc_calibrator_push(QcCalibrator *self, QcTensor **inputs, gsize n_inputs,
                                   const char *name, GError **error);
QC_API QcModel *qc_calibrator_snapshot(QcCalibrator *self, QcPreprocess *preprocess,
                                       GError **error);
QC_API double qc_calibrator_get_drift(QcCalibrator *self, const char **tensor);

G_END_DECLS
