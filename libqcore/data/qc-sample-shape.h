/* How an array of samples is cut into single ones for a model's input. */
#pragma once

#include "base/qc-shape.h"
#include "base/qc-tensor-info.h"

/* Returns how many samples an array of shape `whole` holds, and sets the shape of one. A stack of
 * batches is one run of samples, and an array without a batch axis is one sample. Where the input's
 * first axis is no batch, each sample keeps it. What does not fit is cut along axis 0, for the
 * model's consumer to report. */
QC_PRIVATE_API gint64 qc_count_samples(const QcTensorInfo *input, const QcShape *whole,
                                       QcShape *sample);
