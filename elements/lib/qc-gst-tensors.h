#pragma once

#include <gst/gst.h>

#include "base/qc-tensor-info.h"
#include "base/qc-tensor.h"

G_BEGIN_DECLS

/**
 * QC_GST_TENSORS_CAPS:
 *
 * The template caps of tensor streams, which are NNStreamer's static `other/tensors`.
 */
#define QC_GST_TENSORS_CAPS "other/tensors, format=(string)static"

/**
 * QC_GST_MAX_TENSORS:
 *
 * The most tensors that one buffer holds.
 */
#define QC_GST_MAX_TENSORS 16

QC_API GstCaps *qc_gst_caps_new_tensors(QcTensor **tensors, gsize n_tensors);
QC_API GstCaps *qc_gst_caps_new_tensor_info(const QcTensorInfo *info);
QC_API GstBuffer *qc_gst_buffer_new_tensors(QcTensor **tensors, gsize n_tensors);
QC_API GPtrArray *qc_gst_buffer_get_tensors(GstBuffer *buffer, const GstCaps *caps, GError **error);
QC_API GBytes *qc_gst_buffer_get_bytes(GstBuffer *buffer, gsize offset, gsize size, GError **error);

G_END_DECLS
