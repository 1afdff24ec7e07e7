/* Shows video frames of any format as images that libqcore can preprocess. */
#pragma once

#include <gst/video/video.h>

#include "image/qc-model-input.h"

/* These are read where they lie, as QC_IMAGE_FORMATS are. */
#define QC_YUV_FORMATS                                                                     \
  "{ NV12, NV21, NV16, NV61, NV24, I420, YV12, Y42B, Y444, A420, YUY2, YVYU, UYVY, AYUV, " \
  "P010_10LE, P012_LE, P016_LE, I420_10LE, I422_10LE, Y444_10LE, I420_12LE }"

/* The formats that need no conversion come first. */
#define QC_FRAME_CAPS                   \
  GST_VIDEO_CAPS_MAKE(QC_IMAGE_FORMATS) \
  "; " GST_VIDEO_CAPS_MAKE(QC_YUV_FORMATS) "; " GST_VIDEO_CAPS_MAKE(GST_VIDEO_FORMATS_ALL)

/* Starts out as zeros. */
typedef struct {
  GstCaps *caps;
  GstVideoInfo info;
  QcImageArea visible; /* the part of the latest image that its crop meta leaves */

  gboolean converts; /* the format cannot be read in place */
  GstVideoConverter *converter;
  GstVideoInfo converted_info; /* RGBx or AYUV */
  GstBuffer *converted;
} QcFrameReader;

/* The picture that the caps of `sink_pad` describe. Release it before reading the next. */
QcImage *qc_frame_reader_read(QcFrameReader *self, GstPad *sink_pad, GstBuffer *buffer,
                              GError **error);
void qc_frame_reader_clear(QcFrameReader *self);
