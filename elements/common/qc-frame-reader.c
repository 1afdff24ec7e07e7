#include "common/qc-frame-reader.h"

#include "base/qc-error.h"

static gboolean
is_read_in_place(const GstVideoInfo *info)
{
  g_auto(GStrv) formats = g_strsplit_set(QC_IMAGE_FORMATS QC_YUV_FORMATS, "{, }", -1);

  return g_strv_contains((const char **)formats, GST_VIDEO_INFO_NAME(info));
}

/* GStreamer 1.22's shortcuts from packed YUV can crash on an odd width. Asking for a coarser dither
 * turns the shortcuts off, and with no dither it changes no pixel. */
static GstStructure *
new_plain_config(void)
{
  return gst_structure_new("config", GST_VIDEO_CONVERTER_OPT_DITHER_METHOD,
                           GST_TYPE_VIDEO_DITHER_METHOD, GST_VIDEO_DITHER_NONE,
                           GST_VIDEO_CONVERTER_OPT_DITHER_QUANTIZATION, G_TYPE_UINT, 2, NULL);
}

static void
clear_converter(QcFrameReader *self)
{
  g_clear_pointer(&self->converter, gst_video_converter_free);
  gst_clear_buffer(&self->converted);
}

/* GStreamer's own 8-bit colour matrix comes out about three levels too dark, so for YUV the
 * converter only unpacks. */
static gboolean
ensure_converter(QcFrameReader *self, const GstVideoInfo *info)
{
  GstVideoInfo *packed = &self->converted_info;
  gboolean yuv = GST_VIDEO_INFO_IS_YUV(info);

  if (self->converter && packed->width == info->width && packed->height == info->height)
    return TRUE;
  clear_converter(self);
  if (!gst_video_info_set_interlaced_format(packed,
                                            yuv ? GST_VIDEO_FORMAT_AYUV : GST_VIDEO_FORMAT_RGBx,
                                            info->interlace_mode, info->width, info->height))
    return FALSE;
  packed->fps_n = info->fps_n;
  packed->fps_d = info->fps_d;
  if (yuv)
    packed->colorimetry = info->colorimetry;
  self->converted = gst_buffer_new_allocate(NULL, packed->size, NULL);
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
  self->converts = !is_read_in_place(&self->info);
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
  GstVideoFrame *packed = NULL;

  if (ensure_converter(self, &frame->info))
    packed = map_frame(&self->converted_info, self->converted, GST_MAP_READWRITE, error);
  else
    g_set_error(error, QC_ERROR, QC_ERROR_UNSUPPORTED, "%s video cannot be converted to RGB",
                GST_VIDEO_INFO_NAME(&frame->info));
  if (packed)
    gst_video_converter_frame(self->converter, frame, packed);
  unmap_frame(frame);
  return packed;
}

static QcYuvPlane
find_plane(const GstVideoFrame *frame, guint index)
{
  /* Without video meta, all planes are in one mapping. */
  const GstMapInfo *map = &frame->map[frame->meta ? index : 0];
  const guint8 *data = GST_VIDEO_FRAME_PLANE_DATA(frame, index);

  return (QcYuvPlane){data, GST_VIDEO_FRAME_PLANE_STRIDE(frame, index),
                      map->data + map->size - data};
}

static QcYuvFrame
describe_yuv(const GstVideoFrame *frame)
{
  const GstVideoInfo *info = &frame->info;
  const GstVideoFormatInfo *format = info->finfo;
  int depth = (int)format->depth[0], sample_size = depth > 8 ? 2 : 1;
  QcYuvFrame yuv = {
      .across = {1 << format->w_sub[1], (info->chroma_site & GST_VIDEO_CHROMA_SITE_H_COSITED) != 0},
      .down = {1 << format->h_sub[1], (info->chroma_site & GST_VIDEO_CHROMA_SITE_V_COSITED) != 0},
      .depth = depth,
      .unused_high_bits = 8 * sample_size - depth - (int)format->shift[0],
      .coding.full_range = info->colorimetry.range == GST_VIDEO_COLOR_RANGE_0_255,
  };

  if (!gst_video_color_matrix_get_Kr_Kb(info->colorimetry.matrix, &yuv.coding.red_weight,
                                        &yuv.coding.blue_weight))
    gst_video_color_matrix_get_Kr_Kb(GST_VIDEO_COLOR_MATRIX_BT601, &yuv.coding.red_weight,
                                     &yuv.coding.blue_weight);
  for (int i = 0; i < 3; i++) {
    /* GStreamer 1.22 puts the V of P010 one byte after the U, and means one word. */
    int offset = ((int)format->poffset[i] + sample_size - 1) / sample_size;

    yuv.planes[format->plane[i]] = find_plane(frame, format->plane[i]);
    yuv.components[i] =
        (QcYuvComponent){format->plane[i], offset, format->pixel_stride[i] / sample_size};
  }
  return yuv;
}

/* Takes `frame`. With video meta, it can be larger than the caps say. */
static QcImage *
wrap(GstVideoFrame *frame, GError **error)
{
  QcYuvPlane first = find_plane(frame, 0);
  g_autoptr(GBytes) pixels = g_bytes_new_with_free_func(first.data, first.size, unmap_frame, frame);
  const GstVideoInfo *info = &frame->info;

  if (!GST_VIDEO_INFO_IS_YUV(info))
    return qc_image_new(GST_VIDEO_INFO_NAME(info), info->width, info->height, first.stride, pixels,
                        error);

  QcYuvFrame yuv = describe_yuv(frame);
  return qc_image_new_yuv(&yuv, info->width, info->height, pixels, error);
}

/* A decoder's caps have the size of the crop, which is then the whole picture. Other caps have the
 * size of the buffer, and the crop is a part of the picture. */
static QcImage *
apply_crop(QcFrameReader *self, const QcImage *stored, const GstVideoCropMeta *crop, GError **error)
{
  QcImageArea picture = {0, 0, self->info.width, self->info.height};

  self->visible = picture;
  if (!crop || crop->width == 0 || crop->height == 0)
    return qc_image_crop(stored, picture);

  gboolean is_picture =
      crop->width == (guint)picture.width && crop->height == (guint)picture.height;
  guint width = is_picture ? qc_image_get_width(stored) : picture.width;
  guint height = is_picture ? qc_image_get_height(stored) : picture.height;
  if ((guint64)crop->x + crop->width > width || (guint64)crop->y + crop->height > height) {
    g_set_error(error, QC_ERROR, QC_ERROR_INVALID_DATA,
                "the crop meta, %u by %u pixels at %u, %u, lies outside a frame of %u by %u",
                crop->width, crop->height, crop->x, crop->y, width, height);
    return NULL;
  }
  *(is_picture ? &picture : &self->visible) =
      (QcImageArea){crop->x, crop->y, crop->width, crop->height};
  return qc_image_crop(stored, picture);
}

QcImage *
qc_frame_reader_read(QcFrameReader *self, GstPad *sink_pad, GstBuffer *buffer, GError **error)
{
  g_autoptr(GstCaps) caps = gst_pad_get_current_caps(sink_pad);
  GstVideoFrame *frame =
      configure(self, caps, error) ? map_frame(&self->info, buffer, GST_MAP_READ, error) : NULL;

  if (frame && self->converts)
    frame = convert(self, frame, error);

  g_autoptr(QcImage) stored = frame ? wrap(frame, error) : NULL;
  return stored ? apply_crop(self, stored, gst_buffer_get_video_crop_meta(buffer), error) : NULL;
}

void
qc_frame_reader_clear(QcFrameReader *self)
{
  gst_clear_caps(&self->caps);
  clear_converter(self);
}
