/* From ranges to scales and zero points. */
#include "quantize/qc-port-config-private.h"

#include <math.h>

gboolean
qc_grid_equal(const QcGrid *a, const QcGrid *b)
{
  return a->min == b->min && a->max == b->max && a->symmetric == b->symmetric &&
         a->per_channel == b->per_channel && a->power_of_two == b->power_of_two &&
         a->rounding == b->rounding;
}

QcDType
qc_grid_dtype(const QcGrid *grid)
{
  if (grid->bits > 16)
    return QC_DTYPE_INT32;
  if (grid->bits > 8)
    return grid->min < 0 ? QC_DTYPE_INT16 : QC_DTYPE_UINT16;
  return grid->min < 0 ? QC_DTYPE_INT8 : QC_DTYPE_UINT8;
}

double
qc_round(double value, QcRounding rounding)
{
  switch (rounding) {
  case QC_ROUNDING_HALF_UP:
    return floor(value + 0.5);
  case QC_ROUNDING_HALF_DOWN:
    return ceil(value - 0.5);
  case QC_ROUNDING_HALF_TOWARDS_ZERO:
    return copysign(ceil(fabs(value) - 0.5), value);
  case QC_ROUNDING_HALF_AWAY_FROM_ZERO:
  case QC_ROUNDING_NEAREST:
    return round(value);
  case QC_ROUNDING_UP:
    return ceil(value);
  default:
    return rint(value);
  }
}

void
qc_grid_fit(const QcGrid *grid, QcRange range, float least_scale, float *scale, gint32 *zero_point)
{
  double low = MIN(range.min, 0), high = MAX(range.max, 0);
  int middle = grid->min < 0 ? 0 : (grid->min + grid->max + 1) / 2;
  double exact = grid->symmetric ? MAX(-low, high) / MIN(grid->max - middle, middle - grid->min)
                                 : (high - low) / (grid->max - grid->min);

  exact = MAX(exact, least_scale);
  if (grid->power_of_two)
    exact = exp2(MIN(ceil(log2(exact)), FLT_MAX_EXP - 1));
  *scale = (float)exact;
  *zero_point = grid->symmetric ? middle : (gint32)MIN(grid->min + rint(-low / exact), grid->max);
}

QcGrid
qc_grid_from_params(const QcQuantParams *params)
{
  return (QcGrid){.bits = (int)g_bit_storage((gulong)((gint64)params->max - params->min)),
                  .min = params->min,
                  .max = params->max,
                  .symmetric = params->min < 0 && qc_quant_params_is_symmetric(params),
                  .per_channel = params->axis >= 0,
                  .rounding = params->rounding};
}
