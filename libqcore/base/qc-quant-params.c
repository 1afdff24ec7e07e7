#include "base/qc-quant-params.h"

G_DEFINE_ENUM_TYPE(QcRounding, qc_rounding, G_DEFINE_ENUM_VALUE(QC_ROUNDING_HALF_EVEN, "half-even"),
                   G_DEFINE_ENUM_VALUE(QC_ROUNDING_HALF_UP, "half-up"),
                   G_DEFINE_ENUM_VALUE(QC_ROUNDING_HALF_DOWN, "half-down"),
                   G_DEFINE_ENUM_VALUE(QC_ROUNDING_HALF_TOWARDS_ZERO, "half-towards-zero"),
                   G_DEFINE_ENUM_VALUE(QC_ROUNDING_HALF_AWAY_FROM_ZERO, "half-away-from-zero"),
                   G_DEFINE_ENUM_VALUE(QC_ROUNDING_NEAREST, "nearest"),
                   G_DEFINE_ENUM_VALUE(QC_ROUNDING_UP, "up"))

QcQuantParams *
qc_quant_params_new(const char *name, QcDType dtype, gsize n_scales, int axis)
{
  QcQuantParams *self = g_atomic_rc_box_new0(QcQuantParams);

  self->name = g_strdup(name);
  self->dtype = dtype;
  qc_dtype_get_limits(dtype, &self->min, &self->max);
  self->axis = axis;
  self->n_scales = n_scales;
  self->scales = g_new0(float, n_scales);
  self->zero_points = g_new0(gint32, n_scales);
  return self;
}

QcQuantParams *
qc_quant_params_ref(QcQuantParams *self)
{
  return g_atomic_rc_box_acquire(self);
}

static void
clear_params(gpointer data)
{
  QcQuantParams *self = data;

  g_free(self->name);
  g_free(self->quantized_name);
  g_free(self->dequantized_name);
  g_free(self->scales);
  g_free(self->zero_points);
}

void
qc_quant_params_unref(QcQuantParams *self)
{
  g_atomic_rc_box_release_full(self, clear_params);
}

gboolean
qc_quant_params_equal(const QcQuantParams *a, const QcQuantParams *b)
{
  return a->dtype == b->dtype && a->axis == b->axis && a->n_scales == b->n_scales &&
         memcmp(a->scales, b->scales, a->n_scales * sizeof *a->scales) == 0 &&
         memcmp(a->zero_points, b->zero_points, a->n_scales * sizeof *a->zero_points) == 0;
}

gboolean
qc_quant_params_is_symmetric(const QcQuantParams *self)
{
  for (gsize i = 0; i < self->n_scales; i++)
    if (self->zero_points[i] != 0)
      return FALSE;
  return TRUE;
}

void
qc_quant_params_get_range(const QcQuantParams *self, gsize channel, float *min, float *max)
{
  *min = (float)((gint64)self->min - self->zero_points[channel]) * self->scales[channel];
  *max = (float)((gint64)self->max - self->zero_points[channel]) * self->scales[channel];
}

void
qc_dtype_get_limits(QcDType dtype, int *min, int *max)
{
  gint64 levels = G_GINT64_CONSTANT(1) << 8 * qc_dtype_size(dtype);
  gint64 lowest = dtype == QC_DTYPE_UINT8 || dtype == QC_DTYPE_UINT16 ? 0 : -levels / 2;

  *min = (int)lowest;
  *max = (int)(lowest + levels - 1);
}
