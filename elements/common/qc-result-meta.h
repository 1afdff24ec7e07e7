/* A decoder's results as the regions of a video frame, and as a message's fields. */
#pragma once

#include "common/qc-regions.h"
#include "results/qc-result.h"

/* A detection becomes a new region, inside `parent` if there is one. Any other result is added to
 * `parent`, or to a region of the whole frame. Returns the fields for a message. */
GstStructure *qc_frame_add_result(GstBuffer *frame, const GstVideoInfo *info, QcRegion *parent,
                                  QcResult *result, guint generation);
