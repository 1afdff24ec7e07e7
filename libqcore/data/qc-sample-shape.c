#include "data/qc-sample-shape.h"

#include "base/qc-tensor-info-private.h"

static gboolean
sizes_fit(const gint64 *sizes, const gint64 *wanted, int count)
{
  for (int axis = 0; axis < count; axis++)
    if (wanted[axis] != QC_DYNAMIC && wanted[axis] != sizes[axis])
      return FALSE;
  return TRUE;
}

/* For an input whose first axis is part of each sample. The array has one sample, or several that
 * are stacked on a new axis or joined along the first. */
static gint64
count_whole_samples(const QcTensorInfo *input, const QcShape *whole, QcShape *sample)
{
  gsize rank;
  const gint64 *wanted = qc_tensor_info_get_dims(input, &rank);
  const char *layout = qc_tensor_info_get_layout(input);
  gboolean may_be_joined = rank > 1 && wanted[0] > 0 && (!layout || layout[0] == 'N');

  if (whole->rank == (int)rank + 1) {
    sample->rank = rank;
    memcpy(sample->dims, whole->dims + 1, rank * sizeof(gint64));
    return whole->dims[0];
  }
  if (whole->rank == (int)rank && may_be_joined && whole->dims[0] % wanted[0] == 0) {
    sample->dims[0] = wanted[0];
    return whole->dims[0] / wanted[0];
  }
  return 1;
}

gint64
qc_count_samples(const QcTensorInfo *input, const QcShape *whole, QcShape *sample)
{
  gsize input_rank;
  const gint64 *wanted = qc_tensor_info_get_dims(input, &input_rank);
  int rank = input_rank;

  *sample = *whole;
  if (whole->rank == 0)
    return 1;
  if (rank > 0 && qc_tensor_info_has_no_batch_axis(input))
    return count_whole_samples(input, whole, sample);

  /* Either way, the array's last axes are one sample without its leading 1. */
  int leading = whole->rank - (rank - 1);
  sample->dims[0] = 1;
  if (rank == 0 || (leading != 0 && leading != 2) ||
      !sizes_fit(whole->dims + leading, wanted + 1, rank - 1))
    return whole->dims[0];
  sample->rank = rank;
  memcpy(sample->dims + 1, whole->dims + leading, (rank - 1) * sizeof(gint64));
  return qc_shape_product(whole, 0, leading);
}
