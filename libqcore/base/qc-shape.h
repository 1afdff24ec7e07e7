#pragma once

#include "base/qc-tensor.h"

G_BEGIN_DECLS

/* Outermost axis first. A size that is not known yet is QC_DYNAMIC, and so is an unknown rank. */
typedef struct {
  int rank;
  gint64 dims[QC_MAX_RANK];
} QcShape;

/* Dense row-major values that belong to someone else. */
typedef struct {
  QcDType dtype;
  QcShape shape;
  gpointer data;
} QcArray;

QC_API gboolean qc_shape_is_static(const QcShape *shape);
QC_API gboolean qc_shape_equal(const QcShape *a, const QcShape *b);

/* The number of elements: QC_DYNAMIC when a size is unknown, G_MAXINT64 on overflow. */
QC_API gint64 qc_shape_count(const QcShape *shape);

/* The product of the static sizes from axis `first` up to, not including, `end`. */
QC_API gint64 qc_shape_product(const QcShape *shape, int first, int end);

/* "1x3x224x224", with "?" for an unknown size; "scalar" at rank 0. */
QC_API char *qc_shape_to_string(const QcShape *shape);
QC_API gboolean qc_shape_parse(QcShape *shape, const char *text, GError **error);

/* A zeroed tensor. Fill it through qc_tensor_array() before anyone else sees it. */
QC_API QcTensor *qc_tensor_alloc(QcDType dtype, const QcShape *shape, GError **error);
QC_API const QcShape *qc_tensor_shape(const QcTensor *tensor);
QC_API QcArray qc_tensor_array(const QcTensor *tensor);

G_END_DECLS
