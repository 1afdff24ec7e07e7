#pragma once

#include "base/qc-tensor.h"
#include "results/qc-prediction.h"

G_BEGIN_DECLS

/* The class of a result that has none: an embedding, or a map of classes. */
#define QC_NO_CLASS (-1)

/* In a map of classes, a pixel that has no label, or that the model did not see. */
#define QC_MASK_VOID 255

#define QC_TYPE_RESULT (qc_result_get_type())
typedef struct _QcResult QcResult;

QC_API GType qc_result_get_type(void);
QC_API QcResult *qc_result_ref(QcResult *self);
QC_API void qc_result_unref(QcResult *self);

QC_API int qc_result_get_class_id(const QcResult *self);
QC_API const char *qc_result_get_label(const QcResult *self);
QC_API double qc_result_get_score(const QcResult *self);
QC_API gboolean qc_result_get_box(const QcResult *self, double *x, double *y, double *width,
                                  double *height);
QC_API gboolean qc_result_get_bounds(const QcResult *self, QcBox *bounds);
QC_API gboolean qc_result_get_angle(const QcResult *self, double *angle);
QC_API const double *qc_result_get_keypoints(const QcResult *self, gsize *n_values);
QC_API gboolean qc_result_has_mask(const QcResult *self);
QC_API QcTensor *qc_result_get_mask(const QcResult *self, GError **error);
QC_API QcTensor *qc_result_get_embedding(const QcResult *self);
QC_API gboolean qc_result_is_crowd(const QcResult *self);

/* For decoders, and for makers of ground truth. */
QC_API void qc_result_set_label(QcResult *self, const char *label);
QC_API void qc_result_set_box(QcResult *self, double x, double y, double width, double height);
QC_API void qc_result_set_angle(QcResult *self, double angle);
QC_API void qc_result_set_keypoints(QcResult *self, const double *values, gsize n_values);
QC_API gboolean qc_result_set_mask(QcResult *self, QcTensor *map, GError **error);
QC_API void qc_result_set_embedding(QcResult *self, QcTensor *embedding);
QC_API void qc_result_set_crowd(QcResult *self, gboolean crowd);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(QcResult, qc_result_unref)

G_END_DECLS
