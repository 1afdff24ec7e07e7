/* What image/qc-pending-sample.h keeps with a tensor, which must not be shared yet. */
#pragma once

#include "base/qc-tensor.h"

/* Frees any earlier attachment. */
void qc_tensor_attach(QcTensor *self, gpointer attachment, GDestroyNotify free_attachment);
gpointer qc_tensor_get_attachment(const QcTensor *self);
