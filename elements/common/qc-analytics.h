/* GStreamer's own analytics meta, from 1.24 on. Built without it, these do nothing. */
#pragma once

#include "common/qc-regions.h"

/* Each returns the id of the new entry, or -1. `parent` is the region that was looked at, or NULL.
 */
int qc_analytics_add_object(GstBuffer *frame, const char *label, double confidence,
                            GstVideoRectangle box, const QcRegion *parent);
int qc_analytics_add_class(GstBuffer *frame, const char *label, double confidence,
                           const QcRegion *parent);

/* Gives a region to each object that has none, as those of the stock tensor decoders. With `info`,
 * the classes of a frame without objects get one too. */
void qc_analytics_add_missing_regions(GstBuffer *frame, const GstVideoInfo *info);
