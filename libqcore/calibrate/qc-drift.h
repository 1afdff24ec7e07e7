/* How far a stream of samples has moved from what was calibrated. */
#pragma once

#include "calibrate/qc-statistics-private.h"

/* The largest share, in any tensor, of `recent` values that lie outside the 0.01 to 99.99% range of
 * `calibrated`. `tensor` gets that tensor's name, which belongs to `recent`, or NULL. */
double qc_measure_drift(const QcStatistics *calibrated, const QcStatistics *recent,
                        const char **tensor);
