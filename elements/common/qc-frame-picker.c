#include "common/qc-frame-picker.h"

#define LIVE_PERIOD (GST_SECOND / 2)

/* Time is cut into slots, and the first frame of each is picked. */
gboolean
qc_frame_picker_picks(QcFramePicker *self, GstPad *sink_pad, gboolean live, GstBuffer *frame)
{
  GstClockTime time = GST_BUFFER_PTS(frame);

  if (self->wanted == 0 || !GST_CLOCK_TIME_IS_VALID(time))
    return TRUE;
  if (!self->started || time < self->first) {
    *self = (QcFramePicker){.wanted = self->wanted, .first = time, .started = TRUE};
    return TRUE;
  }
  if (!live && self->duration <= 0 &&
      (!gst_pad_peer_query_duration(sink_pad, GST_FORMAT_TIME, &self->duration) ||
       self->duration <= 0))
    return TRUE;

  guint64 elapsed = time - self->first;
  guint64 slot =
      live ? elapsed / LIVE_PERIOD : gst_util_uint64_scale(elapsed, self->wanted, self->duration);
  gboolean is_new = slot != self->last_slot;
  self->last_slot = slot;
  return is_new;
}
