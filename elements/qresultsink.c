/**
 * SECTION:element-qresultsink
 * @title: qresultsink
 *
 * Writes the regions of each frame as one line of JSON, with `stream`, `timestamp`, `generation`
 * and `results`. The file is a log: each line is there as soon as its frame is.
 *
 * ## Example launch line
 * |[
 * gst-launch-1.0 -q videotestsrc num-buffers=9 ! qinfer model=net.onnx ! qresultsink location=-
 * ]|
 */
#include "qc-elements.h"

#include <errno.h>
#include <glib/gstdio.h>

#include "base/qc-file.h"
#include "common/qc-analytics.h"
#include "common/qc-sink.h"
#include "model/qc-json.h"
#include "results/qc-result-json.h"

GST_DEBUG_CATEGORY_STATIC(qresultsink_debug);
#define GST_CAT_DEFAULT qresultsink_debug

#define STANDARD_OUTPUT "-"

G_DECLARE_FINAL_TYPE(QcResultSink, qc_result_sink, QC, RESULT_SINK, QcSink)

struct _QcResultSink {
  QcSink parent;
  char *location_property;

  char *location; /* as it was at the start */
  FILE *file;
  GstVideoInfo info;
};

G_DEFINE_FINAL_TYPE(QcResultSink, qc_result_sink, QC_TYPE_SINK)
GST_ELEMENT_REGISTER_DEFINE(qresultsink, "qresultsink", GST_RANK_NONE, qc_result_sink_get_type())

static void
set_geometry(JsonBuilder *json, const QcRegion *region, const GstStructure *fields,
             const GstVideoInfo *info)
{
  g_autoptr(GArray) turned = qc_result_fields_get_numbers(fields, "box", "xy", info);
  g_autoptr(GArray) keypoints = qc_result_fields_get_numbers(fields, "keypoints", "xy-", info);
  double upright[] = {region->x, region->y, region->w, region->h}, angle;

  json_builder_set_member_name(json, "box");
  if (turned && gst_structure_get_double(fields, "angle", &angle)) {
    qc_json_add_numbers(json, &g_array_index(turned, double, 0), turned->len);
    qc_json_set_number(json, "angle", angle);
  } else {
    qc_json_add_numbers(json, upright, G_N_ELEMENTS(upright));
  }
  if (!keypoints)
    return;
  qc_json_begin_array(json, "keypoints");
  for (guint i = 0; i + 3 <= keypoints->len; i += 3)
    qc_json_add_numbers(json, &g_array_index(keypoints, double, i), 3);
  json_builder_end_array(json);
}

static gboolean
add_result(JsonBuilder *json, const QcRegion *region, const GstStructure *fields,
           const GstVideoInfo *info, GError **error)
{
  g_autoptr(GArray) embedding = qc_result_fields_get_numbers(fields, "embedding", "-", info);
  const GValue *result = gst_structure_get_value(fields, "result");
  const char *label = gst_structure_get_string(fields, "label");
  gboolean is_object = gst_structure_has_name(fields, "detection");
  double score;
  int class_id;

  json_builder_begin_object(json);
  qc_json_set_text(json, "type", gst_structure_get_name(fields));
  qc_json_set_int(json, "region", region->id);
  if (is_object && region->parent_id >= 0)
    qc_json_set_int(json, "parent", region->parent_id);
  if (gst_structure_get_int(fields, "label_id", &class_id))
    qc_json_set_int(json, "class", class_id);
  if (label || is_object)
    qc_json_set_text(json, "label", label ? label : g_quark_to_string(region->roi_type));
  if (gst_structure_get_double(fields, "confidence", &score))
    qc_json_set_number(json, "score", score);
  set_geometry(json, region, fields, info);
  if (embedding)
    qc_json_add_numbers(json_builder_set_member_name(json, "embedding"),
                        &g_array_index(embedding, double, 0), embedding->len);
  if (G_VALUE_HOLDS(result, QC_TYPE_RESULT) &&
      !qc_json_set_mask(json, g_value_get_boxed(result), error))
    return FALSE;
  json_builder_end_object(json);
  return TRUE;
}

static gboolean
add_results(JsonBuilder *json, GstBuffer *frame, const GstVideoInfo *info, GError **error)
{
  g_autoptr(GstBuffer) writable = gst_buffer_copy(frame);
  g_autoptr(GstStructure) plain = gst_structure_new_empty("detection");

  qc_analytics_add_missing_regions(writable, info);
  g_autoptr(GPtrArray) regions = qc_frame_list_regions(writable, NULL);
  for (guint i = 0; i < regions->len; i++) {
    const QcRegion *region = regions->pdata[i];

    /* Stock elements such as facedetect give only a box and a type. */
    if (!region->params && !add_result(json, region, plain, info, error))
      return FALSE;
    for (const GList *link = region->params; link; link = link->next)
      if (!gst_structure_has_name(link->data, "tensors") &&
          !add_result(json, region, link->data, info, error))
        return FALSE;
  }
  return TRUE;
}

