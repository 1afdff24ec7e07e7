/* The little linear algebra that refitting needs. */
#pragma once

#include "base/qc-gemm.h"

#include <gio/gio.h>

/* A new dense matrix, or NULL without the memory or once it is cancelled. `a`'s columns are
 * adjacent, and so are `b`'s columns or its rows. */
float *qc_matrix_multiply(QcMatrix a, QcMatrix b, GCancellable *cancellable);

/* Replaces a dense symmetric matrix's upper triangle by U, where the matrix is U'U. FALSE unless it
 * is positive definite. */
gboolean qc_matrix_factor(float *matrix, gint64 size);
