/**
 * SECTION:element-qpreprocess
 * @title: qpreprocess
 *
 * Resizes and normalises raw video into tensors. What its properties leave open comes from the
 * models downstream. It posts `qcore-preprocess`, with the `settings` and whether they are the
 * `default`.
 *
 * ## Example launch line
 * |[
 * gst-launch-1.0 videotestsrc num-buffers=9 ! qpreprocess preset=imagenet ! qexec model=net.onnx !
 * fakesink
 * ]|
 */
#include "qc-elements.h"

#include "common/qc-frame-picker.h"
#include "common/qc-frame-reader.h"
#include "common/qc-model-support.h"
#include "common/qc-preprocess-support.h"
#include "common/qc-stream-orientation.h"
#include "common/qc-transform.h"

GST_DEBUG_CATEGORY_STATIC(qpreprocess_debug);
#define GST_CAT_DEFAULT qpreprocess_debug

G_DECLARE_FINAL_TYPE(QcPreprocessFilter, qc_preprocess_filter, QC, PREPROCESS_FILTER, QcTransform)

struct _QcPreprocessFilter {
  QcTransform parent;
  QcPreprocessOptions *options;
  QcModelProperties source;
  int limit;
  guint frames_wanted;

  QcPreprocess *settings;
  QcPreprocess *description; /* NULL until the models downstream are known */
  QcPreprocessor *preprocessor;
  QcStreamOrientation orientation;
  QcFrameReader frames;
  QcFramePicker picker;
  gboolean live;
  guint64 seen, used; /* counts of frames */
};

G_DEFINE_FINAL_TYPE(QcPreprocessFilter, qc_preprocess_filter, QC_TYPE_TRANSFORM)
GST_ELEMENT_REGISTER_DEFINE(qpreprocess, "qpreprocess", GST_RANK_NONE,
                            qc_preprocess_filter_get_type())

static gboolean
configure(QcPreprocessFilter *self, QcModel *const *models, guint n_models, GError **error)
{
  gboolean used_default;

  self->description =
      qc_preprocess_resolve_for(self->settings, models, n_models, &used_default, error);
  if (self->description)
    qc_element_take_object(self, &self->preprocessor,
                           qc_preprocessor_new(self->description, error));
  if (!self->preprocessor)
    return FALSE;
  qc_element_post_preprocess(self, self->description, used_default);
  return TRUE;
}

/* An application may link the consumers after the start, so finding none is final only later. */
static gboolean
configure_from_downstream(QcPreprocessFilter *self, gboolean final, GError **error)
{
  g_autoptr(GPtrArray) models = qc_pad_ask_consumers(GST_BASE_TRANSFORM_SRC_PAD(self));

  if (models->len == 0 && !final)
    return TRUE;
  return configure(self, (QcModel **)models->pdata, models->len, error);
}

static gboolean
start(QcTransform *transform, GError **error)
{
  QcPreprocessFilter *self = QC_PREPROCESS_FILTER(transform);

  self->seen = self->used = 0;
  self->picker = (QcFramePicker){.wanted = self->frames_wanted};
  self->settings = qc_element_read_preprocess(self, self->options, error);
  if (!self->settings)
    return FALSE;
  if (!self->source.path && !self->source.object)
    return configure_from_downstream(self, FALSE, error);

  g_autoptr(QcModel) model = qc_element_load_model(self, &self->source, "model", error);
  return model && configure(self, &model, 1, error);
}

static void
stop(QcTransform *transform)
{
  QcPreprocessFilter *self = QC_PREPROCESS_FILTER(transform);

  g_clear_pointer(&self->settings, qc_preprocess_unref);
  g_clear_pointer(&self->description, qc_preprocess_unref);
  qc_element_take_object(self, &self->preprocessor, NULL);
  qc_frame_reader_clear(&self->frames);
}

