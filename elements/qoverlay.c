/**
 * SECTION:element-qoverlay
 * @title: qoverlay
 *
 * Draws region-of-interest and analytics meta into the frames: boxes, labels, and the keypoints,
 * masks and turned boxes of qinfer. It is a plugin of its own, so that nothing else loads Pango and
 * cairo.
 *
 * ## Example launch line
 * |[
 * gst-launch-1.0 videotestsrc num-buffers=9 ! qinfer model=net.onnx ! qoverlay font-size=20 !
 * fakesink
 * ]|
 */
#include <gst/video/gstvideofilter.h>

#include "common/qc-analytics.h"
#include "common/qc-drawing.h"
#include "common/qc-element.h"

#define PACKAGE "qcore"
#define OVERLAY_CAPS GST_VIDEO_CAPS_MAKE(GST_VIDEO_OVERLAY_COMPOSITION_BLEND_FORMATS)

GST_DEBUG_CATEGORY_STATIC(qoverlay_debug);
#define GST_CAT_DEFAULT qoverlay_debug

G_DECLARE_FINAL_TYPE(QcOverlay, qc_overlay, QC, OVERLAY, GstVideoFilter)

struct _QcOverlay {
  GstVideoFilter parent;
  QcDrawingStyle style;

  PangoLayout *layout;
};

G_DEFINE_FINAL_TYPE(QcOverlay, qc_overlay, GST_TYPE_VIDEO_FILTER)

static GstFlowReturn
draw(GstVideoFilter *filter, GstVideoFrame *frame)
{
  QcOverlay *self = QC_OVERLAY(filter);

  GST_OBJECT_LOCK(self);
  QcDrawingStyle style = self->style;
  GST_OBJECT_UNLOCK(self);
  qc_analytics_add_missing_regions(frame->buffer, &frame->info);

  g_autoptr(GPtrArray) regions = qc_frame_list_regions(frame->buffer, NULL);
  GST_LOG_OBJECT(self, "drawing %u regions", regions->len);
  qc_frame_draw_regions(frame, regions, style, self->layout);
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
