/* Error-compensated rounding: each weight's rounding error is made up for by those that are not
 * rounded yet, as far as their inputs are correlated with its own. */
#pragma once

#include "quantize/qc-port-config-private.h"
#include "recover/qc-matrix.h"

/* The covariance of some inputs, damped and factored. */
typedef struct {
  gint64 size;
  gint64 *order; /* by rising variance; the last is rounded first */
  float *factor;
} QcCovariance;

/* The values that the weights of some output channels can take. */
typedef struct {
  QcGrid grid;
  const float *scales;
  const gint32 *zero_points;
  gsize stride; /* from one channel's scale to the next: 1, or 0 */
} QcWeightGrid;

/* `inputs` has a row for each input. `damping` is a share of the variances. */
gboolean qc_covariance_init(QcCovariance *self, QcMatrix inputs, float damping,
                            GCancellable *cancellable);
void qc_covariance_clear(QcCovariance *self);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(QcCovariance, qc_covariance_clear)

/* Quantizes and dequantizes `weights`, a row for each output. `pull`, which is laid out alike, or
 * NULL, is the covariance of the inputs with an output error that the weights should also take
 * away. */
void qc_round_compensated(const QcCovariance *covariance, const QcWeightGrid *grid,
                          const float *pull, QcMatrix weights, GCancellable *cancellable);
