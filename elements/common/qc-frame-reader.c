#include "common/qc-frame-reader.h"

#include "base/qc-error.h"

static gboolean
is_read_in_place(const GstVideoInfo *info)
{
  g_auto(GStrv) formats = g_strsplit_set(QC_IMAGE_FORMATS, "{, }", -1);

  return g_strv_contains((const char **)formats, GST_VIDEO_INFO_NAME(info));
}

/* GStreamer 1.22's shortcut from UYVY crashes on an odd width. Asking for a coarser dither turns
 * the shortcuts off, and with no dither it changes no pixel. */
static GstStructure *
new_plain_config(void)
{
  return gst_structure_new("config", GST_VIDEO_CONVERTER_OPT_DITHER_METHOD,
                           GST_TYPE_VIDEO_DITHER_METHOD, GST_VIDEO_DITHER_NONE,
                           GST_VIDEO_CONVERTER_OPT_DITHER_QUANTIZATION, G_TYPE_UINT, 2, NULL);
}

/* GStreamer's own 8-bit colour matrix comes out about three levels too dark, so for YUV the
 * converter only unpacks. */
static gboolean
make_converter(QcFrameReader *self)
{
  GstVideoInfo *info = &self->info, *packed = &self->packed_info;
  gboolean yuv = GST_VIDEO_INFO_IS_YUV(info) &&
                 gst_video_color_matrix_get_Kr_Kb(
                     info->colorimetry.matrix, &self->coding.red_weight, &self->coding.blue_weight);

  if (!gst_video_info_set_interlaced_format(packed,
                                            yuv ? GST_VIDEO_FORMAT_AYUV : GST_VIDEO_FORMAT_RGBx,
                                            info->interlace_mode, info->width, info->height))
    return FALSE;
  packed->fps_n = info->fps_n;
  packed->fps_d = info->fps_d;
  if (yuv)
    packed->colorimetry = info->colorimetry;
  self->coding.full_range = info->colorimetry.range == GST_VIDEO_COLOR_RANGE_0_255;
  self->converter =
      gst_video_converter_new(info, packed, info->width % 2 ? new_plain_config() : NULL);
  return self->converter != NULL;
}

static gboolean
configure(QcFrameReader *self, GstCaps *caps, GError **error)
{
  /* A funnel repeats each stream's caps ahead of every frame. */
  if (caps && self->caps && gst_caps_is_strictly_equal(caps, self->caps))
    return TRUE;
  qc_frame_reader_clear(self);
  if (!caps || !gst_video_info_from_caps(&self->info, caps))
    return qc_fail(error, QC_ERROR_INVALID_DATA, "the caps do not describe a video frame");
  if (!is_read_in_place(&self->info) && !make_converter(self))
    return qc_fail(error, QC_ERROR_UNSUPPORTED, "%s video cannot be converted to RGB",
                   GST_VIDEO_INFO_NAME(&self->info));
  self->caps = gst_caps_ref(caps);
  return TRUE;
}

static void
unmap_frame(gpointer frame)
{
  gst_video_frame_unmap(frame);
  g_free(frame);
}

static GstVideoFrame *
map_frame(GstVideoInfo *info, GstBuffer *buffer, GstMapFlags flags, GError **error)
{
  g_autofree GstVideoFrame *frame = g_new(GstVideoFrame, 1);

  if (buffer && gst_video_frame_map(frame, info, buffer, flags))
    return g_steal_pointer(&frame);
  g_set_error(error, QC_ERROR, QC_ERROR_INVALID_DATA, "a buffer does not hold a %d by %d %s frame",
              info->width, info->height, GST_VIDEO_INFO_NAME(info));
  return NULL;
}

/* Takes `frame`. */
static GstVideoFrame *
convert(QcFrameReader *self, GstVideoFrame *frame, GError **error)
{
  g_autoptr(GstBuffer) buffer = gst_buffer_new_allocate(NULL, self->packed_info.size, NULL);
  GstVideoFrame *rgb = map_frame(&self->packed_info, buffer, GST_MAP_READWRITE, error);

  if (rgb)
    gst_video_converter_frame(self->converter, frame, rgb);
  if (rgb && GST_VIDEO_INFO_IS_YUV(&rgb->info))
    qc_yuv_to_rgbx(&self->coding, GST_VIDEO_FRAME_PLANE_DATA(rgb, 0), rgb->info.size / 4);
  unmap_frame(frame);
  return rgb;
}

QcImage *
qc_frame_reader_read(QcFrameReader *self, GstBuffer *buffer, GstCaps *caps, GError **error)
{
  GstVideoFrame *frame =
      configure(self, caps, error) ? map_frame(&self->info, buffer, GST_MAP_READ, error) : NULL;

  if (frame && self->converter)
    frame = convert(self, frame, error);
  if (!frame)
    return NULL;

  const guint8 *data = GST_VIDEO_FRAME_PLANE_DATA(frame, 0);
  gsize size = frame->map[0].data + frame->map[0].size - data;
  g_autoptr(GBytes) pixels = g_bytes_new_with_free_func(data, size, unmap_frame, frame);
  return qc_image_new(self->converter ? "RGBx" : GST_VIDEO_INFO_NAME(&self->info),
                      GST_VIDEO_FRAME_WIDTH(frame), GST_VIDEO_FRAME_HEIGHT(frame),
                      GST_VIDEO_FRAME_PLANE_STRIDE(frame, 0), pixels, error);
}

void
qc_frame_reader_clear(QcFrameReader *self)
{
  gst_clear_caps(&self->caps);
  g_clear_pointer(&self->converter, gst_video_converter_free);
}
