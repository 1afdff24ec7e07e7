#pragma once

#include "base/qc-tensor-info.h"

/* Marks an input whose first axis is part of each sample. Call it before the info is shared. */
void qc_tensor_info_set_no_batch_axis(QcTensorInfo *self);
gboolean qc_tensor_info_has_no_batch_axis(const QcTensorInfo *self);
