/**
 * SECTION:element-qoverlay
 * @title: qoverlay
 *
 * Draws the boxes and labels of region-of-interest meta into the frames. It is a plugin of its own,
 * so that nothing else loads Pango and cairo.
 *
 * ## Example launch line
 * |[
 * gst-launch-1.0 videotestsrc num-buffers=9 ! qinfer model=net.onnx ! qoverlay font-size=20 !
 * fakesink
 * ]|
 */
#include <gst/video/gstvideofilter.h>
#include <pango/pangocairo.h>

#include "common/qc-element.h"
#include "common/qc-regions.h"

#define PACKAGE "qcore"
#define OVERLAY_CAPS GST_VIDEO_CAPS_MAKE(GST_VIDEO_OVERLAY_COMPOSITION_BLEND_FORMATS)

GST_DEBUG_CATEGORY_STATIC(qoverlay_debug);
#define GST_CAT_DEFAULT qoverlay_debug

typedef struct {
  int line_width, font_size;
  gboolean labels, confidence;
} Style;

G_DECLARE_FINAL_TYPE(QcOverlay, qc_overlay, QC, OVERLAY, GstVideoFilter)

struct _QcOverlay {
  GstVideoFilter parent;
  Style style;

  PangoLayout *layout;
};

G_DEFINE_FINAL_TYPE(QcOverlay, qc_overlay, GST_TYPE_VIDEO_FILTER)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(cairo_t, cairo_destroy)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(cairo_surface_t, cairo_surface_destroy)

typedef struct {
  GstVideoFrame *frame;
  PangoLayout *layout;
  Style style;
  guint32 colour;
} Pen;

/* Light enough for black text. */
static const guint32 palette[] = {0x5ce65c, 0xffd23f, 0x5cc8ff, 0xff8c69,
                                  0xd9a0ff, 0x4ee6c8, 0xff9ecb, 0xc8e65c};

static void
set_font_size(PangoLayout *layout, int pixels)
{
  PangoFontDescription *font = pango_font_description_from_string("sans-serif");

  pango_font_description_set_absolute_size(font, pixels * PANGO_SCALE);
  pango_layout_set_font_description(layout, font);
  pango_font_description_free(font);
}

static int
margin_of(const Pen *pen)
{
  return (pen->style.font_size + 3) / 4;
}

/* Fills a rectangle that lies inside the frame, and writes `text`, if any, into it. */
static void
paint(const Pen *pen, int x, int y, int width, int height, PangoLayout *text)
{
  g_autoptr(GstBuffer) buffer = gst_buffer_new_allocate(NULL, (gsize)4 * width * height, NULL);
  GstMapInfo map;

  if (!buffer || !gst_buffer_map(buffer, &map, GST_MAP_WRITE))
    return;
  for (gsize i = 0; i < map.size / 4; i++)
    ((guint32 *)map.data)[i] = 0xff000000 | pen->colour;
  if (text) {
    g_autoptr(cairo_surface_t) surface = cairo_image_surface_create_for_data(
        map.data, CAIRO_FORMAT_ARGB32, width, height, 4 * width);
    g_autoptr(cairo_t) cairo = cairo_create(surface);
    cairo_move_to(cairo, margin_of(pen),
                  pen->style.font_size - pango_layout_get_baseline(text) / (double)PANGO_SCALE);
    pango_cairo_show_layout(cairo, text);
  }
  gst_buffer_unmap(buffer, &map);
  gst_buffer_add_video_meta(buffer, GST_VIDEO_FRAME_FLAG_NONE,
                            GST_VIDEO_OVERLAY_COMPOSITION_FORMAT_RGB, width, height);

  g_autoptr(GstVideoOverlayRectangle) rectangle = gst_video_overlay_rectangle_new_raw(
      buffer, x, y, width, height, GST_VIDEO_OVERLAY_FORMAT_FLAG_NONE);
  g_autoptr(GstVideoOverlayComposition) composition = gst_video_overlay_composition_new(rectangle);
  gst_video_overlay_composition_blend(composition, pen->frame);
}

/* Above the box where there is room, and otherwise inside it. */
static void
draw_label(const Pen *pen, int x, int y, const char *text)
{
  const GstVideoInfo *info = &pen->frame->info;
  int text_width;

  pango_layout_set_text(pen->layout, text, -1);
  pango_layout_get_pixel_size(pen->layout, &text_width, NULL);
  int width = MIN(text_width + 2 * margin_of(pen), info->width);
  int height = MIN(pen->style.font_size + margin_of(pen) + 1, info->height);
  paint(pen, MIN(x, info->width - width), y >= height ? y - height : MIN(y, info->height - height),
        width, height, pen->layout);
}

static char *
describe(const Pen *pen, const GstVideoRegionOfInterestMeta *region)
{
  const char *type = g_quark_to_string(region->roi_type);
  g_autoptr(GString) text = g_string_new(NULL);

  for (const GList *link = region->params; link; link = link->next) {
    const char *label = gst_structure_get_string(link->data, "label");
    double confidence;

    if (!label && gst_structure_has_name(link->data, "detection"))
      label = type;
    if (!label)
      continue;
    g_string_append_printf(text, "%s%s", text->len ? ", " : "", label);
    if (pen->style.confidence && gst_structure_get_double(link->data, "confidence", &confidence))
      g_string_append_printf(text, " %.0f%%", 100 * confidence);
  }
  return g_utf8_make_valid(text->len || !type ? text->str : type, -1);
}

