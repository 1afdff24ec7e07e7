/* Which way up a stream's frames are: as the property "video-direction" says, or else its tags. */
#pragma once

#include <gst/video/video.h>

#include "image/qc-orientation.h"

typedef struct {
  GstVideoOrientationMethod direction; /* the property */
  GstVideoOrientationMethod tagged;
} QcStreamOrientation;

/* Adds the property, for the QcStreamOrientation at `offset`. */
void qc_element_class_add_orientation(gpointer klass, gsize offset);

/* To be shown every event that reaches `sink_pad`. */
void qc_stream_orientation_follow(QcStreamOrientation *self, GstPad *sink_pad, GstEvent *event);

QcOrientation qc_stream_orientation_get(const QcStreamOrientation *self);
