/* A model's raw outputs on a video frame. */
#pragma once

#include "common/qc-regions.h"
#include "model/qc-model.h"

/* Adds a structure "tensors" to the region, whose `sample` is a buffer of a tensor stream. */
gboolean qc_region_add_tensors(QcRegion *region, const GPtrArray *outputs, GError **error);

/* The rest is for GStreamer's own decoders, and does nothing where that lacks them. `decoder` is
 * the name of qcore's. */

/* From 1.26 on. */
void qc_frame_add_tensor_meta(GstBuffer *frame, QcModel *model, const char *decoder,
                              const GPtrArray *outputs);

/* From 1.28 on, where caps must announce that meta. They must be writable. */
void qc_caps_add_tensor_group(GstCaps *caps, QcModel *model, const char *decoder);