static void
draw_region(Pen *pen, const GstVideoRegionOfInterestMeta *region)
{
  guint frame_width = pen->frame->info.width, frame_height = pen->frame->info.height;
  const char *type = g_quark_to_string(region->roi_type);

  if (region->x >= frame_width || region->y >= frame_height || !region->w || !region->h)
    return;

  int x = region->x, y = region->y;
  int width = MIN(region->w, frame_width - x), height = MIN(region->h, frame_height - y);
  int line = MIN(pen->style.line_width, MIN(width, height));
  pen->colour = palette[(type ? g_str_hash(type) : 0) % G_N_ELEMENTS(palette)];
  if (g_strcmp0(type, QC_WHOLE_FRAME) != 0) {
    paint(pen, x, y, width, line, NULL);
    paint(pen, x, y + height - line, width, line, NULL);
    paint(pen, x, y, line, height, NULL);
    paint(pen, x + width - line, y, line, height, NULL);
  }

  g_autofree char *text = pen->style.labels ? describe(pen, region) : NULL;
  if (text && *text)
    draw_label(pen, x, y, text);
}

static GstFlowReturn
draw(GstVideoFilter *filter, GstVideoFrame *frame)
{
  g_autoptr(GPtrArray) regions = qc_frame_list_regions(frame->buffer, NULL);
  Pen pen = {.frame = frame, .layout = QC_OVERLAY(filter)->layout};

  GST_OBJECT_LOCK(filter);
  pen.style = QC_OVERLAY(filter)->style;
  GST_OBJECT_UNLOCK(filter);
  if (pen.style.font_size == 0)
    pen.style.font_size = MAX(frame->info.height / 36, 10);
  set_font_size(pen.layout, pen.style.font_size);
  GST_LOG_OBJECT(filter, "drawing %u regions", regions->len);
  for (guint i = 0; i < regions->len; i++)
    draw_region(&pen, regions->pdata[i]);
  return GST_FLOW_OK;
}

/* Regions count from the visible corner, so upstream must do its own cropping. */
static gboolean
propose_allocation(GstBaseTransform *base, GstQuery *decided, GstQuery *query)
{
  gboolean answered =
      GST_BASE_TRANSFORM_CLASS(qc_overlay_parent_class)->propose_allocation(base, decided, query);

  qc_query_refuse_crop_meta(query);
  return answered;
}

static void
finalize(GObject *object)
{
  g_object_unref(QC_OVERLAY(object)->layout);
  G_OBJECT_CLASS(qc_overlay_parent_class)->finalize(object);
}

static void
qc_overlay_class_init(QcOverlayClass *klass)
{
  GST_DEBUG_CATEGORY_INIT(qoverlay_debug, "qoverlay", 0, "qoverlay");
  qc_element_class_describe(
      klass, "Result overlay", "Filter/Editor/Video",
      "Draws the boxes and labels of region-of-interest meta, as from qinfer");
  qc_element_class_add_pad(klass, GST_PAD_SINK, OVERLAY_CAPS);
  qc_element_class_add_pad(klass, GST_PAD_SRC, OVERLAY_CAPS);
  qc_element_class_add_field(klass, offsetof(QcOverlay, style.line_width),
                             g_param_spec_int("line-width", "Line width",
                                              "Of a box's outline, in pixels", 1, 100, 2,
                                              QC_PARAM_PLAYING));
  qc_element_class_add_field(klass, offsetof(QcOverlay, style.font_size),
                             g_param_spec_int("font-size", "Font size",
                                              "In pixels; 0 follows the frame's height", 0, 500, 0,
                                              QC_PARAM_PLAYING));
  qc_element_class_add_field(klass, offsetof(QcOverlay, style.labels),
                             g_param_spec_boolean("labels", "Labels", "Writes each region's labels",
                                                  TRUE, QC_PARAM_PLAYING));
  qc_element_class_add_field(klass, offsetof(QcOverlay, style.confidence),
                             g_param_spec_boolean("confidence", "Confidence",
                                                  "Writes the confidence after each label", TRUE,
                                                  QC_PARAM_PLAYING));
  G_OBJECT_CLASS(klass)->finalize = finalize;
  GST_BASE_TRANSFORM_CLASS(klass)->propose_allocation = propose_allocation;
  GST_VIDEO_FILTER_CLASS(klass)->transform_frame_ip = draw;
}

static void
qc_overlay_init(QcOverlay *self)
{
  /* The default font map belongs to one thread, and elements draw on any. */
  PangoFontMap *fonts = pango_cairo_font_map_new();
  PangoContext *context = pango_font_map_create_context(fonts);

  self->layout = pango_layout_new(context);
  pango_layout_set_single_paragraph_mode(self->layout, TRUE);
  g_object_unref(context);
  g_object_unref(fonts);
}

static gboolean
register_overlay(GstPlugin *plugin)
{
  return gst_element_register(plugin, "qoverlay", GST_RANK_NONE, qc_overlay_get_type());
}

GST_PLUGIN_DEFINE(GST_VERSION_MAJOR, GST_VERSION_MINOR, qcoreoverlay,
                  "Draws the results of vision networks", register_overlay, QC_VERSION, "MIT/X11",
                  PACKAGE, "Unknown package origin")
