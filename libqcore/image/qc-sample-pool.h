/* Tensors whose memory is used again, so that a stream of samples neither allocates nor clears. */
#pragma once

#include "base/qc-shape.h"
#include "base/qc-tensor.h"

/* Samples may outlive their owner's reference, and be freed on any thread. */
typedef GAsyncQueue QcSamplePool;

QcSamplePool *qc_sample_pool_new(void);
void qc_sample_pool_unref(QcSamplePool *self);

/* The elements are left for the caller to fill. */
QcTensor *qc_sample_pool_acquire(QcSamplePool *self, QcDType dtype, const QcShape *shape,
                                 GError **error);
