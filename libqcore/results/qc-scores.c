#include "results/qc-scores.h"

#include <math.h>

#include "graph/ops/qc-array.h"

double
qc_tensor_value_at(const QcTensor *tensor, gint64 index)
{
  QcArray array = qc_tensor_array(tensor);
  double value;

  qc_convert(&value, QC_DTYPE_FLOAT64, qc_array_at(&array, index), array.dtype, 1);
  return value;
}

static gboolean
is_vector(const QcTensor *tensor)
{
  const QcShape *shape = qc_tensor_shape(tensor);
  int long_axes = 0;

  for (int axis = 0; axis < shape->rank; axis++)
    long_axes += shape->dims[axis] != 1;
  return long_axes <= 1;
}

const QcTensor *
qc_scores_find(const GPtrArray *outputs)
{
  const QcTensor *scores = NULL;

  for (guint i = 0; i < outputs->len; i++) {
    const QcTensor *output = outputs->pdata[i];
    QcDType dtype = qc_tensor_get_dtype(output);

    if (!is_vector(output))
      return NULL;
    /* Wide integers are indices, as ArgMax and TopK give them. */
    if (!scores && qc_shape_count(qc_tensor_shape(output)) > 1 && dtype != QC_DTYPE_INT64 &&
        dtype != QC_DTYPE_INT32)
      scores = output;
  }
  return scores;
}

static double
score_at(const QcTensor *scores, gint64 index)
{
  return fmax(qc_tensor_value_at(scores, index), -INFINITY);
}

guint
qc_scores_rank(const QcTensor *scores, guint wanted, gint64 *classes)
{
  gint64 count = qc_shape_count(qc_tensor_shape(scores));
  guint found = 0;

  for (gint64 index = 0; index < count; index++) {
    double score = score_at(scores, index);
    guint place = found;

    for (; place > 0 && score > score_at(scores, classes[place - 1]); place--)
      if (place < wanted)
        classes[place] = classes[place - 1];
    if (place < wanted)
      classes[place] = index;
    found = MIN(found + 1, wanted);
  }
  return found;
}
