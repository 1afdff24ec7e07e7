/* The little linear algebra that refitting needs. */
#pragma once

#include <gio/gio.h>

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

/* A new dense matrix, or NULL without the memory or once it is cancelled. `a`'s columns are
 * adjacent, and so are `b`'s columns or its rows. */
float *qc_matrix_multiply(QcMatrix a, QcMatrix b, GCancellable *cancellable);

/* Replaces a dense symmetric matrix's upper triangle by U, where the matrix is U'U. FALSE unless it
 * is positive definite. */
gboolean qc_matrix_factor(float *matrix, gint64 size);
