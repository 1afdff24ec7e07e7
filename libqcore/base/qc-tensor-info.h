#pragma once

#include "base/qc-tensor.h"

G_BEGIN_DECLS

#define QC_TYPE_TENSOR_INFO (qc_tensor_info_get_type())
typedef struct _QcTensorInfo QcTensorInfo;

QC_API GType qc_tensor_info_get_type(void);
QC_API QcTensorInfo *qc_tensor_info_new(const char *name, QcDType dtype, const gint64 *dims,
                                        gsize rank, const char *layout);
QC_API QcTensorInfo *qc_tensor_info_ref(QcTensorInfo *self);
QC_API void qc_tensor_info_unref(QcTensorInfo *self);
QC_API const char *qc_tensor_info_get_name(const QcTensorInfo *self);
QC_API QcDType qc_tensor_info_get_dtype(const QcTensorInfo *self);
QC_API const gint64 *qc_tensor_info_get_dims(const QcTensorInfo *self, gsize *rank);
QC_API const char *qc_tensor_info_get_layout(const QcTensorInfo *self);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(QcTensorInfo, qc_tensor_info_unref)

G_END_DECLS
