/* Chooses frames that are spread over a video. */
#pragma once

#include <gst/gst.h>

/* Starts out as zeros, which picks every frame. */
typedef struct {
  guint wanted;
  gint64 duration;    /* 0 until it is known */
  GstClockTime first; /* the timestamp that the others count from */
  guint64 last_slot;
  gboolean started;
} QcFramePicker;

/* `sink_pad` is asked for the video's duration. */
gboolean qc_frame_picker_picks(QcFramePicker *self, GstPad *sink_pad, gboolean live,
                               GstBuffer *frame);
