/* Shows video frames of any format as images that libqcore can resample. */
#pragma once

#include <gst/video/video.h>

#include "image/qc-image.h"
#include "image/qc-yuv.h"

/* The formats that need no conversion come first. */
#define QC_FRAME_CAPS \
  GST_VIDEO_CAPS_MAKE(QC_IMAGE_FORMATS) "; " GST_VIDEO_CAPS_MAKE(GST_VIDEO_FORMATS_ALL)

/* Starts out as zeros. */
typedef struct {
  GstCaps *caps;
  GstVideoInfo info;
  GstVideoInfo packed_info; /* RGBx, or AYUV for `coding` */
  QcYuvCoding coding;
  GstVideoConverter *converter; /* NULL where frames are read in place */
} QcFrameReader;

QcImage *qc_frame_reader_read(QcFrameReader *self, GstBuffer *buffer, GstCaps *caps,
                              GError **error);
void qc_frame_reader_clear(QcFrameReader *self);
