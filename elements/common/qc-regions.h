/* The region-of-interest meta of a video frame. */
#pragma once

#include <gst/video/video.h>

/* The type of the region that holds results for the whole frame. */
#define QC_WHOLE_FRAME "frame"

typedef GstVideoRegionOfInterestMeta QcRegion;

/* The regions that a frame has now, of the types in the comma-separated list; of any with NULL. */
GPtrArray *qc_frame_list_regions(GstBuffer *frame, const char *types);

/* The new region gets `id` if that is free and not negative, or else one above all others. */
QcRegion *qc_frame_add_region(GstBuffer *frame, const char *type, GstVideoRectangle box, int id,
                              const QcRegion *parent);

/* The region for results of the whole frame, which several models share. A new one gets `id`. */
QcRegion *qc_frame_ensure_whole_region(GstBuffer *frame, const GstVideoInfo *info, int id);

/* Has the regions keep their parameters through videoconvert and videoscale, which copy only the
 * boxes. Call it after adding regions. */
void qc_frame_protect_regions(GstBuffer *frame);

/* The numbers of an array field, or NULL. Positions come out in the pixels of `frame`, which may
 * have been scaled since: `axes` says, in a cycle, whether each is an 'x', a 'y' or neither. */
GArray *qc_result_fields_get_numbers(const GstStructure *fields, const char *name, const char *axes,
                                     const GstVideoInfo *frame);

/* Takes crop meta out of an allocation query, so that upstream crops the frames itself. */
void qc_query_refuse_crop_meta(GstQuery *query);
