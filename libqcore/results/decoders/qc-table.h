/* A detector's output as a matrix with a row for each candidate. */
#pragma once

#include "results/qc-results-private.h"

typedef struct {
  const float *values;
  gint64 rows, columns, row_stride, column_stride;
} QcTable;

static inline float
qc_table_at(const QcTable *self, gint64 row, gint64 column)
{
  return self->values[row * self->row_stride + column * self->column_stride];
}

/* The first sample of a float32 BxNxC tensor, or of BxCxN if `transposed`. A tensor that is NULL or
 * of another rank gives a table with no rows and no columns. */
QcTable qc_table_of(const QcTensor *tensor, gboolean transposed);

/* The same for a sample's output, which must have `columns`. `floats` keeps the values alive. */
gboolean qc_table_read(QcTable *self, QcTensor *output, gboolean transposed, gint64 columns,
                       QcTensor **floats, GError **error);

/* Those of the columns from `first` that exist. */
QcTable qc_table_columns(const QcTable *self, gint64 first, gint64 count);

/* The column of a row's largest value, and that value; -INFINITY if it has none. */
int qc_table_best(const QcTable *self, gint64 row, float *value);

/* These judge a probe's values, with room for the error of 8 bits. */
gboolean qc_table_has_probabilities(const QcTable *self);
gboolean qc_table_rows_sum_to_one(const QcTable *self);
gboolean qc_table_has_pixels(const QcTable *self);
gboolean qc_table_has_negatives(const QcTable *self);

/* Gives a result the box in a row's first four columns: corners, or a centre and a size. */
void qc_table_read_box(const QcTable *self, gint64 row, gboolean centred, gboolean fractions,
                       QcResult *result);
