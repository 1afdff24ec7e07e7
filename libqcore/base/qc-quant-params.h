/* The quantization parameters of a tensor: real = (quantized - zero_points[c]) * scales[c]. */
#pragma once

#include "base/qc-rounding.h"
#include "base/qc-shape.h"

G_BEGIN_DECLS

/* Several tensors may share these, so they do not change once a tensor has them. */
typedef struct {
  QcDType dtype; /* of the quantized values: 8 or 16 bits, or int32 for a bias */
  int min, max;  /* the limits of the quantized values, which may be narrower than the type's */
  QcRounding rounding;
  int axis; /* along which c runs; -1 with one scale for the tensor */
  gsize n_scales;
  float *scales;
  gint32 *zero_points;
  gboolean stored_as_float; /* a file holds a constant in float, and quantizes it with a node */

  char *name; /* of the tensor that they were chosen for; a file calls the scales NAME_scale */
  /* What the QDQ graph that they were read from calls the tensor behind QuantizeLinear, and behind
   * DequantizeLinear. Either may be NULL. */
  char *quantized_name, *dequantized_name;
} QcQuantParams;

/* With the type's own limits, ties to even, and scales and zero points that are left to be set. */
QC_API QcQuantParams *qc_quant_params_new(const char *name, QcDType dtype, gsize n_scales,
                                          int axis);
QC_API QcQuantParams *qc_quant_params_ref(QcQuantParams *self);
QC_API void qc_quant_params_unref(QcQuantParams *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(QcQuantParams, qc_quant_params_unref)

/* Whether each quantized value stands for the same real one in both. */
QC_API gboolean qc_quant_params_equal(const QcQuantParams *a, const QcQuantParams *b);
/* Whether every zero point is 0. */
QC_API gboolean qc_quant_params_is_symmetric(const QcQuantParams *self);
/* The real values of a channel's lowest and highest quantized value. */
QC_API void qc_quant_params_get_range(const QcQuantParams *self, gsize channel, float *min,
                                      float *max);

/* For an integer type of up to 16 bits, or int32. */
void qc_dtype_get_limits(QcDType dtype, int *min, int *max);

G_END_DECLS
