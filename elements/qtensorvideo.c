/**
 * SECTION:element-qtensorvideo
 * @title: qtensorvideo
 *
 * Turns a tensor that holds a picture, as from an enhancement or matting network, into raw video:
 * RGB for three channels, and GRAY8 for one.
 *
 * ## Example launch line
 * |[
 * gst-launch-1.0 videotestsrc ! qpreprocess preset=unit ! qexec model=upscaler.onnx ! qtensorvideo
 * \ ! videoconvert ! autovideosink
 * ]|
 */
#include "qc-elements.h"

#include <gst/video/video.h>

#include "common/qc-transform.h"
#include "image/qc-tensor-picture.h"

GST_DEBUG_CATEGORY_STATIC(qtensorvideo_debug);
#define GST_CAT_DEFAULT qtensorvideo_debug

G_DECLARE_FINAL_TYPE(QcTensorVideo, qc_tensor_video, QC, TENSOR_VIDEO, QcTransform)

struct _QcTensorVideo {
  QcTransform parent;
  guint index;
  QcPictureLevels levels;
};

G_DEFINE_FINAL_TYPE(QcTensorVideo, qc_tensor_video, QC_TYPE_TRANSFORM)
GST_ELEMENT_REGISTER_DEFINE(qtensorvideo, "qtensorvideo", GST_RANK_NONE, qc_tensor_video_get_type())

static GstBuffer *
new_frame(QcTensorVideo *self, const QcTensor *tensor, const GstCaps *input_caps, GError **error)
{
  QcPictureShape shape;
  GstVideoInfo info;

  if (!qc_tensor_find_picture(tensor, &shape, error))
    return NULL;
  gst_video_info_set_format(&info,
                            shape.channels == 3 ? GST_VIDEO_FORMAT_RGB : GST_VIDEO_FORMAT_GRAY8,
                            shape.width, shape.height);
  gst_structure_get_fraction(gst_caps_get_structure(input_caps, 0), "framerate", &info.fps_n,
                             &info.fps_d);

  guint8 *pixels = g_try_malloc0(info.size);
  if (!pixels) {
    g_set_error(error, QC_ERROR, QC_ERROR_LIMIT, "there is no memory for a frame of %d by %d",
                shape.width, shape.height);
    return NULL;
  }
  GST_OBJECT_LOCK(self);
  QcPictureLevels levels = self->levels;
  GST_OBJECT_UNLOCK(self);
  qc_tensor_write_pixels(tensor, &shape, levels, pixels, info.stride[0]);

  g_autoptr(GstCaps) caps = gst_video_info_to_caps(&info);
  GST_LOG_OBJECT(self, "made %" GST_PTR_FORMAT, caps);
  qc_transform_set_output_caps(QC_TRANSFORM(self), caps);
  return gst_buffer_new_wrapped(pixels, info.size);
}

static GstFlowReturn
queue_input(QcTransform *transform, GstBuffer *buffer)
{
  gst_buffer_replace(&GST_BASE_TRANSFORM(transform)->queued_buf, buffer);
  return GST_FLOW_OK;
}

static GstFlowReturn
generate_output(GstBaseTransform *base, GstBuffer **output)
{
  QcTensorVideo *self = QC_TENSOR_VIDEO(base);
  g_autoptr(GstBuffer) input = g_steal_pointer(&base->queued_buf);
  if (!input)
    return GST_FLOW_OK;

  g_autoptr(GError) error = NULL;
  g_autoptr(GstCaps) caps = gst_pad_get_current_caps(base->sinkpad);
  g_autoptr(GPtrArray) tensors = qc_gst_buffer_get_tensors(input, caps, &error);
  guint index = self->index;
  if (tensors && index >= tensors->len)
    g_set_error(&error, QC_ERROR, QC_ERROR_INVALID_OPTION,
                "tensor is %u, but the stream has only %u, counted from 0", index, tensors->len);
  else if (tensors)
    *output = new_frame(self, tensors->pdata[index], caps, &error);
  if (!*output)
    return qc_transform_fail(self, error);
  qc_buffer_copy_sample(*output, input);
  return GST_FLOW_OK;
}

static void
qc_tensor_video_class_init(QcTensorVideoClass *klass)
{
  GST_DEBUG_CATEGORY_INIT(qtensorvideo_debug, "qtensorvideo", 0, "qtensorvideo");
  qc_element_class_describe(klass, "Tensor to video", "Filter/Converter/Video",
                            "Turns a tensor that holds a picture into raw video");
  qc_element_class_add_pad(klass, GST_PAD_SINK, QC_GST_TENSORS_CAPS);
  qc_element_class_add_pad(klass, GST_PAD_SRC, GST_VIDEO_CAPS_MAKE("{ RGB, GRAY8 }"));
  qc_element_class_add_field(klass, offsetof(QcTensorVideo, index),
                             g_param_spec_uint("tensor", "Tensor",
                                               "Which of the stream's tensors, from 0", 0,
                                               QC_GST_MAX_TENSORS - 1, 0, QC_PARAM_READY));
  qc_element_class_add_field(klass, offsetof(QcTensorVideo, levels.black),
                             g_param_spec_double("black", "Black", "The value that becomes pixel 0",
                                                 -G_MAXFLOAT, G_MAXFLOAT, 0, QC_PARAM_PLAYING));
  qc_element_class_add_field(
      klass, offsetof(QcTensorVideo, levels.white),
      g_param_spec_double("white", "White",
                          "The value that becomes pixel 255; if it equals black, floats run from 0 "
                          "to 1 and integers over the range of 8 bits",
                          -G_MAXFLOAT, G_MAXFLOAT, 0, QC_PARAM_PLAYING));
  qc_element_class_add_field(klass, offsetof(QcTensorVideo, levels.bgr),
                             g_param_spec_boolean("bgr", "BGR", "Blue comes first in the tensor",
                                                  FALSE, QC_PARAM_PLAYING));
  GST_BASE_TRANSFORM_CLASS(klass)->transform_caps = qc_transform_caps_to_template;
  GST_BASE_TRANSFORM_CLASS(klass)->generate_output = generate_output;
  QC_TRANSFORM_CLASS(klass)->queue_input = queue_input;
}

static void
qc_tensor_video_init(QcTensorVideo *self)
{
}
