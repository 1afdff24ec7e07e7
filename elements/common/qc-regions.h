/* Predictions as metadata of a video frame, and as a message's fields. */
#pragma once

#include <gst/video/video.h>

#include "results/qc-prediction.h"

/* The type of the region that holds a whole frame's class. */
#define QC_WHOLE_FRAME "frame"

/* The regions that a frame has now, of the types in the comma-separated list; of any with NULL. */
GPtrArray *qc_frame_list_regions(GstBuffer *frame, const char *types);

/* Takes crop meta out of an allocation query, so that upstream crops the frames itself. */
void qc_query_refuse_crop_meta(GstQuery *query);

/* A detection becomes a new region, inside `parent` if there is one. A class is added to `parent`,
 * or to a region of the whole frame. Returns the fields for a message. */
GstStructure *qc_frame_add_prediction(GstBuffer *frame, const GstVideoInfo *info,
                                      GstVideoRegionOfInterestMeta *parent,
                                      const QcPrediction *prediction, guint generation);
