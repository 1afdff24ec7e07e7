#include "common/qc-results-message.h"

#include "common/qc-result-meta.h"

/* About what a result's fields take, and the message's own. */
#define STRUCTURE_BYTES 1024

void
qc_results_message_init(QcResultsMessage *self)
{
  *self = (QcResultsMessage){.bytes = STRUCTURE_BYTES};
  g_value_init(&self->results, GST_TYPE_ARRAY);
}

void
qc_results_message_clear(QcResultsMessage *self)
{
  g_value_unset(&self->results);
}

void
qc_results_message_attach(QcResultsMessage *self, GstBuffer *frame, const GstVideoInfo *info,
                          const QcInference *inference, guint generation)
{
  gboolean holds_outputs = FALSE;

  for (guint i = 0; i < qc_results_get_length(inference->results); i++) {
    QcResult *result = qc_results_get(inference->results, i);
    GValue fields = G_VALUE_INIT;

    g_value_take_boxed(g_value_init(&fields, GST_TYPE_STRUCTURE),
                       qc_frame_add_result(frame, info, inference->region, result, generation));
    gst_value_array_append_and_take_value(&self->results, &fields);
    self->bytes += STRUCTURE_BYTES;
    holds_outputs |= qc_result_has_mask(result) || qc_result_get_embedding(result);
  }
  for (guint i = 0; holds_outputs && i < inference->outputs->len; i++)
    self->bytes += g_bytes_get_size(qc_tensor_get_bytes(inference->outputs->pdata[i]));
}

void
qc_results_message_post(const QcResultsMessage *self, GstBaseTransform *element, GstBuffer *frame,
                        const char *stream, guint generation)
{
  const GstSegment *segment = &element->segment;
  GstClockTime time = GST_BUFFER_PTS(frame);
  GstClockTime running_time = GST_CLOCK_TIME_NONE, stream_time = GST_CLOCK_TIME_NONE;

  if (segment->format == GST_FORMAT_TIME) {
    running_time = gst_segment_to_running_time(segment, GST_FORMAT_TIME, time);
    stream_time = gst_segment_to_stream_time(segment, GST_FORMAT_TIME, time);
  }

  GstStructure *fields = gst_structure_new(
      "qcore-results", "timestamp", G_TYPE_UINT64, time, "running-time", G_TYPE_UINT64,
      running_time, "stream-time", G_TYPE_UINT64, stream_time, "stream", G_TYPE_STRING, stream,
      "generation", G_TYPE_UINT, generation, NULL);
  gst_structure_set_value(fields, "results", &self->results);
  gst_element_post_message(GST_ELEMENT(element),
                           gst_message_new_element(GST_OBJECT(element), fields));
}
