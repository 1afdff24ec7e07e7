#pragma once

#include "base/qc-api.h"

G_BEGIN_DECLS

#define QC_MAX_RANK 8
#define QC_DYNAMIC (-1)

/**
 * QcDType:
 *
 * Element types, numbered as in ONNX.
 */
typedef enum {
  QC_DTYPE_UNKNOWN = 0,
  QC_DTYPE_FLOAT32 = 1,
  QC_DTYPE_UINT8 = 2,
  QC_DTYPE_INT8 = 3,
  QC_DTYPE_UINT16 = 4,
  QC_DTYPE_INT16 = 5,
  QC_DTYPE_INT32 = 6,
  QC_DTYPE_INT64 = 7,
  QC_DTYPE_BOOL = 9,
  QC_DTYPE_FLOAT16 = 10,
  QC_DTYPE_FLOAT64 = 11,
  QC_DTYPE_UINT32 = 12,
  QC_DTYPE_UINT64 = 13,
} QcDType;

QC_API gsize qc_dtype_size(QcDType dtype);
QC_API const char *qc_dtype_name(QcDType dtype);
QC_API QcDType qc_dtype_from_name(const char *name);

#define QC_TYPE_TENSOR (qc_tensor_get_type())
typedef struct _QcTensor QcTensor;

QC_API GType qc_tensor_get_type(void);
QC_API QcTensor *qc_tensor_new(QcDType dtype, const gint64 *dims, gsize rank, GBytes *bytes,
                               GError **error);
QC_API QcTensor *qc_tensor_ref(QcTensor *self);
QC_API void qc_tensor_unref(QcTensor *self);
QC_API QcDType qc_tensor_get_dtype(const QcTensor *self);
QC_API const gint64 *qc_tensor_get_dims(const QcTensor *self, gsize *rank);
QC_API GBytes *qc_tensor_get_bytes(const QcTensor *self);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(QcTensor, qc_tensor_unref)

G_END_DECLS
