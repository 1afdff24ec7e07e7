/* New weights and biases for one layer, so that on the quantized network's inputs it gives what the
 * float layer gives on the float network's. */
#pragma once

#include "recover/qc-rounding.h"

/* Each part has a row for each input or output of one group. */
typedef struct {
  QcMatrix exact;     /* the float weights */
  QcMatrix weights;   /* the present ones, dequantized */
  const float *shift; /* the present bias less the float one */
  QcWeightGrid quantization;
  QcMatrix inputs; /* the quantized network's, with a column for each place; they get centred */
  QcMatrix drift;  /* the float network's inputs less those */
  gint64 n_fitted; /* columns; the rest are held out */
  gboolean has_bias;
  guint threads;
  GCancellable *cancellable;
} QcFitProblem;

typedef enum {
  QC_FIT_KEEP,
  QC_FIT_BIAS,        /* only the bias, measured on the quantized network */
  QC_FIT_COMPENSATED, /* also error-compensated rounding */
  QC_FIT_HALF_DRIFT,  /* also least squares against half of the inputs' error, or all of it */
  QC_FIT_WHOLE_DRIFT,
  QC_N_FITS,
} QcFit;

typedef struct {
  QcMatrix weights; /* room for the caller's */
  float *shift;
  double held_out_error;
} QcFitResult;

/* Fills a result for each QcFit. One that could not be computed has an infinite error. */
gboolean qc_fit_group(const QcFitProblem *problem, QcFitResult *results, GError **error);
