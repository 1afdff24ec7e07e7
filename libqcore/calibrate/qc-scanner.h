/* One thread's means to add tensors to distributions that threads share. */
#pragma once

#include "calibrate/qc-scan-kernels.h"

typedef struct _QcScanner QcScanner;

/* `kernels` is NULL for the fastest that may be used. */
QcScanner *qc_scanner_new(const QcScanKernels *kernels);
void qc_scanner_free(QcScanner *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(QcScanner, qc_scanner_free)

/* Adds `n_rows` rows, `stride` floats apart, with a value for each of the distribution's channels.
 * It holds `lock` only to add the totals. FALSE, with nothing added, if a value is not finite. */
gboolean qc_scanner_add(QcScanner *self, const float *rows, gint64 n_rows, gint64 stride,
                        QcDistribution *distribution, GMutex *lock);