static gboolean
sink_event(GstBaseTransform *base, GstEvent *event)
{
  QcPreprocessFilter *self = QC_PREPROCESS_FILTER(base);
  g_autoptr(GError) error = NULL;

  qc_stream_orientation_follow(&self->orientation, base->sinkpad, event);
  if (GST_EVENT_TYPE(event) == GST_EVENT_CAPS && !self->preprocessor &&
      !configure_from_downstream(self, TRUE, &error))
    qc_transform_fail(self, error);
  return GST_BASE_TRANSFORM_CLASS(qc_preprocess_filter_parent_class)->sink_event(base, event);
}

static GstCaps *
new_tensor_caps(QcPreprocessFilter *self, QcPreprocessor *preprocessor, const GstVideoInfo *video,
                int width, int height)
{
  g_autoptr(QcTensorInfo) info = qc_preprocessor_describe(preprocessor, width, height, NULL);
  GstCaps *caps = info ? qc_gst_caps_new_tensor_info(info) : NULL;

  if (caps && self->frames_wanted == 0)
    gst_caps_set_simple(caps, "framerate", GST_TYPE_FRACTION, video->fps_n, video->fps_d, NULL);
  return caps;
}

/* NULL while the size is open. Also for a size that the model cannot take, which is reported when
 * the frame comes, since only that has the file's name. */
static GstCaps *
find_tensor_caps(QcPreprocessFilter *self, const GstCaps *video_caps)
{
  g_autoptr(QcPreprocessor) preprocessor = qc_element_dup_object(self, &self->preprocessor);
  GstVideoInfo video;

  if (!preprocessor || !gst_caps_is_fixed(video_caps) ||
      !gst_video_info_from_caps(&video, video_caps))
    return NULL;
  return new_tensor_caps(self, preprocessor, &video, video.width, video.height);
}

static GstCaps *
transform_caps(GstBaseTransform *base, GstPadDirection direction, GstCaps *caps, GstCaps *filter)
{
  g_autoptr(GstCaps) tensors =
      direction == GST_PAD_SINK ? find_tensor_caps(QC_PREPROCESS_FILTER(base), caps) : NULL;

  if (!tensors)
    return qc_transform_caps_to_template(base, direction, caps, filter);
  GST_DEBUG_OBJECT(base, "%" GST_PTR_FORMAT " becomes %" GST_PTR_FORMAT, caps, tensors);
  return filter ? gst_caps_intersect(tensors, filter) : g_steal_pointer(&tensors);
}

/* Frames are read with their own strides and crop, which spares a decoder a copy. */
static gboolean
propose_allocation(GstBaseTransform *base, GstQuery *decided, GstQuery *query)
{
  gst_query_add_allocation_meta(query, GST_VIDEO_META_API_TYPE, NULL);
  gst_query_add_allocation_meta(query, GST_VIDEO_CROP_META_API_TYPE, NULL);
  return TRUE;
}

static gboolean
picks(QcPreprocessFilter *self, GstBuffer *frame)
{
  if (self->seen == 0 && self->picker.wanted > 0)
    self->live = qc_transform_upstream_is_live(QC_TRANSFORM(self));
  self->seen++;
  return qc_frame_picker_picks(&self->picker, GST_BASE_TRANSFORM_SINK_PAD(self), self->live, frame);
}

static QcTensor *
preprocess(QcPreprocessFilter *self, GstBuffer *frame, QcImageMapping **mapping, GError **error)
{
  g_autoptr(QcImage) image =
      qc_frame_reader_read(&self->frames, GST_BASE_TRANSFORM_SINK_PAD(self), frame, error);
  if (!image)
    return NULL;

  const GstVideoInfo *video = &self->frames.info;
  QcImageArea area = self->frames.visible;
  qc_preprocessor_set_pixel_aspect_ratio(self->preprocessor, video->par_n, video->par_d);
  qc_preprocessor_set_orientation(self->preprocessor,
                                  qc_stream_orientation_get(&self->orientation));

  /* Where the image decides the sample's size, so do its crop and orientation, which no caps show.
   */
  g_autoptr(GstCaps) caps =
      new_tensor_caps(self, self->preprocessor, video, area.width, area.height);
  if (caps)
    qc_transform_set_output_caps(QC_TRANSFORM(self), caps);
  return qc_preprocessor_run_on_area(self->preprocessor, image, area, mapping, error);
}

