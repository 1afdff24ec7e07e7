#include "results/decoders/qc-table.h"

#include "base/qc-error.h"
#include "base/qc-shape.h"

#include <math.h>

/* No box in fractions of the input reaches this far. */
#define LARGEST_FRACTION 8
#define SCORE_TOLERANCE 0.1

QcTable
qc_table_of(const QcTensor *tensor, gboolean transposed)
{
  QcArray array = tensor ? qc_tensor_array(tensor) : (QcArray){0};
  const gint64 *dims = array.shape.dims;

  if (array.shape.rank != 3 || dims[0] < 1)
    return (QcTable){0};
  if (transposed)
    return (QcTable){.values = array.data,
                     .rows = dims[2],
                     .columns = dims[1],
                     .row_stride = 1,
                     .column_stride = dims[2]};
  return (QcTable){.values = array.data,
                   .rows = dims[1],
                   .columns = dims[2],
                   .row_stride = dims[2],
                   .column_stride = 1};
}

gboolean
qc_table_read(QcTable *self, QcTensor *output, gboolean transposed, gint64 columns,
              QcTensor **floats, GError **error)
{
  const QcShape *shape = qc_tensor_shape(output);

  *floats = qc_tensor_as_floats(output, error);
  if (!*floats)
    return FALSE;
  *self = qc_table_of(*floats, transposed);
  if (self->columns == columns && shape->dims[0] == 1)
    return TRUE;

  g_autofree char *text = qc_shape_to_string(shape);
  return qc_fail(error, QC_ERROR_MISMATCH,
                 "an output is %s, not one sample with %" G_GINT64_FORMAT " values for each box",
                 text, columns);
}

QcTable
qc_table_columns(const QcTable *self, gint64 first, gint64 count)
{
  QcTable part = *self;

  part.columns = CLAMP(self->columns - first, 0, count);
  if (part.columns > 0 && part.rows > 0)
    part.values += first * self->column_stride;
  return part;
}

int
qc_table_best(const QcTable *self, gint64 row, float *value)
{
  float largest = -INFINITY;
  int best = 0;

  for (int column = 0; column < self->columns; column++)
    if (qc_table_at(self, row, column) > largest) {
      largest = qc_table_at(self, row, column);
      best = column;
    }
  *value = largest;
  return best;
}

static gboolean
has_value_outside(const QcTable *self, double least, double most)
{
  for (gint64 row = 0; row < self->rows; row++)
    for (gint64 column = 0; column < self->columns; column++)
      if (qc_table_at(self, row, column) < least || qc_table_at(self, row, column) > most)
        return TRUE;
  return FALSE;
}

gboolean
qc_table_has_probabilities(const QcTable *self)
{
  return !has_value_outside(self, -SCORE_TOLERANCE, 1 + SCORE_TOLERANCE);
}

gboolean
qc_table_has_pixels(const QcTable *self)
{
  return has_value_outside(self, -INFINITY, LARGEST_FRACTION);
}

gboolean
qc_table_has_negatives(const QcTable *self)
{
  return has_value_outside(self, -SCORE_TOLERANCE, INFINITY);
}

gboolean
qc_table_rows_sum_to_one(const QcTable *self)
{
  for (gint64 row = 0; row < self->rows; row++) {
    double sum = 0;

    for (gint64 column = 0; column < self->columns; column++)
      sum += qc_table_at(self, row, column);
    if (!(fabs(sum - 1) < SCORE_TOLERANCE))
      return FALSE;
  }
  return self->rows > 0 && self->columns > 1;
}

void
qc_table_read_box(const QcTable *self, gint64 row, gboolean centred, gboolean fractions,
                  QcResult *result)
{
  double x_unit = fractions ? qc_image_mapping_get_input_width(&result->mapping) : 1;
  double y_unit = fractions ? qc_image_mapping_get_input_height(&result->mapping) : 1;
  double x = qc_table_at(self, row, 0) * x_unit, y = qc_table_at(self, row, 1) * y_unit;
  double across = qc_table_at(self, row, 2) * x_unit, down = qc_table_at(self, row, 3) * y_unit;

  if (centred)
    qc_result_set_box(result, x - across / 2, y - down / 2, across, down);
  else
    qc_result_set_box(result, x, y, across - x, down - y);
}
