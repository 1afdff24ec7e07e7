/* Views of float matrices, and their portable product. */
#pragma once

#include <glib.h>

/* A view of floats that belong to someone else. */
typedef struct {
  float *data;
  gint64 rows, columns, row_stride, column_stride;
} QcMatrix;

static inline QcMatrix
qc_matrix_dense(float *data, gint64 rows, gint64 columns)
{
  return (QcMatrix){data, rows, columns, columns, 1};
}

static inline float *
qc_matrix_at(QcMatrix m, gint64 row, gint64 column)
{
  return m.data + row * m.row_stride + column * m.column_stride;
}

static inline QcMatrix
qc_matrix_transposed(QcMatrix m)
{
  return (QcMatrix){m.data, m.columns, m.rows, m.column_stride, m.row_stride};
}

static inline QcMatrix
qc_matrix_rows(QcMatrix m, gint64 first, gint64 count)
{
  return (QcMatrix){qc_matrix_at(m, first, 0), count, m.columns, m.row_stride, m.column_stride};
}

static inline QcMatrix
qc_matrix_columns(QcMatrix m, gint64 first, gint64 count)
{
  return qc_matrix_transposed(qc_matrix_rows(qc_matrix_transposed(m), first, count));
}

/* Writes the dense product to `y`. Nothing is fused, so every processor gives the same bytes. */
void qc_gemm(float *y, QcMatrix a, QcMatrix b);