static GstFlowReturn
generate_output(GstBaseTransform *base, GstBuffer **output)
{
  QcPreprocessFilter *self = QC_PREPROCESS_FILTER(base);
  g_autoptr(GstBuffer) frame = g_steal_pointer(&base->queued_buf);
  g_autoptr(QcImageMapping) mapping = NULL;
  g_autoptr(GError) error = NULL;

  if (frame && self->limit >= 0 && self->used >= (guint64)self->limit)
    return GST_FLOW_EOS;
  if (!frame || !picks(self, frame))
    return GST_FLOW_OK;

  g_autoptr(QcTensor) sample = preprocess(self, frame, &mapping, &error);
  if (!sample) {
    qc_error_name_sample(&error, frame);
    return qc_transform_fail(self, error);
  }
  if (self->used == 0)
    gst_pad_push_event(base->srcpad, qc_gst_event_new_preprocess(self->description));
  self->used++;
  *output = qc_gst_buffer_new_tensors(&sample, 1);
  /* A video's frame is known by its number, and an image by what its own buffer says. */
  qc_gst_buffer_set_sample(*output, NULL, self->seen - 1, -1);
  qc_buffer_copy_sample(*output, frame);
  qc_gst_buffer_set_mapping(*output, mapping);
  return GST_FLOW_OK;
}

static void
qc_preprocess_filter_class_init(QcPreprocessFilterClass *klass)
{
  GST_DEBUG_CATEGORY_INIT(qpreprocess_debug, "qpreprocess", 0, "qpreprocess");
  qc_element_class_describe(klass, "Image preprocessor", "Filter/Converter/Video",
                            "Resizes and normalises frames into the tensors that a model takes");
  qc_element_class_add_pad(klass, GST_PAD_SINK, QC_FRAME_CAPS);
  qc_element_class_add_pad(klass, GST_PAD_SRC, QC_GST_TENSORS_CAPS);
  qc_element_class_mirror(klass, offsetof(QcPreprocessFilter, options), QC_TYPE_PREPROCESS_OPTIONS);
  qc_element_class_add_orientation(klass, offsetof(QcPreprocessFilter, orientation));
  qc_element_class_add_model(klass, offsetof(QcPreprocessFilter, source), "model",
                             "The model to prepare for; by default, those downstream",
                             QC_PARAM_READY);
  qc_element_class_add_field(
      klass, offsetof(QcPreprocessFilter, limit),
      g_param_spec_int("num-buffers", "Number of buffers",
                       "Ends the stream after this many frames; -1 takes them all", -1, G_MAXINT,
                       -1, QC_PARAM_READY));
  qc_element_class_add_field(
      klass, offsetof(QcPreprocessFilter, frames_wanted),
      g_param_spec_uint("frames", "Frames",
                        "Takes about this many frames, spread evenly over a video, or two a "
                        "second from a live source; 0 takes every frame",
                        0, G_MAXINT, 0, QC_PARAM_READY));
  GST_BASE_TRANSFORM_CLASS(klass)->sink_event = sink_event;
  GST_BASE_TRANSFORM_CLASS(klass)->transform_caps = transform_caps;
  GST_BASE_TRANSFORM_CLASS(klass)->propose_allocation = propose_allocation;
  GST_BASE_TRANSFORM_CLASS(klass)->generate_output = generate_output;
  QC_TRANSFORM_CLASS(klass)->start = start;
  QC_TRANSFORM_CLASS(klass)->stop = stop;
}

static void
qc_preprocess_filter_init(QcPreprocessFilter *self)
{
  self->options = g_object_new(QC_TYPE_PREPROCESS_OPTIONS, NULL);
}