static void
set_int_or_null(JsonBuilder *json, const char *key, gboolean known, gint64 value)
{
  if (known)
    qc_json_set_int(json, key, value);
  else
    qc_json_set_text(json, key, NULL);
}

static char *
describe_frame(QcResultSink *self, GstBuffer *frame, GError **error)
{
  g_autoptr(JsonBuilder) json = json_builder_new();
  g_autofree char *stream = gst_pad_get_stream_id(GST_BASE_SINK_PAD(self));
  g_autofree char *sample = qc_gst_buffer_name_sample(frame);
  guint generation;
  gboolean inferred = qc_gst_buffer_get_generation(frame, &generation);

  json_builder_begin_object(json);
  qc_json_set_text(json, "stream", stream);
  set_int_or_null(json, "timestamp", GST_BUFFER_PTS_IS_VALID(frame), (gint64)GST_BUFFER_PTS(frame));
  set_int_or_null(json, "generation", inferred, generation);
  if (sample)
    qc_json_set_text(json, "sample", sample);
  qc_json_begin_array(json, "results");
  if (!add_results(json, frame, &self->info, error))
    return NULL;
  json_builder_end_array(json);
  json_builder_end_object(json);
  return qc_json_to_text(json, FALSE);
}

static gboolean
fail_to_write(const QcResultSink *self, GError **error)
{
  int code = errno;

  g_set_error(error, G_FILE_ERROR, g_file_error_from_errno(code), "%s: cannot be written: %s",
              self->location, g_strerror(code));
  return FALSE;
}

/* This waits for the first frame, so that a pipeline that cannot start leaves an old file alone. */
static gboolean
ensure_open(QcSink *sink, GError **error)
{
  QcResultSink *self = QC_RESULT_SINK(sink);

  if (self->file)
    return TRUE;
  GST_DEBUG_OBJECT(self, "opening %s", self->location);
  self->file =
      g_str_equal(self->location, STANDARD_OUTPUT) ? stdout : g_fopen(self->location, "we");
  return self->file ? TRUE : fail_to_write(self, error);
}

static gboolean
write_frame(QcSink *sink, GstBuffer *frame, GError **error)
{
  QcResultSink *self = QC_RESULT_SINK(sink);
  g_autofree char *line = describe_frame(self, frame, error);

  if (!line || !ensure_open(sink, error))
    return FALSE;
  if (fprintf(self->file, "%s\n", line) < 0 || fflush(self->file) != 0)
    return fail_to_write(self, error);
  return TRUE;
}

static gboolean
start(QcSink *sink, GError **error)
{
  QcResultSink *self = QC_RESULT_SINK(sink);

  self->location = qc_element_dup_string(self, &self->location_property);
  if (!qc_element_require(self, "location", self->location, error))
    return FALSE;

  /* What exists may be a pipe or a device, which only opening it can check. */
  gboolean exists = g_str_equal(self->location, STANDARD_OUTPUT) ||
                    g_file_test(self->location, G_FILE_TEST_EXISTS);
  return exists || qc_file_check_writable(self->location, error);
}

static void
stop(QcSink *sink)
{
  QcResultSink *self = QC_RESULT_SINK(sink);

  if (self->file && self->file != stdout)
    fclose(self->file);
  self->file = NULL;
  g_clear_pointer(&self->location, g_free);
}

static gboolean
set_caps(GstBaseSink *sink, GstCaps *caps)
{
  return gst_video_info_from_caps(&QC_RESULT_SINK(sink)->info, caps);
}

/* No pixel is read, so a decoder need not copy its frames into the default layout. */
static gboolean
propose_allocation(GstBaseSink *sink, GstQuery *query)
{
  gst_query_add_allocation_meta(query, GST_VIDEO_META_API_TYPE, NULL);
  return TRUE;
}

static void
answer(QcSink *sink, GstQuery *query)
{
  g_autofree char *location = qc_element_dup_string(sink, &QC_RESULT_SINK(sink)->location_property);

  if (location && qc_gst_query_is_inputs(query))
    qc_gst_query_declare_output(query, location);
}

static void
qc_result_sink_class_init(QcResultSinkClass *klass)
{
  GST_DEBUG_CATEGORY_INIT(qresultsink_debug, "qresultsink", 0, "qresultsink");
  qc_element_class_describe(klass, "Result sink", "Sink/File/Video",
                            "Writes each frame's results as a line of JSON");
  qc_element_class_add_pad(klass, GST_PAD_SINK, "video/x-raw(ANY)");
  qc_element_class_add_string(klass, offsetof(QcResultSink, location_property), "location",
                              "Location", "The file to write; - is standard output");
  GST_BASE_SINK_CLASS(klass)->set_caps = set_caps;
  GST_BASE_SINK_CLASS(klass)->propose_allocation = propose_allocation;
  QC_SINK_CLASS(klass)->start = start;
  QC_SINK_CLASS(klass)->stop = stop;
  QC_SINK_CLASS(klass)->write = write_frame;
  QC_SINK_CLASS(klass)->finish = ensure_open;
  QC_SINK_CLASS(klass)->answer = answer;
}

static void
qc_result_sink_init(QcResultSink *self)
{
}
