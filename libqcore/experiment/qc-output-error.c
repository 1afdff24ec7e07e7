#include "experiment/qc-output-error.h"

#include "base/qc-error.h"
#include "graph/ops/qc-array.h"
#include "graph/qc-op.h"

#include <math.h>

gboolean
qc_output_is_joined(const QcValue *output)
{
  return output->producer && output->producer->op->kind == QC_OP_CONCAT;
}

/* Lists of boxes are longer than they are wide, whichever way round they are stored. */
static int
choose_axis(const QcValue *output)
{
  const QcShape *shape = &output->shape;
  const char *letter = strchr(output->layout, 'C');
  int shortest = -1, n_long = 0;

  for (int axis = 1; axis < shape->rank; axis++) {
    n_long += shape->dims[axis] != 1;
    if (shape->dims[axis] > 1 && (shortest < 0 || shape->dims[axis] < shape->dims[shortest]))
      shortest = axis;
  }
  if (n_long < 2 && !qc_output_is_joined(output))
    return -1;
  if (shape->rank >= 4 && letter)
    return shape->dims[letter - output->layout] > 1 ? letter - output->layout : -1;
  if (shape->rank >= 4 && (shape->dims[1] == 1 || shape->dims[shape->rank - 1] == 1))
    return -1;
  return shortest;
}

static void
clear_output(gpointer data)
{
  g_array_unref(((QcOutputError *)data)->channels);
}

GArray *
qc_output_errors_new(const QcGraph *reference, gboolean by_channel)
{
  GArray *errors = g_array_new(FALSE, FALSE, sizeof(QcOutputError));

  g_array_set_clear_func(errors, clear_output);
  for (guint i = 0; i < reference->outputs->len; i++) {
    const QcValue *value = reference->outputs->pdata[i];
    gboolean is_index = value->dtype == QC_DTYPE_INT64 || value->dtype == QC_DTYPE_INT32 ||
                        value->dtype == QC_DTYPE_BOOL;
    QcOutputError output = {.name = value->name,
                            .is_index = is_index,
                            .axis = is_index || !by_channel ? -1 : choose_axis(value),
                            .channels = g_array_new(FALSE, TRUE, sizeof(QcSums))};
    g_array_append_val(errors, output);
  }
  return errors;
}

static QcTensor *
as_floats(QcTensor *tensor, GError **error)
{
  QcArray array = qc_tensor_array(tensor);

  return array.dtype == QC_DTYPE_FLOAT32 ? qc_tensor_ref(tensor)
                                         : qc_array_convert(&array, QC_DTYPE_FLOAT32, error);
}

void
qc_output_error_add(QcOutputError *self, const QcShape *shape, const float *reference,
                    const float *quantized)
{
  gint64 count = qc_shape_count(shape);
  QcSpan span = self->axis < 0 || self->axis >= shape->rank
                    ? (QcSpan){1, 1, count}
                    : qc_shape_span(shape, self->axis, self->axis + 1);

  g_array_set_size(self->channels, MAX(self->channels->len, span.size));
  for (gint64 outer = 0; outer < span.outer; outer++) {
    for (gint64 channel = 0; channel < span.size; channel++) {
      QcSums *sums = &g_array_index(self->channels, QcSums, channel);
      gint64 start = (outer * span.size + channel) * span.inner;
      if (span.inner == 1)
        qc_sums_add_one(sums, reference[start], quantized[start]);
      else
        qc_sums_add(sums, reference + start, quantized + start, span.inner);
    }
  }
}

static void
count_differences(QcOutputError *self, const float *reference, const float *quantized, gint64 count)
{
  guint64 unequal = 0;
  double largest = self->largest;

  for (gint64 i = 0; i < count; i++) {
    double difference = fabs((double)reference[i] - quantized[i]);
    unequal += difference != 0;
    largest = MAX(difference, largest);
  }
  self->unequal += unequal;
  self->largest = largest;
  self->count += count;
}

gboolean
qc_output_errors_add(GArray *errors, const GPtrArray *reference, const GPtrArray *quantized,
                     GError **error)
{
  for (guint i = 0; i < errors->len; i++) {
    QcOutputError *self = &g_array_index(errors, QcOutputError, i);
    const QcShape *shape = qc_tensor_shape(reference->pdata[i]);
    if (!qc_shape_equal(shape, qc_tensor_shape(quantized->pdata[i])))
      return qc_fail(error, QC_ERROR_MISMATCH, "output '%s' has a different shape in each model",
                     self->name);

    g_autoptr(QcTensor) ours = as_floats(reference->pdata[i], error);
    g_autoptr(QcTensor) theirs = ours ? as_floats(quantized->pdata[i], error) : NULL;
    if (!theirs)
      return FALSE;
    qc_output_error_add(self, shape, qc_tensor_array(ours).data, qc_tensor_array(theirs).data);
    count_differences(self, qc_tensor_array(ours).data, qc_tensor_array(theirs).data,
                      qc_shape_count(shape));
  }
  return TRUE;
}

void
qc_output_errors_merge(GArray *errors, const GArray *others)
{
  for (guint i = 0; i < errors->len; i++) {
    QcOutputError *self = &g_array_index(errors, QcOutputError, i);
    const QcOutputError *other = &g_array_index(others, QcOutputError, i);
    g_array_set_size(self->channels, MAX(self->channels->len, other->channels->len));
    for (guint channel = 0; channel < other->channels->len; channel++)
      qc_sums_merge(&g_array_index(self->channels, QcSums, channel),
                    &g_array_index(other->channels, QcSums, channel));
    self->count += other->count;
    self->unequal += other->unequal;
    self->largest = MAX(self->largest, other->largest);
  }
}

QcSums
qc_output_error_total(const QcOutputError *self)
{
  QcSums total = {0};

  for (guint i = 0; i < self->channels->len; i++)
    qc_sums_merge(&total, &g_array_index(self->channels, QcSums, i));
  return total;
}

double
qc_output_error_noise(const QcOutputError *self)
{
  guint count = self->channels->len;
  double sum = 0;

  if (self->is_index)
    return qc_ratio(self->unequal, self->count);
  for (guint i = 0; i < count; i++) {
    double noise = qc_sums_noise(&g_array_index(self->channels, QcSums, i));
    /* Without a bound, one nearly silent channel would drown out the others. */
    sum += count > 1 ? MIN(noise, 1) : noise;
  }
  return qc_ratio(sum, count);
}

double
qc_output_errors_noise(const GArray *errors)
{
  double sum = 0;

  for (guint i = 0; i < errors->len; i++)
    sum += qc_output_error_noise(&g_array_index(errors, QcOutputError, i));
  return qc_ratio(sum, errors->len);
}

int
qc_output_error_find_worst(const QcOutputError *self, double *noise)
{
  int worst = -1;

  *noise = 0;
  for (guint i = 0; self->channels->len > 1 && i < self->channels->len; i++) {
    double own = qc_sums_noise(&g_array_index(self->channels, QcSums, i));
    if (worst < 0 || own > *noise) {
      worst = i;
      *noise = own;
    }
  }
  return worst;
}
